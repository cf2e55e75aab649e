//! What another tool's uprobes have changed in a thread's registers and stack.

use bytemuck::{Pod, Zeroable};

/// The kernel nests no more uretprobes than this (`MAX_URETPROBE_DEPTH`).
pub const MAX_RETURNS: usize = 64;

/// A return address that a uretprobe has replaced with that of its trampoline.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Return {
    /// The stack pointer at the function's entry. On x86-64 that is where the return address is.
    pub stack: u64,
    /// What was there.
    pub address: u64,
}

/// The start of a [`part::UPROBES`](crate::part::UPROBES). The thread's [`Return`]s follow, innermost first.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Head {
    /// Where uretprobes return to: the start of the `[uprobes]` mapping.
    pub trampoline: u64,
    /// Where the thread executes a copy of a probed instruction (its XOL slot), or 0.
    pub slot: u64,
    /// Where that instruction belongs.
    pub probed: u64,
    /// 1 if the program counter is past a breakpoint.
    pub follows_breakpoint: u64,
}
