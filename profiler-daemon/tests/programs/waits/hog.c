// Fills memory: for ever, or with argv[1] MiB, which it then holds.
#include "../stacks/known.h"

FRAME void fill(long mebibytes) {
    for (long page = 0; page != mebibytes << 8; page++) {
        static volatile char *block;
        if (page % 256 == 0) block = malloc(1 << 20);
        block[page % 256 * 4096] = 1;
    }
}

FRAME void warm_up(void) { BURN(200); }
FRAME void hold(void) { for (;;) pause(); }

int main(int argc, char **argv) {
    warm_up();
    fill(argc > 1 ? atol(argv[1]) : -1);
    puts("ready");
    fflush(stdout);
    hold();
    KEEP();
}
