// Threads that wait in known places. The first argument says how.
#include "../stacks/known.h"
#include <pthread.h>
#include <sched.h>

static long wall_us(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000000 + t.tv_nsec / 1000;
}

// Prints a name, the microseconds that a statement took, and those in which the thread waited for a CPU and ran.
#define MEASURED(name, statement) do { \
    long before_[2], after_[2], began_ = wall_us(); \
    schedstat(before_); \
    statement; \
    schedstat(after_); \
    printf("%s %ld %ld %ld\n", name, wall_us() - began_, (after_[1] - before_[1]) / 1000, (after_[0] - before_[0]) / 1000); \
} while (0)

static void schedstat(long *times) {
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    if (fscanf(file, "%ld %ld", times, times + 1) != 2) abort();
    fclose(file);
}

FRAME void chatter(void) { for (int i = 0; i < 10000; i++) usleep(100); KEEP(); }
FRAME void stall(void) { usleep(1000000); KEEP(); }
FRAME void mixed(void) { for (int i = 0; i < 300; i++) { BURN(2); usleep(1000 + i * 7919 % 9000); } KEEP(); }
FRAME void compete(void) { BURN(700); KEEP(); }

// The parent of a vfork waits uninterruptibly, as one does for a disk.
FRAME void held_up(void) {
    if (!vfork()) { usleep(500000); _exit(0); }
    KEEP();
}

FRAME void *competitor(void *name) { MEASURED((char *)name, compete()); return NULL; }

static void pin(int cpu) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
}

static void crowd(void) {
    pthread_t threads[2];
    pin(sched_getcpu());
    for (int i = 0; i < 2; i++) pthread_create(threads + i, NULL, competitor, "compete");
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
}

static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t all_there;

FRAME void take_both(int first) {
    pthread_mutex_lock(locks + first);
    pthread_barrier_wait(&all_there);
    pthread_mutex_lock(locks + !first);
    KEEP();
}
FRAME void *deposit(void *unused) { take_both(0); KEEP(); return unused; }
FRAME void *withdraw(void *unused) { take_both(1); KEEP(); return unused; }
FRAME void *idle(void *unused) { pthread_barrier_wait(&all_there); for (;;) pause(); return unused; }
FRAME void spin(void) { for (;;) BURN(1000); }
FRAME void tick(void) { for (;;) usleep(100000); }

// Two threads deadlock and `count` more are idle. The main one goes on with `then`.
static void deadlock(int count, void (*then)(void)) {
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    pthread_barrier_init(&all_there, NULL, count + 3);
    for (int i = 0; i < count + 2; i++)
        if (pthread_create(&thread, &small, i == 0 ? deposit : i == 1 ? withdraw : idle, NULL)) abort();
    pthread_barrier_wait(&all_there);
    puts("ready");
    fflush(stdout);
    then();
    KEEP();
}

// Two processes pass a byte back and forth. After each burst one of them passes it to itself as often, with no context
// switch. What is printed is the first time over the second, so that changes in the machine's speed cancel.
static void ping_pong(long rounds, int are_apart) {
    enum { BURST = 500 };
    int there[2], back[2], own[2];
    char byte = 0;
    if (pipe(there) || pipe(back) || pipe(own)) abort();
    int is_child = !fork();
    if (are_apart) pin(is_child);
    long together = 0, alone = 0;
    for (long burst = 0; burst < rounds / BURST; burst++) {
        long began = wall_us();
        for (int i = 0; i < BURST; i++) {
            if (!is_child && write(there[1], &byte, 1) != 1) abort();
            if (read(is_child ? there[0] : back[0], &byte, 1) != 1) abort();
            if (is_child && write(back[1], &byte, 1) != 1) abort();
        }
        long halfway = wall_us();
        for (int i = 0; !is_child && i < 2 * BURST; i++)
            if (write(own[1], &byte, 1) != 1 || read(own[0], &byte, 1) != 1) abort();
        together += halfway - began, alone += wall_us() - halfway;
    }
    if (!is_child) printf("%f\n", (double)together / alone);
}

int main(int argc, char **argv) {
    int number = argc > 2 ? atoi(argv[2]) : 0;
    CASE("stall", MEASURED("chatter", chatter()); MEASURED("stall", stall()); MEASURED("held_up", held_up()));
    CASE("mixed", MEASURED("mixed", mixed()));
    CASE("crowd", crowd());
    CASE("deadlock", deadlock(number, tick));
    CASE("deadlock-and-spin", deadlock(number, spin));
    CASE("ping-pong", ping_pong(number, argc > 3));
    return 1;
}
