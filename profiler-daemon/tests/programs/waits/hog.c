// Fills memory: for ever, or with argv[1] MiB, which it then holds.
#include "../stacks/known.h"

// It calls nothing while it fills, so the page that passes a limit is always one that it touches itself.
FRAME void fill(long mebibytes) {
    volatile char *memory = mmap(0, 64L << 30, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    madvise((void *)memory, 64L << 30, MADV_NOHUGEPAGE);
    for (long page = 0; page != mebibytes << 8; page++) memory[page * 4096] = 1;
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
