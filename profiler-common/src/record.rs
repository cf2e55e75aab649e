//! What travels through the rings.
//!
//! A sample is a run of records from one writer, each a [`Part`] and its payload, and ends with a [`SampleHead`]. So it takes
//! only the room that its bytes need, and an absent page is simply a part that is not there.

use bytemuck::{Pod, Zeroable};

use crate::arch::PtRegs;

/// The greatest payload of a part.
pub const CHUNK: usize = 16 * 1024;

/// The most stack that one sample copies.
pub const MAX_SNAPSHOT: u64 = 2 * 1024 * 1024;

/// The kernel's own walks stop here (`kernel.perf_event_max_stack`).
pub const MAX_FRAMES: usize = 127;

/// The values of [`Part::kind`].
pub mod part {
    /// A [`SampleHead`](super::SampleHead), which ends the run.
    pub const SAMPLE: u32 = 0;
    /// Bytes of a stack, from [`Part::address`](super::Part::address).
    pub const STACK: u32 = 1;
    /// Callers in the kernel that got no stack id.
    pub const KERNEL_FRAMES: u32 = 2;
    /// Callers by the frame-pointer walk that got no stack id.
    pub const USER_FRAMES: u32 = 3;
    /// A crashed thread's [`FaultLog`](super::FaultLog).
    pub const FAULTS: u32 = 4;
    /// A [`Task`](super::Task) that has just started a program. It stands alone.
    /// [`Part::address`](super::Part::address) is 1 if the program's files may soon be out of reach.
    pub const EXEC: u32 = 5;
    /// The thread's interpreted stack, or more of it, as [`InterpreterFrame`](crate::interpreter::InterpreterFrame)s.
    pub const INTERPRETER_FRAMES: u32 = 6;
    /// What some interpreted code is called, in its runtime's own format. It holds for later samples too.
    pub const DEFINITION: u32 = 7;
    /// What uprobes have changed in the thread: see [`uprobes::Head`](crate::uprobes::Head).
    pub const UPROBES: u32 = 8;
    /// The [`Wait`](crate::wait::Wait) that the sample is of.
    pub const WAIT: u32 = 9;
    /// A further piece of a wait whose stack a sweep has sent. It stands alone.
    pub const WAIT_GOES_ON: u32 = 10;
    /// An OOM victim's [`Kill`](crate::oom::Kill).
    pub const OOM_KILL: u32 = 11;
}

/// The kinds of sample that one CPU can be taking at once, since they interrupt each other. Each has its own memory.
pub mod slot {
    /// That of the running thread, on the timer.
    pub const SAMPLING: u32 = 0;
    /// That of the running thread, for a crash report.
    pub const CRASHING: u32 = 1;
    /// That of a thread which is about to run. From here on, the thread's memory is not the CPU's.
    pub const WAKING: u32 = 2;
    /// That of a thread which the iterator has found waiting.
    pub const SWEEPING: u32 = 3;
    /// How many there are.
    pub const COUNT: u32 = 4;
}

/// The bits of [`SampleHead::flags`].
pub mod flag {
    /// The thread has user registers and a user stack.
    pub const USER: u32 = 1 << 0;
    /// The snapshot was cut because the ring was filling.
    pub const BUDGET: u32 = 1 << 1;
    /// The snapshot was cut at [`MAX_SNAPSHOT`](super::MAX_SNAPSHOT).
    pub const OVERSIZE: u32 = 1 << 2;
    /// [`SampleHead::stack_top`](super::SampleHead::stack_top) is a guess.
    pub const GUESSED_TOP: u32 = 1 << 3;
    /// It came from a hint.
    pub const LEARNED_TOP: u32 = 1 << 4;
    /// A hint made the snapshot leave out a frame's locals.
    pub const SKIPPED: u32 = 1 << 5;
    /// The thread did not take the fatal signal, but was killed along with the one that did.
    pub const BYSTANDER: u32 = 1 << 6;
    /// The task is a kernel thread.
    pub const KERNEL_THREAD: u32 = 1 << 7;
    /// The thread is about to handle a fault. The sample is unwound, so that its code is read, and is then dropped.
    pub const ADVANCE: u32 = 1 << 8;
}

