// A new fiber has the address that it returns to on top of its stack.
__asm__(".pushsection .text; .cfi_startproc; .fill 8, 1, 0x90;"
        ".globl fiber_start; fiber_start: jmp fiber@PLT; .fill 8, 1, 0x90;"
        ".globl copier_start; copier_start: jmp copier@PLT; .fill 8, 1, 0x90;"
        ".globl fiber_end; fiber_end: jmp fiber_end; .cfi_endproc; .popsection");

APART static void *make_fiber(char *top, void (*start)(void), void (*end)(void)) {
    volatile word *sp = (word *)top;
    *--sp = (word)end;
    *--sp = (word)start;
    for (int i = 0; i < 6; i++) *--sp = 0;
    return (void *)sp;
}
