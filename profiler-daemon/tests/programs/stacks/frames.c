// Frames that are hard to unwind.
#include "known.h"
#include <fcntl.h>
#include <pthread.h>
#include <ucontext.h>

static long ms = 200;
FRAME void leaf(void) { BURN(ms); }

FRAME void down(int depth) {
    volatile char pad[200];
    pad[0] = depth;
    if (depth > 1) down(depth - 1); else leaf();
    pad[1] = pad[0];
}

// Most of its pages are never touched.
#define BIG(name, size, call) FRAME void name(void) { volatile char pad[size]; pad[0] = 1; call; pad[1] = pad[0]; }
BIG(big, 128 << 10, leaf())
BIG(huge, 4 << 20, leaf())
BIG(two_huge, 3 << 20, huge())

FRAME void realigned(int size) {
    volatile char aligned[64] __attribute__((aligned(64))), variable[size];
    aligned[0] = variable[0] = 1;
    leaf();
    aligned[1] = variable[0];
}

static char buffer[1 << 20];
FRAME void reads(void) { int zero = open("/dev/zero", O_RDONLY); REPEAT(ms, if (read(zero, buffer, sizeof buffer) < 0) abort()); }
FRAME void tells_time(void) { struct timespec t; REPEAT(ms, for (int i = 0; i < 9999; i++) clock_gettime(CLOCK_MONOTONIC, &t)); }
FRAME void calls_library(void) { REPEAT(ms, for (int i = 0; i < 99999; i++) { volatile int v = abs(i); (void)v; }); }
FRAME void vforks(void) { REPEAT(ms, if (vfork() == 0) _exit(0); wait(NULL)); }

FRAME void second_handler(int signal) { leaf(); KEEP(); }
FRAME void first_handler(int signal) { raise(SIGUSR2); KEEP(); }
FRAME void interrupted(int flags) {
    sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = first_handler, .sa_flags = flags}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = second_handler, .sa_flags = flags}, NULL);
    raise(SIGUSR1);
    KEEP();
}

void faults_at_once(void), scratches_fp(void), odd_table(void), wrong_table(void), inscrutable(void), reserves(void),
    reserves_blindly(void), forgetful(void);

// The byte before `faults_at_once` is in a function with another frame, so treating its address as a return address fails.
FUNCTION(neighbour, NEIGHBOUR)
FUNCTION(faults_at_once, ".cfi_startproc;" ILLEGAL "; .cfi_endproc")
FRAME void last_handler(int signal) { leaf(); _exit(0); }

// No table. The frame pointer is that of a frame further out, so a walk of them would pass over the caller.
FUNCTION(scratches_fp, SCRATCHES_FP)
// A table with an opcode that nobody knows, and one that is simply wrong.
FUNCTION(odd_table, ODD_TABLE)
FUNCTION(wrong_table, WRONG_TABLE)
// No table, a frame of a size that only it knows, and no return.
FUNCTION(inscrutable, INSCRUTABLE)
// Threaded code. No table, 200 bytes that stay as they were, and jumps through pointers, of which one may be opaque.
__asm__(".text; .p2align 4");
FUNCTION(reserves, RESERVES(""))
FUNCTION(reserves_blindly, RESERVES(HIDES_TARGET))
static void ended(int depth);
static void (*volatile end_by_pointer)(int) = ended;
FRAME static void ended(int depth) { if (depth) end_by_pointer(depth - 1); KEEP(); }
FRAME void litters(void (*function)(void)) { end_by_pointer(40); function(); KEEP(); }
// It leaves no trace of its caller at all.
FUNCTION(forgetful, FORGETFUL)

// Calls a function on another stack, with a table that says how to get back.
void on_stack(void (*function)(void), char *top);
FUNCTION(on_stack, ON_STACK)
FRAME void switches(void) { on_stack(leaf, (char *)malloc(1 << 20) + (1 << 19)); KEEP(); }
FRAME void *thread_switches(void *unused) { switches(); KEEP(); return unused; }

FRAME void fiber(void) { down(1000); KEEP(); }
FRAME void run_fiber(void) {
    ucontext_t caller, context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = memset(malloc(1 << 20), 0x41, 1 << 20), .ss_size = 1 << 20};
    context.uc_link = &caller;
    makecontext(&context, fiber, 0);
    swapcontext(&caller, &context);
}

// 65,536 distinct stacks. Each turn spells a bit of the path, and each ends in the kernel.
FRAME void zero(unsigned path), one(unsigned path);
#define TURN { if (path == 1) getppid(); else if (path & 1) one(path >> 1); else zero(path >> 1); KEEP(); }
FRAME void zero(unsigned path) TURN
FRAME void one(unsigned path) TURN
FRAME void branches(void) { unsigned n = 0; REPEAT(ms, for (int i = 0; i < 999; i++) one(0x10000 | (n++ * 40503 & 0xffff))); }

int main(int argc, char **argv) {
    pthread_t thread;
    if (getenv("MS")) ms = atol(getenv("MS"));
    CASE("down", down(atoi(argv[2])));
    CASE("big", big());
    CASE("huge", huge());
    CASE("two_huge", two_huge());
    CASE("realigned", realigned(argc * 100));
    CASE("reads", reads());
    CASE("tells_time", tells_time());
    CASE("calls_library", calls_library());
    CASE("vforks", vforks());
    CASE("interrupted", interrupted(argc > 2 ? SA_ONSTACK : 0));
    CASE("faults_at_once", signal(SIGILL, last_handler); faults_at_once());
    CASE("scratches_fp", scratches_fp());
    CASE("odd_table", odd_table());
    CASE("wrong_table", wrong_table());
    CASE("inscrutable", void (*volatile call)(void) = inscrutable; call());
    CASE("reserves", litters(reserves));
    CASE("reserves_blindly", litters(reserves_blindly));
    CASE("forgetful", forgetful());
    CASE("switches", switches());
    CASE("thread_switches", pthread_create(&thread, NULL, thread_switches, NULL); pthread_join(thread, NULL));
    CASE("fiber", run_fiber());
    CASE("branches", branches());
    return 2;
}
