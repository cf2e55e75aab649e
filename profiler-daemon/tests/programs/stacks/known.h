// Helpers for programs whose true call chain is known.
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "arch.h"

#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif

// Follows a call, so that the compiler cannot turn it into a jump.
#define KEEP() __asm__ volatile("" ::: "memory")

static inline __attribute__((always_inline)) long cpu_ms(void) {
    struct timespec t;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
    return t.tv_sec * 1000 + t.tv_nsec / 1000000;
}

// Repeats a statement for `ms` milliseconds of this thread's CPU time.
#define REPEAT(ms, statement) \
    for (long end_ = cpu_ms() + (ms); cpu_ms() < end_;) { statement; }

#define BURN(ms) REPEAT(ms, for (volatile long i_ = 0; i_ < 100000; i_++))

// Runs `statement` if the first argument is `name`.
#define CASE(name, statement) \
    if (!strcmp(argv[1], name)) { statement; KEEP(); return 0; }
