// Spends the given seconds of CPU in code that has no symbol of its own: a PLT stub, the vDSO and the kernel.
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static volatile long sink;
static char buffer[1 << 20];

__attribute__((noinline)) void through_plt(void) {
    for (int i = 0; i < 500000; i++) sink = labs(i);
}

__attribute__((noinline)) void through_vdso(void) {
    struct timespec now;
    for (int i = 0; i < 30000; i++) clock_gettime(CLOCK_MONOTONIC, &now);
}

__attribute__((noinline)) void through_kernel(int zero) {
    for (int i = 0; i < 20; i++) sink = read(zero, buffer, sizeof buffer);
}

int main(int argc, char **argv) {
    int zero = open("/dev/zero", O_RDONLY);
    while (argc == 3 && clock() < atof(argv[2]) * CLOCKS_PER_SEC) {
        if (!strcmp(argv[1], "plt")) through_plt();
        if (!strcmp(argv[1], "vdso")) through_vdso();
        if (!strcmp(argv[1], "kernel")) through_kernel(zero);
    }
    return 0;
}
