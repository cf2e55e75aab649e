// Two threads that spin for ever, and never touch the pages of their outer frames again.
#include "known.h"
#include <linux/mempolicy.h>
#include <pthread.h>
#include <sys/syscall.h>

// What one page of page-table entries maps.
#define HUGE_PAGE (PAGE / 8 * PAGE)
// The kernel keeps touching a thread's topmost page, for rseq. Where that would hold all outer frames, they start a page lower.
#define GAP (PAGE > 16L << 10 ? PAGE : 0)
// Each stack ends this far into a huge page, and its inner frames lie in the one before.
#define OUTER_PART ((48L << 10) + GAP)

// What is done to the outer part: "hide", "hide-huge", "swap" or nothing.
static const char *treatment;
// The C library writes to a thread's outer part when it starts the next one.
static pthread_barrier_t started;

FRAME void leaf(char *outer) {
    if (!strncmp(treatment, "hide", 4) && mprotect(outer, HUGE_PAGE, PROT_NONE)) abort();
    if (!strcmp(treatment, "swap") && madvise(outer, OUTER_PART / 2, MADV_PAGEOUT)) abort();
    for (volatile long i = 0;; i++) {}
}

FRAME void down(char *outer, int depth) {
    volatile char pad[3000];
    pad[0] = depth;
    if (depth > 1) down(outer, depth - 1); else leaf(outer);
    pad[1] = pad[0];
}

FRAME void *work(void *outer) {
    volatile char gap[GAP + 1];
    pthread_barrier_wait(&started);
    gap[GAP] = 0;
    down(outer, 24);
    gap[GAP]++;
    return NULL;
}

int main(int argc, char **argv) {
    treatment = argc > 1 ? argv[1] : "";
    // Any policy stops NUMA balancing, which would also migrate the pages. A page can't be read until it has moved.
    if (!strncmp(treatment, "hide", 4)) syscall(SYS_set_mempolicy, MPOL_LOCAL, NULL, 0);
    pthread_barrier_init(&started, NULL, 3);
    for (int i = 0; i < 2; i++) {
        char *stack = aligned_alloc(HUGE_PAGE, 2 * HUGE_PAGE);
        madvise(stack, 2 * HUGE_PAGE, strcmp(treatment, "hide-huge") ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
        pthread_t thread;
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstack(&attributes, stack, HUGE_PAGE + OUTER_PART);
        pthread_create(&thread, &attributes, work, stack + HUGE_PAGE);
    }
    pthread_barrier_wait(&started);
    pause();
}
