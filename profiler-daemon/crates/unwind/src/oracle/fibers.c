// Part of every generated program. fibers.rs defines the macros.
void switch_fiber(void **from, void *to), fiber_start(void), copier_start(void), fiber_end(void);
word beyond_fiber(word, word (*)(word), char *);

static void *main_sp, *fiber_sp, *copier_sp, *copied_sp;

APART void fiber(void) {
    for (word x = 1; GOES_ON; x++) { fuel = 3; sink += IN_FIBER(x); switch_fiber(&fiber_sp, main_sp); }
}

// Just above the fiber's stack lie dead frames, which lead back to this one.
APART static void run_fiber(void) {
    STORAGE _Alignas(16) char stack[600 << 10];
    char *top = stack + sizeof stack - 128;
    beyond_fiber(8, litter, top + 128);
    fiber_sp = make_fiber(top, fiber_start, END);
    for (int turn = 0; turn < 2; turn++) switch_fiber(&main_sp, fiber_sp);
    ESCAPE(stack);
}

// The copied fiber and the main one each own what lies below `own_top` while they run. A third rewrites that.
static word *own_top, copied_part[1024], main_part[1024];
static volatile int has_started;
#define COPY(to, from, sp) for (long i = 0; i < own_top - (word *)(sp); i++) ((volatile word *)(to))[i] = ((word *)(from))[i]

APART void copier(void) {
    COPY(main_part, main_sp, main_sp);
    switch_fiber(&copier_sp, main_sp);
    while (sink != 0xdeadbeef) {
        COPY(copied_part, copied_sp, copied_sp);
        COPY(main_sp, main_part, main_sp);
        switch_fiber(&copier_sp, main_sp);
        COPY(main_part, main_sp, main_sp);
        COPY(copied_sp, copied_part, copied_sp);
        switch_fiber(&copier_sp, copied_sp);
    }
}

APART void bootstrap(void) {
    for (word x = 1;; x++) { switch_fiber(&copied_sp, copier_sp); fuel = 3; sink += IN_COPIED(x); }
}

// The switch returns twice: at once, and when the new fiber first stops.
APART static void start_copied(word *mark) {
    word marker = 0;
    own_top = OWN_TOP;
    switch_fiber(&main_sp, copier_sp);
    if (!has_started++) bootstrap();
    ESCAPE(&marker);
}

APART static void create_copied(int depth) {
    word locals[8];
    if (depth) create_copied(depth - 1); else start_copied(locals);
    ESCAPE(locals);
}

// A break in its stack is all that shows a fiber to be a copied one, so the first to resume it leaves data there.
APART static void resume_below_data(void) {
    word data[48];
    for (int i = 0; i < 48; i++) data[i] = 8 * i + 1;
    ESCAPE(data);
    switch_fiber(&main_sp, copier_sp);
    ESCAPE(data);
}

static void resume_at_depth(word depth);
static void (*volatile resume_by_pointer)(word) = resume_at_depth;
APART static void resume_at_depth(word depth) {
    if (depth % 2) resume_by_pointer(depth - 1);
    else if (depth) resume_at_depth(depth - 1);
    else switch_fiber(&main_sp, copier_sp);
    sink++;
}

APART void run_fibers(void) {
    static _Alignas(16) char copier_stack[1 << 20];
    static const word depths[] = {DEPTHS};
    run_fiber();
    copier_sp = make_fiber(copier_stack + sizeof copier_stack, copier_start, fiber_end);
    create_copied(1);
    resume_below_data();
    for (int turn = 0; turn < 3; turn++) resume_at_depth(depths[turn]);
    sink++;
}
