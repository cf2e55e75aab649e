// Keeps one kind of state changing, at a steady pace: churn KIND COUNT SECONDS. It fails if any step misbehaves.
#include "known.h"
#include <dlfcn.h>
#include <pthread.h>
#include <sys/param.h>

#define THREADS 5000

static long count, seconds;

FRAME void leaf(void) { BURN(2); }

// Calls `step` with each number below `count`, spread evenly over `seconds`.
FRAME void pace(void (*step)(long)) {
    struct timespec start, due;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long i = 0; i < count; i++) {
        step(i);
        long nanos = start.tv_nsec + (long)((i + 1.0) / count * seconds * 1e9);
        due = (struct timespec){start.tv_sec + nanos / 1000000000, nanos % 1000000000};
        // An interrupted sleep would show that something had sent a signal.
        if (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL)) abort();
    }
}

// Runs the programs in `bin`, which are numbered from 0, in turn.
FRAME void run_program(long i) {
    char path[64];
    int status;
    sprintf(path, "bin/brief%ld", i % atol(getenv("BINARIES")));
    if (vfork() == 0) { execl(path, path, "2", NULL); _exit(1); }
    if (wait(&status) < 0 || status != 0) abort();
}

FRAME void use_library(long i) {
    void *library = dlopen(i % 2 ? "./red.so" : "./blue.so", RTLD_NOW);
    ((void (*)(void (*)(void)))dlsym(library, i % 2 ? "red_work" : "blue_work"))(leaf);
    dlclose(library);
}

// Bodies take turns in a code cache of a fixed size, as in a real runtime, and each has a new name.
FRAME void generate_code(long i) {
    static char *cache;
    static FILE *map;
    if (!cache) {
        char path[64];
        sprintf(path, "/tmp/perf-%d.map", getpid());
        map = fopen(path, "w");
        cache = mmap(NULL, 256 * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
    char *page = cache + i % 256 * PAGE;
    mprotect(page, PAGE, PROT_READ | PROT_WRITE);
    place_code(page, CALLS_ARGUMENT, sizeof CALLS_ARGUMENT);
    mprotect(page, PAGE, PROT_READ | PROT_EXEC);
    fprintf(map, "%p %zx body%ld\n", page, sizeof CALLS_ARGUMENT, i);
    fflush(map);
    ((void (*)(void (*)(void)))page)(leaf);
    KEEP();
}

static pthread_t threads[THREADS];

// Sleeps until it is told to work once and end.
FRAME void *sleeper(void *unused) {
    sigset_t wake;
    sigemptyset(&wake);
    sigaddset(&wake, SIGUSR1);
    if (sigwaitinfo(&wake, NULL) != SIGUSR1) abort();
    leaf();
    KEEP();
    return unused;
}

static void start_thread_at(long index) {
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, MAX(64 * 1024, PTHREAD_STACK_MIN));
    if (pthread_create(&threads[index], &small, sleeper, NULL)) abort();
}

FRAME void replace_thread(long i) {
    if (i == 0) {
        sigset_t wake;
        sigemptyset(&wake);
        sigaddset(&wake, SIGUSR1);
        pthread_sigmask(SIG_BLOCK, &wake, NULL);
        for (long index = 0; index < THREADS; index++) start_thread_at(index);
    }
    if (pthread_kill(threads[i % THREADS], SIGUSR1) || pthread_join(threads[i % THREADS], NULL)) abort();
    start_thread_at(i % THREADS);
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    count = atol(argv[2]);
    seconds = atol(argv[3]);
    CASE("programs", pace(run_program));
    CASE("libraries", pace(use_library));
    CASE("code", pace(generate_code));
    CASE("threads", pace(replace_thread));
    return 2;
}
