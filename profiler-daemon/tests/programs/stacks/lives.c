// Ways in which processes and their files come and go.
#include "known.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/sendfile.h>

static long ms = 200;
FRAME void leaf(void) { BURN(ms); }
FRAME void outer(void) { leaf(); KEEP(); }

FRAME void spawn_many(int count, char **command) {
    for (int i = 0; i < count; i++) {
        if (fork() == 0) { execvp(command[0], command); abort(); }
        wait(NULL);
    }
}

// The child holds the pipe open for whoever wants to wait for it.
FRAME void orphan(void) {
    pid_t parent = getpid();
    if (fork() != 0) _exit(0);
    while (getppid() == parent) usleep(1000);
    outer();
    KEEP();
}

FRAME void *worker(void *unused) { outer(); KEEP(); return unused; }
FRAME void leave_first(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    pthread_exit(NULL);
}

// The main thread sleeps, and another works in a cgroup of its own.
FRAME void *worker_in(void *threads_file) {
    if (write(open(threads_file, O_WRONLY), "0", 1) != 1) abort();
    outer();
    KEEP();
    return NULL;
}
FRAME void thread_in(char *threads_file) {
    pthread_t thread;
    pthread_create(&thread, NULL, worker_in, threads_file);
    pthread_join(thread, NULL);
}

static inline __attribute__((always_inline)) void use(const char *path, const char *name) {
    void *library = dlopen(path, RTLD_NOW | RTLD_DEEPBIND);
    ((void (*)(void (*)(void)))dlsym(library, name))(leaf);
    dlclose(library);
}
FRAME void use_red(void) { use("./red.so", "red_work"); KEEP(); }
FRAME void use_blue(void) { use("./blue.so", "blue_work"); KEEP(); }

// The library is cut to nothing as soon as it is closed.
FRAME void use_and_shrink(void) {
    use("./red.so", "red_work");
    if (truncate("./red.so", 100)) abort();
    outer();
    KEEP();
}

FRAME void run_from_memory(char **command) {
    int memory = memfd_create("program", MFD_CLOEXEC), file = open(command[0], O_RDONLY);
    while (sendfile(memory, file, NULL, 1 << 20) > 0) {}
    fexecve(memory, command, environ);
    abort();
}

// Every other page is executable, so that no two merge.
FRAME void map_many(void) {
    char *pages = mmap(NULL, 60000L * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    for (long i = 0; i < 60000; i += 2) mprotect(pages + i * PAGE, PAGE, PROT_READ | PROT_EXEC);
    puts("ready");
    fflush(stdout);
    outer();
    KEEP();
}

static void *map_own_code(void) {
    static int file;
    if (!file) file = open("/proc/self/exe", O_RDONLY);
    return mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
}

// Fills the side-band ring of its CPU with each turn.
FRAME void storm(long turns) {
    for (long i = 0; i < turns * 4000; i++) munmap(map_own_code(), PAGE);
}

// Keeps 30,000 mappings of a file, and runs code that is new at every turn.
FRAME void crowd(void) {
    for (int i = 0; i < 30000; i++) map_own_code();
    REPEAT(ms, {
        void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        ((void (*)(void))place_code(page, COUNTS_DOWN, sizeof COUNTS_DOWN))();
    })
}

FRAME void wait_for_gate(void) {
    puts("ready");
    fflush(stdout);
    close(open("gate", O_RDONLY));
}

// Puts a copy in place of the text, as tools do that want it on huge pages.
extern char _init[], etext[];
FRAME void move_text(void) {
    char *start = (char *)((uintptr_t)_init & -PAGE);
    size_t size = (etext - start + PAGE - 1) & -PAGE;
    void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    place_code(copy, start, size);
    if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) != start) abort();
    mprotect(start, size, PROT_READ | PROT_EXEC);
    puts("ready");
    fflush(stdout);
    outer();
    KEEP();
}

int main(int argc, char **argv) {
    if (getenv("MS")) ms = atol(getenv("MS"));
    CASE("spawn", spawn_many(atoi(argv[2]), argv + 3));
    CASE("orphan", orphan());
    CASE("leave-first", leave_first());
    CASE("thread-in", thread_in(argv[2]));
    CASE("plugins", ms = 10; for (int i = 0; i < 15; i++) { use_red(); use_blue(); });
    CASE("shrink", use_and_shrink());
    CASE("delete", unlink(argv[0]); outer());
    CASE("replace", rename(argv[2], argv[0]); outer());
    CASE("memfd", run_from_memory(argv + 2));
    CASE("many-mappings", map_many());
    CASE("storm", storm(atol(argv[2])));
    CASE("crowd", crowd());
    CASE("gated", wait_for_gate(); outer());
    CASE("move-text", move_text());
    return 2;
}
