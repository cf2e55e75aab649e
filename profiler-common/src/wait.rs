//! Off-CPU time: what the programs say of a thread that does not run, and how the daemon steers them.

use bytemuck::{Pod, Zeroable};

/// The values of [`Wait::state`].
pub mod state {
    /// It waits for an event, and a signal would wake it. Stopped and frozen threads count too.
    pub const SLEEPING: u16 = 0;
    /// It waits in `TASK_UNINTERRUPTIBLE`, mostly for a disk or a lock of the kernel's.
    pub const UNINTERRUPTIBLE: u16 = 1;
    /// It waits for a CPU.
    pub const RUNNABLE: u16 = 2;
    /// It is on a CPU. Only a thread dump has this, and then with no stack.
    pub const RUNNING: u16 = 3;
}

/// The values of [`Wait::source`].
pub mod source {
    /// The wait is over.
    pub const WAKE: u16 = 0;
    /// A sweep has found it going on. Further pieces of it will come without a stack.
    pub const SWEEP: u16 = 1;
    /// It is for a thread dump, and stands for no time.
    pub const DUMP: u16 = 2;
}

/// A piece of a thread's time off the CPU.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Wait {
    /// When the thread left its CPU. With `tid`, that identifies the wait.
    pub since: u64,
    /// The end of the piece.
    pub until: u64,
    /// The time that the piece stands for: its length, or more if it is one of many short waits.
    pub nanos: u64,
    /// The last part of `nanos`, in which the thread waited only for a CPU.
    pub runnable: u64,
    /// In the daemon's PID namespace.
    pub tid: u32,
    /// One of [`state`], for the rest of `nanos`.
    pub state: u16,
    /// One of [`source`].
    pub source: u16,
}

/// What the programs keep for each thread. Times are on `CLOCK_MONOTONIC`, and delays are values of
/// `sched_info.run_delay`. The hook and a sweep may run at once, so each writes only its own fields.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Waiter {
    /// When it left its CPU, or 0 while it runs.
    pub since: u64,
    /// Its delay by then.
    pub delay: u64,
    /// Its short waits are sampled when they have added up to this much more.
    pub credit: u64,
    /// The time that this sample will stand for, or 0 if none has been drawn.
    pub weight: u64,
    /// A sweep has accounted for its time up to here.
    pub swept_until: u64,
    /// Its delay by then.
    pub swept_delay: u64,
    /// The `since` of the last wait whose stack a sweep has sent.
    pub swept_since: u64,
    /// Its id, as that sweep gave it.
    pub tid: u32,
    /// One of [`state`].
    pub state: u32,
}

/// What the daemon changes as it runs.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct WaitControl {
    /// No time before this is accounted for.
    pub earliest: u64,
    /// Every wait of this length is sampled, and shorter ones about once in this much of their time.
    pub period: u64,
    /// A sweep accounts for the time up to here.
    pub sweep_until: u64,
    /// If not 0, the iterator makes no sweep, but sends the threads of this process.
    pub dump_pid: u32,
    /// 1 if it sends only those that have a [`Retake`].
    pub only_retakes: u32,
}

/// Asks the iterator for a thread's stack, though it has sent one.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Retake {
    /// In the daemon's PID namespace.
    pub tid: u32,
    /// [`source::SWEEP`] or [`source::DUMP`].
    pub source: u32,
}

const _: () = assert!(size_of::<Wait>() == 40 && size_of::<Waiter>() == 64 && size_of::<WaitControl>() == 32);
