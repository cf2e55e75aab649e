# The table of a Go program with two functions, one inlined call and its module. A real one has a megabyte.
    .text
text:
    .fill 64, 1, 0x90

    .section .gopclntab, "a"
header:
    .quad 0x08010000fffffff1, 2, 1, 0
    .quad names - header, units - header, files - header, values - header, functions - header
names:
    .asciz "main.outer[shape]"
inner:
    .asciz "main.inner"
    .balign 4
units:
    .long 0
files:
    .asciz "main.go"
values:
    .byte 0
sp:
    .byte 2, 4, 16, 28, 0
file:
    .byte 2, 32, 0
line:
    .byte 20, 8, 2, 24, 0
inlined:
    .byte 0, 8, 2, 24, 0
    .balign 4
functions:
    .long 0, record - functions, 32, record - functions, 64
record:
    .long 0, 0, 0, 0, sp - values, file - values, line - values, 3, 0, 9, 4 << 24
    .long 0, 0, inlined - values, -1, -1, -1, 0
calls:
    .long 0, inner - names, 2, 5
    .fill 160

    .section .noptrdata, "aw"
    .balign 8
    .quad header, names, 32, 32
    .fill 18, 8
    .quad text
    .fill 14, 8
    .quad header, names, 0, calls

    .section .note.go.buildid, "a", @note
    .long 4, 0, 4
    .ascii "Go\0\0"
