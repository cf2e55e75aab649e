//! The places in a process's code at which one stack ends, and how to get from there to the next.
//!
//! A thread may have thousands of fibers, so their addresses are not worth learning. But they all start in the same few
//! functions, whose return addresses mark their ends. Like a [`SnapshotHint`](crate::SnapshotHint), this only decides what is copied.

use bytemuck::{Pod, Zeroable};

/// The values of [`StackSwitch::base`].
pub mod switch_base {
    /// The frame is a fiber's outermost, and has no caller.
    pub const NONE: u8 = 0;
    /// Its CFA is computed from its stack pointer.
    pub const STACK_POINTER: u8 = 1;
    /// Its CFA is computed from a callee-saved register.
    pub const SAVED_REGISTER: u8 = 2;
}

/// A frame whose caller is on another stack, or that has none.
///
/// The CFA is `base + offsets[0]`, then `*CFA + offsets[1]` if `loads` is 1, and then `*CFA + offsets[2]` if it is 2.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct StackSwitch {
    /// The frame's return address, or the instruction at which it is interrupted. It is 0 in an unused entry.
    pub pc: u64,
    /// Without a base, the first is the size of the frame.
    pub offsets: [i16; 3],
    /// From 0 to 2.
    pub loads: u8,
    /// One of [`switch_base`].
    pub base: u8,
}

impl StackSwitch {
    /// How far above the word with the frame's return address its stack ends, at most.
    #[inline(always)]
    pub fn extent(&self) -> u64 {
        crate::arch::RETURN_SLOT_SLACK + if self.base == switch_base::NONE { self.offsets[0] as u64 } else { 0 }
    }
}

/// All that are known of one process.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct StackSwitches {
    /// The process that they are meant for: see [`Task::start_time`](crate::Task::start_time).
    pub start_time: u64,
    /// See [`Task::exec_id`](crate::Task::exec_id).
    pub exec_id: u64,
    /// The lowest [`StackSwitch::pc`].
    pub lowest: u64,
    /// The highest.
    pub highest: u64,
    /// 1 if a stack of unknown size is taken to end at the first of them. A dead copy of one would cut it short.
    pub ends_stacks: u64,
    /// The newest first.
    pub switches: [StackSwitch; 64],
}

const _: () = assert!(size_of::<StackSwitches>() == 1064);
