//! The records and map values that the eBPF programs and the daemon both read.
//!
//! This is an internal interface of profilerd: both sides are always built together, and it may change in any release.
#![no_std]

mod comm;
pub mod definition;
mod hint;
pub mod interpreter;
pub mod oom;
pub mod perl;
pub mod php;
pub mod python;
mod record;
pub mod ruby;
mod settings;
mod switches;
pub mod uprobes;
pub mod wait;
pub mod x86_64;

/// The architecture that is sampled. Each has a module with the same names in it.
pub use x86_64 as arch;

pub use comm::{CommPattern, MAX_COMM_PATTERNS};
pub use hint::{LearnedStack, Skip, SnapshotHint};
pub use record::{CHUNK, Fault, FaultLog, MAX_FRAMES, MAX_SNAPSHOT, Part, SampleHead, Task, flag, part, slot};
pub use settings::{
    CgroupKey, Control, Counters, KernelOffsets, MemoryOffsets, Settings, UprobeOffsets, WaitOffsets, cgroup_role,
};
pub use switches::{StackSwitch, StackSwitches, switch_base};
