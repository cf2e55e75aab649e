// Uses up its user's allowance of perf rings, but for as many pages on each CPU as the argument says, and stays.
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

// A ring of this many pages, and its head page.
static void *ring(long pages) {
    struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE, .size = sizeof attributes, .config = PERF_COUNT_SW_DUMMY};
    int event = syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0);
    if (event < 0) abort();
    void *map = mmap(NULL, (pages + 1) * getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
    close(event);
    return map;
}

int main(int argc, char **argv) {
    long spared = atol(argv[1]) * sysconf(_SC_NPROCESSORS_ONLN);
    void **heads = calloc(spared, sizeof *heads);
    for (long i = 0; i < spared; i++) heads[i] = ring(0);
    for (long pages = 64; pages; pages /= 2)
        while (ring(pages) != MAP_FAILED);
    for (long i = 0; i < spared; i++) munmap(heads[i], getpagesize());
    puts("ready");
    fflush(stdout);
    pause();
}
