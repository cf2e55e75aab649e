//! What is unwound.

use profiler_model::Sample;

use crate::arch::Arch;
use crate::registers::Registers;

/// What a thread's registers say of its stack as a whole.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Nothing special.
    Running,
    /// It has run no instruction yet, so its first frame is its root.
    New,
    /// It runs 32-bit code.
    Unsupported,
}

/// A thread at one instant.
pub struct Thread<'a> {
    /// Its architecture.
    pub arch: &'static Arch,
    /// Its stacks. The walk takes no register from there, since those are in the form of the host that sampled.
    pub sample: &'a Sample,
    /// Its registers.
    pub registers: Registers,
    pub(crate) mode: Mode,
}

impl Thread<'_> {
    /// Where the callee of a frame has saved that frame's address, by the nearest word below it that has that value.
    pub(crate) fn return_slot(&self, frame: &Registers) -> Option<u64> {
        let mut slots = (0..=self.arch.return_slot_slack).step_by(8).map(|below| frame.sp().wrapping_sub(8 + below));
        slots.find(|&slot| self.sample.stack.word(slot).is_some_and(|word| frame.address(word) == frame.pc()))
    }
}
