//! The fuzz harnesses of the unwinder.

use gimli::Register;
use profiler_model::Sample;
use profiler_support::fuzz::Input;

use crate::arch::Arch;
use crate::hints::SnapshotHints;
use crate::registers::Registers;
use crate::synthetic::{CODE, Program, STACK, addresses};
use crate::trace::Position;
use crate::{aarch64, x86_64};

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

/// Unwinds a thread of x86-64.
pub fn x86_64_unwinder(input: &[u8]) {
    unwind_any(&x86_64::ARCH, input);
}

/// Unwinds a thread of arm64.
pub fn aarch64_unwinder(input: &[u8]) {
    unwind_any(&aarch64::ARCH, input);
}

/// The input is functions with their tables, flags, registers, the kernel's walk, and the stack.
pub(crate) fn unwind_any(arch: &'static Arch, input: &[u8]) {
    let mut input = Input(input);
    let functions = [(); FUNCTIONS].map(|()| (input.piece(), Some(input.piece()).filter(|table| !table.is_empty())));
    let (flags, is_crash) = (u16::from_le_bytes([input.byte(), input.byte()]), input.byte() % 2 == 1);
    let [pc, sp, fp, link_or_first, saved] = [(); 5].map(|()| word(&mut input));
    let (kernel_walk, stack) = (words(Input(input.piece())), words(input));

    let (mut program, mut sample, mut leaf) = (Program::new(arch, &functions), Sample::default(), pc);
    let mut adjust = |own: &mut Sample, registers: &mut Registers| {
        registers.set_sp(sp);
        registers.set(arch.fp, Some(fp));
        registers.set(arch.link.unwrap_or(Register(0)), Some(link_or_first));
        registers.set(arch.callee_saved[0], Some(saved));
        (own.head.registers.sp, leaf) = (registers.sp(), registers.pc());
        own.head.flags |= u32::from(flags);
        own.head.fault.signal = is_crash.into();
        own.user_frames = kernel_walk.clone();
        sample = own.clone();
    };
    let trace = program.unwind(pc, &stack, &mut adjust);
    program.has_compact_rules = false;
    assert_eq!(program.unwind(pc, &stack, &mut adjust).frames, trace.frames);
    assert_eq!(addresses(&trace).first(), Some(&leaf));
    SnapshotHints::default().learn(&sample, &trace);

    // These are asked only of code in files, or by runtimes.
    arch.paths.exits_or_entries(&program, pc, Position::Interrupted);
    arch.first_on_path(&program, pc, &|_| false);
    arch.stack_steps(functions[0].0);
}

/// Reads an ELF file, and runs the entries of its unwind tables.
#[cfg(feature = "fuzzing")]
pub fn elf_file(input: &[u8]) {
    profiler_binary::fuzz::read_elf_file(input, |entry, address| {
        for arch in [&aarch64::ARCH, &x86_64::ARCH] {
            crate::dwarf::row(arch, entry, address.0);
        }
    });
}
