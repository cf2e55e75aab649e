// Spends its time in main > outer > middle > leaf: the given seconds of CPU, or until it is killed.
#include <stdlib.h>
#include <time.h>

static volatile unsigned long sink;

__attribute__((noinline)) void leaf(void) {
    for (unsigned long i = 0; i < 2000000; i++) sink += i;
}

// The work after each call keeps it from becoming a tail call.
__attribute__((noinline)) void middle(void) {
    leaf();
    sink++;
}

__attribute__((noinline)) void outer(void) {
    middle();
    sink++;
}

int main(int argc, char **argv) {
    double end = (argc > 1 ? atof(argv[1]) : 1e9) * CLOCKS_PER_SEC + clock();
    while (clock() < end) outer();
    return 0;
}
