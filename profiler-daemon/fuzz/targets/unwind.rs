//! The unwinder with its analysis of instructions, on any code, tables, registers and stack.
#![no_main]

use profiler_daemon::fuzz;
use profiler_fuzz::{Seeds, piece};

/// Functions, each with the instructions of its table.
const FUNCTIONS: [(&[u8], &[u8]); 6] = [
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

/// A root that calls the second of four functions, in which the thread is.
fn seeds() -> Seeds {
    let root: (&[u8], &[u8]) = (&[0xe8, 59, 0, 0, 0, 0xc3], &[0x07, 16]);
    let seed = |first: usize| {
        let functions = [root].into_iter().chain(FUNCTIONS.into_iter().cycle().skip(first).take(3));
        let functions = functions.flat_map(|(code, table)| [piece(code), piece(table)].concat());
        let (flags, registers, kernel_walk) = ([0; 3], [0, 64, 1, 0, 1, 2, 0, 128, 1, 4], piece(&[0, 64, 0, 5]));
        let stack = [0, 5, 1, 4, 0, 138, 0, 5, 0, 192, 2, 0].repeat(6);
        functions.chain(flags).chain(registers).chain(kernel_walk).chain(stack).collect()
    };
    (0..FUNCTIONS.len()).map(seed).collect()
}

profiler_fuzz::target! {
    fuzz::unwinder => seeds(),
}
