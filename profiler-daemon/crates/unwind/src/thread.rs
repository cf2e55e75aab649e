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
