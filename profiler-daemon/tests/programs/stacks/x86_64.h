// The machine code and the assembly of these programs, for x86-64. aarch64.h defines the same names.
#define ELF_MACHINE 62

// sub $24, %rsp; call *%rdi; add $24, %rsp; ret: it keeps no frame pointer.
static const unsigned char CALLS_ARGUMENT[] = {0x48, 0x83, 0xec, 0x18, 0xff, 0xd7, 0x48, 0x83, 0xc4, 0x18, 0xc3};
// mov $0x40000, %ecx; 1: dec %ecx; jnz 1b; ret
static const unsigned char COUNTS_DOWN[] = {0xb9, 0, 0, 4, 0, 0xff, 0xc9, 0x75, 0xfc, 0xc3};
// ud2
static const unsigned char IS_ILLEGAL[] = {0x0f, 0x0b};

#define ILLEGAL "ud2"
#define EXITS "xor %edi, %edi; call _exit@plt; ud2"

// The bodies of functions in frames.c, which says what each is for.
#define NEIGHBOUR ".cfi_startproc; sub $72, %rsp; .cfi_adjust_cfa_offset 72; call abort@plt; .cfi_endproc"
#define SCRATCHES_FP "push %rbp; lea 64(%rsp), %rbp; call leaf; pop %rbp; ret"
#define ODD_TABLE ".cfi_startproc; sub $24, %rsp; .cfi_escape 0x3e; call leaf; add $24, %rsp; ret; .cfi_endproc"
#define WRONG_TABLE ".cfi_startproc; push $0; push $0; push $0; call leaf; add $24, %rsp; ret; .cfi_endproc"
#define INSCRUTABLE "lea 1f(%rip), %rax; push $0; jmp *%rax; 1: call leaf;" EXITS
#define RESERVES(hide) "push %rbx; sub $200, %rsp; lea 2f(%rip), %rbx; lea 1f(%rip), %rax;" hide \
    "jmp *%rax; 2: add $200, %rsp; pop %rbx; ret; 1: push %rax; call leaf; pop %rax; jmp *%rbx"
#define HIDES_TARGET "not %rax; not %rax;"
#define FORGETFUL "lea buffer+0x80000(%rip), %rsp; xor %ebx, %ebx; mov $1, %ebp; call leaf;" EXITS
#define ON_STACK ".cfi_startproc; push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16; mov %rsp, %rbp;" \
    ".cfi_def_cfa_register rbp; mov %rsi, %rsp; call *%rdi; leave; .cfi_def_cfa rsp, 8; ret; .cfi_endproc"

// Those in fibers.c. A new fiber's stack has FIBER_WORDS words, which end with where it starts and where that returns to.
#define FIBER_WORDS 8
#define SWITCH_FIBER "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15; mov %rsp, (%rdi);" \
    "mov %rsi, %rsp; pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret; .fill 8, 1, 0x90"
#define FIBER_END "jmp fiber_end"
#define ENTER ".cfi_startproc; push %rbx; .cfi_def_cfa_offset 16; .cfi_offset rbx, -16; mov %rsp, %rbx; .cfi_def_cfa_register rbx;"
#define LEAVE ".cfi_def_cfa rsp, 16; pop %rbx; .cfi_def_cfa_offset 8; ret; .cfi_endproc"
#define BY_REGISTER ENTER "mov %rdx, %rsp; call *%rsi; mov %rbx, %rsp;" LEAVE
#define BY_MEMORY ENTER "lea -16(%rdx), %rsp; mov %rbx, (%rsp); .cfi_escape 0x0f, 5, 0x77, 0, 0x06, 0x23, 16;" \
    "xor %ebx, %ebx; call *%rsi; mov (%rsp), %rsp;" LEAVE

// A statement that spins for a while with a stack pointer that leads nowhere.
#define SPIN_WITHOUT_STACK() __asm__ volatile( \
    "mov %%rsp, %%rdx; mov $1, %%esp; mov $20000000, %%ecx; 1: dec %%ecx; jnz 1b; mov %%rdx, %%rsp" ::: "rcx", "rdx", "cc")
