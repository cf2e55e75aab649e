// Spends its time in inlined code, in the kernel and 1,500 frames deep, on two threads, until it is killed.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

static volatile unsigned long sink;

static inline __attribute__((always_inline)) void inlined(void) {
    for (unsigned long i = 0; i < 1000000; i++) sink += i;
}

__attribute__((noinline)) void descend(int depth) {
    if (depth > 0) descend(depth - 1);
    else inlined();
    sink++;
}

static void *read_zeros(void *unused) {
    static char buffer[1 << 20];
    int zeros = open("/dev/zero", O_RDONLY);
    pthread_setname_np(pthread_self(), "reader");
    while (read(zeros, buffer, sizeof buffer) > 0) sink++;
    return unused;
}

int main(void) {
    pthread_t reader;
    pthread_create(&reader, NULL, read_zeros, NULL);
    for (;;) {
        descend(1);
        descend(1500);
    }
}
