//! The fuzz harnesses of the unwinder.

use profiler_model::Sample;
use profiler_support::fuzz::Input;

use super::synthetic::{CODE, Program, STACK};
use super::{ARCH, tables};
use crate::dwarf;
use crate::hints::SnapshotHints;
use crate::trace::Position;

/// Four functions fill the addresses that one byte can give.
const FUNCTIONS: usize = 4;

/// A word from two bytes, which is mostly an address of code or of the stack, so that walks get somewhere.
fn word(input: &mut Input<'_>) -> u64 {
    let (kind, value) = (input.byte(), u64::from(input.byte()));
    match kind % 8 {
        0 | 6 => CODE + value,
        1 | 7 => STACK + 8 * value,
        2 => value,
        3 => u64::MAX - value,
        4 => STACK - value,
        _ => value << (kind / 4),
    }
}

fn words(mut input: Input<'_>) -> Vec<u64> {
    std::iter::from_fn(|| (!input.0.is_empty()).then(|| word(&mut input))).collect()
}

/// Unwinds a thread. The input is functions with their tables, flags, registers, the kernel's walk, and the stack.
pub fn unwinder(input: &[u8]) {
    let mut input = Input(input);
    let functions = [(); FUNCTIONS].map(|()| (input.piece(), Some(input.piece()).filter(|table| !table.is_empty())));
    let (flags, is_crash) = (u16::from_le_bytes([input.byte(), input.byte()]), input.byte() % 2 == 1);
    let [ip, sp, bp, ax, bx] = [(); 5].map(|()| word(&mut input));
    let (kernel_walk, stack) = (words(Input(input.piece())), words(input));

    let (mut program, mut sample) = (Program::new(&functions), Sample::default());
    let mut adjust = |own: &mut Sample| {
        let registers = &mut own.head.registers;
        (registers.sp, registers.bp, registers.ax, registers.bx) = (sp, bp, ax, bx);
        own.head.flags |= u32::from(flags);
        own.head.fault.signal = is_crash.into();
        own.user_frames = kernel_walk.clone();
        sample = own.clone();
    };
    let trace = program.unwind(ip, &stack, &mut adjust);
    program.has_compact_rules = false;
    assert_eq!(program.unwind(ip, &stack, &mut adjust).frames, trace.frames);
    assert_eq!(trace.frames.first().map(|frame| frame.pc), Some(ip));
    SnapshotHints::default().learn(&sample, &trace);

    // These two are asked only of code in files.
    ARCH.paths.exits_or_entries(&program, ip, Position::Interrupted);
    if let Some(rule) = program.row(ip).and_then(|row| row.rule) {
        tables::repair_table_rule(ARCH.paths, &program, ip, rule);
    }
}

/// Reads an ELF file, and runs the entries of its unwind tables.
pub fn elf_file(input: &[u8]) {
    profiler_binary::fuzz::read_elf_file(input, |entry, address| _ = dwarf::row(&ARCH, entry, address.0));
}
