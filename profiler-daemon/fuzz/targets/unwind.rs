//! The unwinder with its analysis of instructions, on any code, tables, registers and stack.
#![no_main]

use profiler_daemon::fuzz;
use profiler_fuzz::{Seeds, piece};

/// Functions, each with the instructions of its table.
const X86_64: [(&[u8], &[u8]); 6] = [
    // push %rbp; mov %rsp,%rbp; and $-32,%rsp; call *%rax; leave; ret
    (&[0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xe4, 0xe0, 0xff, 0xd0, 0xc9, 0xc3], &[]),
    // sub $24,%rsp; je .+2; add $24,%rsp; jmp *%rax
    (&[0x48, 0x83, 0xec, 24, 0x74, 0, 0x48, 0x83, 0xc4, 24, 0xff, 0xe0], &[0x44, 0x0e, 32, 0x46, 0x0e, 8]),
    // push %rax; jmp .
    (&[0x50, 0xeb, 0xfe], &[]),
    // The CFA is the word at 8(%rsp), and %rbp is saved below it.
    (&[0x0f, 0x0b], &[0x0f, 3, 0x77, 8, 0x06, 0x86, 2]),
    // The return from a signal handler.
    (&[0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05], &[]),
    // xor %ebp,%ebp; call *%rax; hlt
    (&[0x31, 0xed, 0xff, 0xd0, 0xf4], &[]),
];

const AARCH64: [(&[u32], &[u8]); 6] = [
    // paciasp; stp x29,x30,[sp,#-48]!; mov x29,sp; blr x1; ldp x29,x30,[sp],#48; retaa
    (&[0xd503_233f, 0xa9bd_7bfd, 0x9100_03fd, 0xd63f_0020, 0xa8c3_7bfd, 0xd65f_0bff], &[]),
    // sub sp,sp,#16; b.ne .+4; add sp,sp,#16; br x16
    (&[0xd100_43ff, 0x5400_0021, 0x9100_43ff, 0xd61f_0200], &[0x44, 0x0e, 16, 0x48, 0x0e, 0]),
    // stp x29,x30,[sp,#-48]!; blr x1; b .
    (&[0xa9bd_7bfd, 0xd63f_0020, 0x1400_0000], &[0x2d, 0x44, 0x0e, 48, 0x9d, 6, 0x9e, 5]),
    // The PLT's stub for the lazy binder.
    (&[0xa9bf_7bf0, 0x9000_0010, 0xf940_0611, 0x9100_2210, 0xd61f_0220], &[]),
    // The return from a signal handler.
    (&[0xd280_1168, 0xd400_0001], &[]),
    // mov x29,#0; blr x1; mov x8,#93; svc #0
    (&[0xd280_001d, 0xd63f_0020, 0xd280_0ba8, 0xd400_0001], &[]),
];

/// A root that calls the second of four functions, in which the thread is. Its call is its first `call` bytes.
fn seeds<T: Copy, const N: usize>(
    root: (&[T], &[u8]),
    call: u8,
    others: &[(&[T], &[u8])],
    bytes: fn(T) -> [u8; N],
) -> Seeds {
    let code = |units: &[T]| piece(&units.iter().copied().flat_map(bytes).collect::<Vec<_>>());
    let seed = |first: usize| {
        let functions = [&root].into_iter().chain(others.iter().cycle().skip(first).take(3));
        let functions = functions.flat_map(|(units, table)| [code(units), piece(table)].concat());
        let (flags, registers, kernel_walk) = ([0; 3], [0, 64, 1, 0, 1, 2, 0, call, 1, 4], piece(&[0, 64, 0, call]));
        let stack = [0, call, 1, 4, 0, 136, 0, 138, 0, call, 0, 192, 2, 0].repeat(6);
        functions.chain(flags).chain(registers).chain(kernel_walk).chain(stack).collect()
    };
    (0..others.len()).map(seed).collect()
}

profiler_fuzz::target! {
    fuzz::x86_64_unwinder => seeds((&[0xe8, 59, 0, 0, 0, 0xc3], &[0x07, 16]), 5, &X86_64, u8::to_le_bytes),
    fuzz::aarch64_unwinder => seeds((&[0x9400_0010, 0xd65f_03c0], &[0x07, 30]), 4, &AARCH64, u32::to_le_bytes),
}
