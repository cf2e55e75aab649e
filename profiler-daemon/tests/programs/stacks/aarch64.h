// The machine code and the assembly of these programs, for arm64. x86_64.h defines the same names.
#define ELF_MACHINE 183

// str x30, [sp, #-32]!; blr x0; ldr x30, [sp], #32; ret: it keeps no frame pointer.
static const unsigned CALLS_ARGUMENT[] = {0xf81e0ffe, 0xd63f0000, 0xf84207fe, 0xd65f03c0};
// mov w0, #0x40000; 1: subs w0, w0, #1; b.ne 1b; ret
static const unsigned COUNTS_DOWN[] = {0x52a00080, 0x71000400, 0x54ffffe1, 0xd65f03c0};
// udf #1
static const unsigned IS_ILLEGAL[] = {1};

#define ILLEGAL "udf #1"
#define EXITS "mov w0, #0; bl _exit; udf #1"
// Saves a register and the link register, and makes the first the CFA's base.
#define ENTER(base) ".cfi_startproc; stp " base ", x30, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset " base ", -16;" \
    ".cfi_offset x30, -8; mov " base ", sp; .cfi_def_cfa_register " base ";"
#define LEAVE(base) "mov sp, " base "; .cfi_def_cfa sp, 16; ldp " base ", x30, [sp], #16; .cfi_def_cfa_offset 0;" \
    ".cfi_restore " base "; .cfi_restore x30; ret; .cfi_endproc"

// The bodies of functions in frames.c, which says what each is for.
#define NEIGHBOUR ".cfi_startproc; str x30, [sp, #-80]!; .cfi_def_cfa_offset 80; .cfi_offset x30, -80; bl abort; .cfi_endproc"
#define SCRATCHES_FP "stp x29, x30, [sp, #-16]!; add x29, sp, #64; bl leaf; ldp x29, x30, [sp], #16; ret"
#define ODD_TABLE ".cfi_startproc; str x30, [sp, #-32]!; .cfi_escape 0x3e; bl leaf; ldr x30, [sp], #32; ret; .cfi_endproc"
#define WRONG_TABLE ".cfi_startproc; str x30, [sp, #-16]!; stp xzr, xzr, [sp, #-16]!; .cfi_def_cfa_offset 16;" \
    ".cfi_offset x30, -8; bl leaf; add sp, sp, #16; ldr x30, [sp], #16; ret; .cfi_endproc"
#define INSCRUTABLE "adr x9, 1f; stp xzr, x30, [sp, #-16]!;" HIDES_TARGET "br x9; 1: bl leaf;" EXITS
#define RESERVES(hide) "stp x19, x30, [sp, #-16]!; sub sp, sp, #208; adr x19, 2f; adr x9, 1f;" hide \
    "br x9; 2: add sp, sp, #208; ldp x19, x30, [sp], #16; ret; 1: str x9, [sp, #-16]!; bl leaf; ldr x9, [sp], #16; br x19"
#define HIDES_TARGET "rbit x9, x9; rbit x9, x9;"
#define FORGETFUL "adrp x9, buffer+0x80000; mov sp, x9; mov x19, #0; mov x29, #1; bl leaf;" EXITS
#define ON_STACK ENTER("x29") "mov sp, x1; blr x0;" LEAVE("x29")

// Those in fibers.c. A new fiber's stack has FIBER_WORDS words, which end with where it starts and where that returns to.
#define FIBER_WORDS 14
#define CONTEXT(op) op " x19, x20, [sp];" op " x21, x22, [sp, #16];" op " x23, x24, [sp, #32];" op " x25, x26, [sp, #48];" \
    op " x27, x28, [sp, #64];" op " x29, xzr, [sp, #80];" op " x9, x30, [sp, #96];"
#define SWITCH_FIBER "sub sp, sp, #112; mov x9, x30;" CONTEXT("stp") "mov x9, sp; str x9, [x0];" \
    "mov sp, x1;" CONTEXT("ldp") "add sp, sp, #112; ret x9; nop; nop"
#define FIBER_END "b fiber_end"
#define BY_REGISTER ENTER("x19") "mov sp, x2; blr x1;" LEAVE("x19")
#define BY_MEMORY ENTER("x19") "sub sp, x2, #16; str x19, [sp]; .cfi_escape 0x0f, 5, 0x8f, 0, 0x06, 0x23, 16;" \
    "mov x19, #0; blr x1; ldr x19, [sp]; .cfi_def_cfa x19, 16;" LEAVE("x19")

// A statement that spins for a while with a stack pointer and a link register that lead nowhere.
#define SPIN_WITHOUT_STACK() __asm__ volatile( \
    "mov x9, sp; mov x30, #16; mov sp, x30; mov w10, #0x1300000; 1: subs w10, w10, #1; b.ne 1b; mov sp, x9" \
    ::: "x9", "x10", "x30", "cc")
