// What only arm64 has: a link register, pointer authentication, tagged pointers, veneers and SVE.
#include "known.h"
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

#define MS 400
#define TAGGED(pointer) ((void *)((uintptr_t)(pointer) | 0x5aUL << 56))

FRAME void leaf(void) { BURN(MS); }

// Their return addresses are only ever in the link register. Most samples are in their callers' prologues and epilogues.
FRAME long frameless(long n) { while (n--) KEEP(); return n; }
FRAME long brief(long n) { if (n & 1) return n; return frameless(12) + 1; }
FRAME void calls_briefly(void) { REPEAT(MS, for (long i = 0; i < 20000; i++) brief(i)); }

// Linked out of the reach of `bl`, so that each call passes through a veneer.
FRAME __attribute__((section(".far"))) void far(void) { KEEP(); }
// The padding puts the veneer in another page than the call. An emulator interrupts few jumps within a page.
FRAME void calls_far(void) { REPEAT(3 * MS, for (long i = 0; i < 20000; i++) far()); __asm__(".rept 1024; nop; .endr"); }

FRAME void *on_tagged_stack(void *unused) { leaf(); KEEP(); return unused; }
FRAME void start_tagged_thread(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    if (prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE, 0, 0, 0)) abort();
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, TAGGED(aligned_alloc(PAGE, 1 << 20)), 1 << 20);
    if (pthread_create(&thread, &attributes, on_tagged_stack, NULL)) abort();
    pthread_join(thread, NULL);
}

FRAME void writes_tagged(void) {
    *(volatile char *)TAGGED(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) = 1;
}

#pragma GCC push_options
#pragma GCC target("+sve")
// Its frame's size is a multiple of the vector length, which its table reads from the register VG.
FRAME void spills_vectors(void) { volatile __SVInt64_t vectors; __asm__ volatile("" : "=m"(vectors)); leaf(); KEEP(); }
// A system call would discard the vectors, and a fault puts them in the signal frame.
FRAME void faults_with_vectors(void) { __asm__ volatile("ptrue p0.b; dup z0.b, #1;" ILLEGAL ::: "p0", "z0"); }
#pragma GCC pop_options

FRAME void handler(int signal) { leaf(); _exit(0); }

// At 128 bytes and more, the vectors no longer fit into `ucontext_t`, and the signal frame grows.
static void set_vector_bytes(const char *bytes) {
    if (prctl(PR_SVE_SET_VL, atol(bytes)) < 0) abort();
    sigaltstack(&(stack_t){.ss_sp = malloc(1 << 17), .ss_size = 1 << 17}, NULL);
}

int main(int argc, char **argv) {
    CASE("has-pac", return !(getauxval(AT_HWCAP) & HWCAP_PACA));
    CASE("brief", calls_briefly());
    CASE("far", calls_far());
    CASE("tagged-stack", start_tagged_thread());
    CASE("tagged-fault", writes_tagged());
    CASE("sve-frame", set_vector_bytes(argv[2]); spills_vectors());
    CASE("sve-signal", set_vector_bytes(argv[2]);
         sigaction(SIGILL, &(struct sigaction){.sa_handler = handler, .sa_flags = argc > 3 ? SA_ONSTACK : 0}, NULL);
         faults_with_vectors());
    return 2;
}
