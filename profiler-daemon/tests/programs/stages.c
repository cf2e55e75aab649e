// Does a fixed amount of work in three stages by turns. `hash` does the given percentage of its usual work.
#include <stdlib.h>

// A chain of multiplications takes the same time wherever it is placed.
#define STAGE(name, multiplier)                                                    \
    __attribute__((noinline)) unsigned long name(unsigned long value, long steps) { \
        while (steps--) value = value * multiplier + 1;                            \
        return value;                                                              \
    }

STAGE(parse, 6364136223846793005)
STAGE(hash, 2862933555777941757)
STAGE(render, 3202034522624059733)

int main(int argc, char **argv) {
    long percent = argc > 1 ? atol(argv[1]) : 100;
    unsigned long value = argc;
    // Turns of one length could keep step with a sampling timer, which would then hit the same stages each time.
    for (int turn = 0; turn < 4000; turn++) {
        long size = 500 + rand() % 1000;
        value = render(hash(parse(value, 130 * size), percent * size), 70 * size);
    }
    return value == 0;
}
