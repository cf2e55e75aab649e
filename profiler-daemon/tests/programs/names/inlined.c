// Spends its time in main > outer > first_inlined > second_inlined > leaf: the given seconds of CPU, or for ever.
#include <stdlib.h>
#include <time.h>

static volatile unsigned long sink;

static __attribute__((noinline)) void leaf(void) {
    for (unsigned long i = 0; i < 2000000; i++) sink += i;
}

static inline __attribute__((always_inline)) void second_inlined(void) {
    leaf();
    sink++;
}

static inline __attribute__((always_inline)) void first_inlined(void) {
    second_inlined();
    sink++;
}

__attribute__((noinline)) void outer(void) {
    first_inlined();
    sink++;
}

int main(int argc, char **argv) {
    double seconds = argc > 1 ? atof(argv[1]) : 1e9;
    while (clock() < seconds * CLOCKS_PER_SEC) outer();
    return 0;
}
