// Ways to die, and ways to survive a fault.
#include "known.h"
#include <pthread.h>
#include <setjmp.h>

static int *volatile nowhere;
static volatile int nought;
static sigjmp_buf recovery;

FRAME void fault(void) { *nowhere = 1; }
// On arm64 the quotient is 0, and nothing traps.
FRAME void divide(void) { nought = 7 / nought; raise(SIGFPE); KEEP(); }
FRAME void jump(void) { ((void (*)(void))0x8007b3f0)(); KEEP(); }
FRAME void jump_to_heap(void) { ((void (*)(void))malloc(16))(); KEEP(); }
static char *page(int access) { return mmap(NULL, PAGE, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
FRAME void write_read_only(void) { *page(PROT_READ) = 1; }
FRAME void use_unmapped(void) { volatile char *gone = page(PROT_WRITE); munmap((void *)gone, PAGE); *gone = 1; }
FRAME void run_bad_code(void) { ((void (*)(void))place_code(page(PROT_WRITE | PROT_EXEC), IS_ILLEGAL, sizeof IS_ILLEGAL))(); KEEP(); }
FRAME void give_up(void) { abort(); }
FRAME void pong(void);
FRAME void ping(void) { volatile char pad[256]; pad[0] = 1; pong(); pad[1] = pad[0]; }
FRAME void pong(void) { ping(); KEEP(); }
FRAME void overrun(void) { volatile char *bytes = malloc(8); bytes[8 + nought] = 1; }

FRAME void reraise(int number) { signal(number, SIG_DFL); raise(number); }
FRAME void aborts(int number) { abort(); }
FRAME void kills_all(int number) { signal(number, SIG_DFL); kill(getpid(), number); for (;;) pause(); }
FRAME void recovers(int number) { siglongjmp(recovery, 1); }
FRAME void faulting_handler(int number) { fault(); KEEP(); }
FRAME void *worker(void *unused) { fault(); KEEP(); return unused; }

static void handle(int number, void (*handler)(int)) {
    sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, NULL);
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
}

FRAME void survive(void) {
    handle(SIGSEGV, recovers);
    for (volatile int i = 0; i < 1000; i++) if (!sigsetjmp(recovery, 1)) fault();
}

FRAME void in_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    pthread_join(thread, NULL);
}

int main(int argc, char **argv) {
    CASE("fault", fault());
    CASE("divide", divide());
    CASE("jump", handle(SIGSEGV, reraise); jump());
    CASE("jump-to-heap", jump_to_heap());
    CASE("write-read-only", write_read_only());
    CASE("use-unmapped", use_unmapped());
    CASE("run-bad-code", run_bad_code());
    CASE("give_up", give_up());
    CASE("overflow", ping());
    CASE("overrun", overrun());
    CASE("handler-aborts", handle(SIGSEGV, aborts); fault());
    CASE("handler-kills-all", handle(SIGSEGV, kills_all); in_thread());
    CASE("in-handler", handle(SIGUSR1, faulting_handler); raise(SIGUSR1));
    CASE("survive", survive());
    CASE("survive-then-give-up", survive(); give_up());
    CASE("survive-then-killed", survive(); raise(SIGKILL));
    CASE("on-signal", handle(SIGUSR1, faulting_handler); puts("ready"); fflush(stdout); pause());
    CASE("busy", BURN(200); fault());
    return 2;
}
