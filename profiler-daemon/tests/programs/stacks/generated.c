// Generates code, and names it in the way that the argument says.
#include "known.h"
#include <fcntl.h>
#include <sys/stat.h>

static void (*code)(void (*)(void));
static char map[64];

FRAME void leaf(void) { BURN(300); }
FRAME void first(void) { code(leaf); KEEP(); }
FRAME void second(void) { code(leaf); KEEP(); }

static void append(const char *path, const char *name) {
    FILE *file = fopen(path, "a");
    fprintf(file, "no entry\n%p %#zx %s\n", code, sizeof CALLS_ARGUMENT, name);
    fclose(file);
}

static void dump(const char *name) {
    static int file;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (!file) {
        char path[64];
        sprintf(path, "jit-%d.dump", getpid());
        file = open(path, O_RDWR | O_CREAT | O_TRUNC, 0600);
        if (write(file, (uint32_t[10]){0x4a695444, 1, 40, ELF_MACHINE, 0, getpid()}, 40) < 0) abort();
        mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
    }
    uint64_t record[9] = {72L << 32, now.tv_sec * 1000000000 + now.tv_nsec, 0, (uintptr_t)code, (uintptr_t)code, sizeof CALLS_ARGUMENT};
    strcpy((char *)&record[7], name);
    if (write(file, record, sizeof record) < 0) abort();
    mprotect(code, PAGE, PROT_READ);
    mprotect(code, PAGE, PROT_READ | PROT_EXEC);
}

// Names enough code to fill what a profiler keeps, and stays.
static void name_much(void) {
    FILE *file = fopen(map, "w");
    for (long i = 1; i <= 400000; i++) fprintf(file, "%lx 8 %0100ld\n", 16 * i, i);
    fclose(file);
    first();
    pause();
}

int main(int argc, char **argv) {
    code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    place_code(code, CALLS_ARGUMENT, sizeof CALLS_ARGUMENT);
    mprotect(code, PAGE, PROT_READ | PROT_EXEC);
    sprintf(map, "/tmp/perf-%d.map", getpid());
    CASE("map", append(map, "old"); first(); append(map, "new"); second());
    CASE("dump", dump("old"); first(); dump("new"); second());
    // For over a second, in which the profiler passes on some of its samples.
    CASE("at-exit", for (int i = 0; i < 5; i++) first(); append(map, "late"));
    CASE("many-names", name_much());
    CASE("none", first());
    CASE("stale", append(map, "wrong"); utimensat(AT_FDCWD, map, (struct timespec[2]){{1}, {1}}, 0); first());
    CASE("planted", append(map, "wrong"); if (chown(map, 1234, 1234)) abort(); first());
    CASE("fifo", mkfifo(map, 0600); first());
    // The argument is a file outside the root that this then takes.
    CASE("escape", append(argv[2], "wrong"); if (chroot(argv[3]) || symlink(argv[2], map)) abort(); first());
    return 2;
}
