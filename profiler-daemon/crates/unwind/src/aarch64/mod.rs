//! All that the unwinder knows of arm64: its registers, its idioms, and what its instructions do to the stack.
//!
//! A call leaves the return address in the link register. A function that makes calls saves it, with the frame pointer
//! as a frame record, anywhere in its frame. gcc and Go put it at the bottom, and clang at the top:
//!
//! ```text
//! CFA ->  ...............
//!         locals
//!         x19, x20, ...
//!         x30             the return address, perhaps with a pointer authentication code
//! x29 ->  x29             the caller's frame record
//!         arguments, alloca
//! sp  ->  ...............
//! ```
//!
//! So neither a frame record nor the place of a return address gives the caller's stack pointer.

mod abi;
mod decode;
mod effects;
mod go;
mod instruction;
mod isa;
mod lead_in;
mod patterns;
mod steps;
mod tables;
#[cfg(test)]
mod tests;
mod transfers;

use std::ops::Range;
use std::sync::LazyLock;

use gimli::Vendor;
use profiler_binary::Fde;
use profiler_common::aarch64::{PAGE, PtRegs, RETURN_SLOT_SLACK, address_mask};
use profiler_model::Sample;

use self::abi::{A64, CALLEE_SAVED, PC};
pub use self::abi::{FP, LR, SP};
pub use self::decode::decode_all;
pub use self::instruction::{Instruction, LENGTH, Transfer};
use crate::arch::Arch;
use crate::instructions::{Call, Instructions, Role, StackStep, Text};
use crate::registers::Registers;
use crate::rule::Rule;
use crate::thread::{Mode, Thread};
use crate::trace::Position;

/// The numbers of two system calls.
const RT_SIGRETURN: i32 = 139;
const CLONE: i32 = 220;

/// The procedure call standard, AAPCS64.
pub static ARCH: Arch = Arch {
    sp: SP,
    fp: FP,
    pc: PC,
    link: Some(LR),
    callee_saved: &CALLEE_SAVED,
    call_alignment: 16,
    instruction_alignment: LENGTH,
    return_slot_slack: RETURN_SLOT_SLACK,
    dwarf_vendor: Vendor::AArch64,
    page: PAGE,
    // From the usual `vm.mmap_min_addr` to the end of what a process gets unasked.
    code_addresses: 0x8000..1 << 48,
    frame_pointer_rule: LazyLock::new(patterns::frame_pointer_rule),
    signal_frame_rule: LazyLock::new(patterns::signal_frame_rule),
    go: go::GO,
    instructions: &A64,
    paths: &A64,
};

/// A sampled thread with these registers.
pub fn thread<'a>(sample: &'a Sample, r: &PtRegs) -> Thread<'a> {
    let (head, mut values) = (&sample.head, [0; 33]);
    values[..r.x.len()].copy_from_slice(&r.x);
    // What follows the `svc` of a return from a signal handler is another function.
    let pc = if r.syscall == RT_SIGRETURN { r.pc.wrapping_sub(LENGTH) } else { r.pc };
    (values[usize::from(SP.0)], values[usize::from(PC.0)]) = (r.sp, pc);
    let mut registers = Registers::new(&values, PC, SP).with_link(LR, address_mask(head.task.start_stack));
    registers.set_vector_granules(r.vector_bytes / 8);
    let mode = match (r.is_32_bit(), r.is_new_thread()) {
        (true, _) => Mode::Unsupported,
        (false, true) => Mode::New,
        (false, false) => Mode::Running,
    };
    // On a stack of its own, a new thread still has the link register and the frame pointer of its creator.
    let has_new_stack = if r.syscall == CLONE { r.x[1] != 0 } else { head.stack_top != head.task.start_stack };
    if mode == Mode::New && has_new_stack {
        registers.keep_only(pc, r.sp);
    }
    Thread { arch: &ARCH, sample, registers, mode }
}

impl Instructions for A64 {
    fn call_before(&self, text: &dyn Text, address: u64) -> Call {
        patterns::call_before(text, address)
    }

    fn role(&self, text: &dyn Text, pc: u64, position: Position) -> Role {
        patterns::role_by_words(text, pc, position)
    }

    fn is_ordinary_throughout(&self, text: &dyn Text, addresses: Range<u64>) -> bool {
        patterns::is_ordinary_throughout(text, addresses)
    }

    fn stack_steps(&self, code: &[u8]) -> Box<[StackStep]> {
        steps::stack_steps(code)
    }

    fn is_table_exact(&self, text: &dyn Text, entry: &Fde) -> bool {
        tables::accuracy(&ARCH, text, entry) == tables::Accuracy::Everywhere
    }

    fn repair_table_rule(&self, text: &dyn Text, entry: &Fde, pc: u64, position: Position, rule: Rule) -> Rule {
        tables::repair_table_rule(&ARCH, text, entry, pc, position, rule)
    }
}
