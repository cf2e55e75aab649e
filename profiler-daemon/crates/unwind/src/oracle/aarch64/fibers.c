// A new fiber has the address that it returns to in x19.
__asm__(".pushsection .text; .cfi_startproc; nop; nop;"
        ".globl fiber_start; fiber_start: .cfi_register x30, x19; mov x30, x19; b fiber; nop; nop;"
        ".globl copier_start; copier_start: mov x30, x19; b copier; nop; nop;"
        ".globl fiber_end; fiber_end: b fiber_end; .cfi_endproc; .popsection");

APART static void *make_fiber(char *top, void (*start)(void), void (*end)(void)) {
    volatile word *sp = (word *)top;
    *--sp = (word)start;
    for (int i = 0; i < 10; i++) *--sp = 0;
    *--sp = (word)end;
    return (void *)sp;
}
