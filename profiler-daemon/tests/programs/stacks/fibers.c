// Fibers of several kinds. Each runs `task`, and so `leaf`, until it is killed.
#include "known.h"
#include <pthread.h>

FRAME void leaf(void) { for (volatile long i = 0; i < 100000; i++); }

// As in Boost.Context: no link to the creator, and a return address that no call has made.
void switch_fiber(void **from, void *to), fiber_end(void);
FUNCTION(switch_fiber, SWITCH_FIBER)
FUNCTION(fiber_end, FIBER_END)

enum { FIBERS = 16, SMALL = 8 << 10, THREAD_STACK = 128 << 10 };
static void *scheduler, *fibers[FIBERS];
static int running;
FRAME void task(void) { for (;;) { leaf(); switch_fiber(&fibers[running], scheduler); } }

// The stacks lie back to back, so what follows one fiber's is the next one's.
FRAME void *take_turns(void *memory) {
    for (int i = 0; i < FIBERS; i++) {
        void **top = (void **)((char *)memory + (i + 1) * SMALL);
        top[-1] = fiber_end;
        top[-2] = task;
        fibers[i] = top - FIBER_WORDS;
    }
    for (;; running = (running + 1) % FIBERS) switch_fiber(&scheduler, fibers[running]);
}

FRAME void below_thread(void) {
    char *memory = mmap(0, FIBERS * SMALL + THREAD_STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, memory + FIBERS * SMALL, THREAD_STACK);
    pthread_create(&thread, &attributes, take_turns, memory);
    pthread_join(thread, NULL);
}

FRAME void in_array(void) { _Alignas(16) char memory[FIBERS * SMALL]; take_turns(memory); KEEP(); }

// These call a function on another stack. Their tables find the way back in a register, or on that stack.
void by_register(long, void (*)(long), char *top), by_memory(long, void (*)(long), char *top);
FUNCTION(by_register, BY_REGISTER)
FUNCTION(by_memory, BY_MEMORY)

// No stack is used twice in a thousand turns.
enum { LARGE = 1 << 20, STACKS = 8000 };
static char *stacks;
static char *new_stack(void) { static long used; return stacks + (used++ % STACKS + 1) * LARGE; }

FRAME void nest(long depth) {
    if (depth) (depth % 2 ? by_register : by_memory)(depth - 1, nest, new_stack()); else leaf();
    KEEP();
}

// A copy of the return address into the switch lies below the true one, as in the buffer of a backtrace.
FRAME void remembers(long unused) {
    void *volatile addresses[32] = {__builtin_return_address(0)};
    leaf();
    (void)addresses[0];
}

int main(int argc, char **argv) {
    stacks = mmap(0, (long)STACKS * LARGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CASE("below_thread", below_thread());
    CASE("in_array", in_array());
    CASE("nest", for (;;) nest(6));
    CASE("remembers", for (;;) by_register(0, remembers, new_stack()));
    return 2;
}
