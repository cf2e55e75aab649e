//! All that the unwinder knows of x86-64: its registers, its idioms, and what its instructions do to the stack.

mod abi;
mod effects;
mod isa;
mod lead_in;
mod patterns;
mod steps;
mod tables;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::LazyLock;

use gimli::Vendor;
use profiler_binary::Fde;
use profiler_common::x86_64::{PAGE, PtRegs, RETURN_SLOT_SLACK};
use profiler_model::Sample;

pub use self::abi::FP;
use self::abi::{CALLEE_SAVED, PC, SP, X86};
use crate::arch::Arch;
use crate::go::GoFrames;
use crate::instructions::{Call, Instructions, Role, StackStep, Text};
use crate::registers::Registers;
use crate::rule::Rule;
use crate::thread::{Mode, Thread};
use crate::trace::Position;

/// The System V ABI for x86-64.
pub static ARCH: Arch = Arch {
    sp: SP,
    fp: FP,
    pc: PC,
    link: None,
    callee_saved: &CALLEE_SAVED,
    call_alignment: 16,
    instruction_alignment: 1,
    return_slot_slack: RETURN_SLOT_SLACK,
    dwarf_vendor: Vendor::Default,
    page: PAGE,
    // From the usual `vm.mmap_min_addr` to the end of what four levels of page tables cover.
    code_addresses: 0x1_0000..1 << 47,
    frame_pointer_rule: LazyLock::new(patterns::frame_pointer_rule),
    signal_frame_rule: LazyLock::new(patterns::signal_frame_rule),
    go: GoFrames {
        fixed: patterns::fixed_frame,
        injected: patterns::fixed_frame,
        morestack: || patterns::fixed_frame(0),
        switched: |_, _, rule| vec![(None, rule.clone())],
    },
    instructions: &X86,
    paths: &X86,
};

/// A sampled thread with these registers.
pub fn thread<'a>(sample: &'a Sample, r: &PtRegs) -> Thread<'a> {
    let values =
        [r.ax, r.dx, r.cx, r.bx, r.si, r.di, r.bp, r.sp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.pc];
    let mode = match (r.is_32_bit(), r.is_new_thread()) {
        (true, _) => Mode::Unsupported,
        (false, true) => Mode::New,
        (false, false) => Mode::Running,
    };
    Thread { arch: &ARCH, sample, registers: Registers::new(&values, PC, SP), mode }
}

impl Instructions for X86 {
    fn call_before(&self, text: &dyn Text, address: u64) -> Call {
        patterns::call_before(text, address)
    }

    fn role(&self, text: &dyn Text, pc: u64, position: Position) -> Role {
        patterns::role_by_bytes(text, pc, position)
    }

    fn is_ordinary_throughout(&self, text: &dyn Text, addresses: Range<u64>) -> bool {
        patterns::is_ordinary_throughout(text, addresses)
    }

    fn stack_steps(&self, code: &[u8]) -> Box<[StackStep]> {
        steps::stack_steps(code)
    }

    fn is_table_exact(&self, _: &dyn Text, _: &Fde) -> bool {
        true
    }

    fn repair_table_rule(&self, text: &dyn Text, _: &Fde, pc: u64, position: Position, rule: Rule) -> Rule {
        if position == Position::Interrupted { tables::repair_table_rule(self, text, pc, rule) } else { rule }
    }
}