/// The head of every record.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Part {
    /// One of [`part`].
    pub kind: u32,
    /// Its CPU times [`slot::COUNT`], plus its [`slot`]. Runs from different writers interleave.
    pub writer: u32,
    /// The sample's time on `CLOCK_MONOTONIC`, the same in all its parts.
    pub time: u64,
    /// In a [`part::STACK`], the user address of the payload. Some other kinds put a value of their own here, such as
    /// the runtime's number in a [`part::DEFINITION`].
    pub address: u64,
}

/// Who was running.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Task {
    /// In the daemon's PID namespace.
    pub pid: u32,
    /// In the daemon's PID namespace.
    pub tid: u32,
    /// The process's PID in its own namespace.
    pub inner_pid: u32,
    /// Its effective user.
    pub uid: u32,
    /// When the process was forked, on `CLOCK_MONOTONIC`.
    pub start_time: u64,
    /// Goes up at every exec.
    pub exec_id: u64,
    /// The inode number of the mount namespace, or 0 while the task exits.
    pub mount_namespace: u64,
    /// Equal for tasks that have the same root directory.
    pub root: u64,
    /// The id of its main thread's cgroup in the unified hierarchy.
    pub cgroup: u64,
    /// Equal for tasks whose main threads are in the same cgroup in every hierarchy.
    pub cgroup_set: u64,
    /// Where the main thread's stack starts, below the arguments and the environment.
    pub start_stack: u64,
}

/// A signal that a fault may have caused, and the place that it interrupted.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Fault {
    /// Its number, or 0 in an unused entry.
    pub signal: u32,
    /// `si_code`.
    pub code: i32,
    /// `si_addr`.
    pub address: u64,
    /// The interrupted instruction.
    pub pc: u64,
    /// The interrupted stack pointer.
    pub sp: u64,
    /// On `CLOCK_MONOTONIC`.
    pub time: u64,
}

/// The last signals that a thread's handlers were given.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct FaultLog {
    /// How many there have been.
    pub count: u64,
    /// A circular buffer.
    pub faults: [Fault; 4],
}

/// A thread at one instant.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct SampleHead {
    /// Who it is.
    pub task: Task,
    /// The CPU time that the sample stands for, in nanoseconds.
    pub period: u64,
    /// The thread's name.
    pub thread_name: [u8; 16],
    /// The main thread's name.
    pub process_name: [u8; 16],
    /// Where the kernel was interrupted, or 0.
    pub kernel_pc: u64,
    /// The stack id of `kernel_pc`'s callers. The leaf is left out, or most ids would be used only once.
    /// It is negative when there are no callers, or they were sent as [`part::KERNEL_FRAMES`].
    pub kernel_stack_id: i32,
    /// Likewise, for the kernel's walk of the user's frame pointers.
    pub user_stack_id: i32,
    /// The turn of the two stack maps in which the ids were given.
    pub stack_epoch: u32,
    /// Bits of [`flag`].
    pub flags: u32,
    /// The user's registers, also when the thread was in the kernel.
    pub registers: PtRegs,
    /// The end of the stack that the stack pointer is in.
    pub stack_top: u64,
    /// When Go runs on a system stack: where the goroutine that it works for stopped. Otherwise 0.
    pub parked_pc: u64,
    /// That goroutine's stack pointer.
    pub parked_sp: u64,
    /// Its link register, where there is one.
    pub parked_link: u64,
    /// How much of `code` is valid.
    pub code_length: u64,
    /// The instructions at the program counter. Generated code may be gone by the time that the daemon looks.
    pub code: [u8; 64],
    /// In a crash, the fatal signal.
    pub fault: Fault,
}

const _: () = assert!(size_of::<Part>() == 24 && size_of::<Task>() == 72);
const _: () = assert!(size_of::<SampleHead>() == 280 + size_of::<PtRegs>());
const _: () = assert!(size_of::<Fault>() == 40 && size_of::<FaultLog>() == 168);
