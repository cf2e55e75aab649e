//! All that the unwinder knows of x86-64: its registers, its idioms, and what its instructions do to the stack.

mod explorer;
mod lead_in;
mod machine;
mod paths;
mod patterns;

use gimli::{Register, X86_64};
pub use paths::{exits, exits_or_entries, mend_table_rule, reach};
pub use patterns::{
    call_before, fixed_frame, frame_pointer_rule, is_new_thread, is_ordinary_throughout, role_by_bytes,
    signal_frame_rule,
};
use profiler_common::x86_64::PtRegs;

/// The stack pointer.
pub const SP: Register = X86_64::RSP;
/// The frame pointer.
pub const FP: Register = X86_64::RBP;
/// The program counter, which a rule sets to the return address.
pub const PC: Register = X86_64::RA;
/// The registers that a function must give back as it got them.
pub const CALLEE_SAVED: [Register; 6] = [X86_64::RBX, FP, X86_64::R12, X86_64::R13, X86_64::R14, X86_64::R15];

/// Compilers keep the stack pointer a multiple of this at a call, unless they know that the callee doesn't care.
pub const CALL_ALIGNMENT: u64 = 16;

/// The general registers by their DWARF numbers. Any of them may be lost.
#[derive(Clone, Copy, Default)]
pub struct Registers {
    values: [u64; 17],
    known: u32,
}

impl From<&PtRegs> for Registers {
    fn from(r: &PtRegs) -> Self {
        let values = [
            r.ax, r.dx, r.cx, r.bx, r.si, r.di, r.bp, r.sp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.ip,
        ];
        Self { values, known: (1 << values.len()) - 1 }
    }
}

impl Registers {
    /// Registers of which only these two are known.
    pub fn at(pc: u64, sp: u64) -> Self {
        let mut registers = Self::default();
        registers.set(PC, Some(pc));
        registers.set(SP, Some(sp));
        registers
    }

    #[inline]
    pub fn get(&self, register: Register) -> Option<u64> {
        self.values.get(usize::from(register.0)).copied().filter(|_| self.known >> register.0 & 1 != 0)
    }

    #[inline]
    pub fn set(&mut self, register: Register, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(register.0)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << register.0) | u32::from(value.is_some()) << register.0;
        }
    }

    pub fn pc(&self) -> u64 {
        self.values[usize::from(PC.0)]
    }

    pub fn sp(&self) -> u64 {
        self.values[usize::from(SP.0)]
    }
}
