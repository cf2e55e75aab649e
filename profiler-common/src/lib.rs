//! The records and map values that the eBPF programs and the daemon both read.
//!
//! This is an internal interface of profilerd: both sides are always built together, and it may change in any release.
#![no_std]

pub mod aarch64;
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
#[cfg(any(target_arch = "aarch64", bpf_target_arch = "aarch64"))]
pub use aarch64 as arch;
/// The architecture that is sampled. Each has a module with the same names in it.
#[cfg(not(any(target_arch = "aarch64", bpf_target_arch = "aarch64")))]
pub use x86_64 as arch;

// Every other crate of the daemon waits for this one, so no further error follows.
#[cfg(not(any(target_arch = "x86_64", all(target_arch = "aarch64", target_endian = "little"), target_arch = "bpf")))]
compile_error!("profilerd runs only on x86-64 and on little-endian arm64");

pub use comm::{CommPattern, MAX_COMM_PATTERNS};
pub use hint::{LearnedStack, Skip, SnapshotHint};
pub use record::{CHUNK, Fault, FaultLog, MAX_FRAMES, MAX_SNAPSHOT, Part, SampleHead, Task, flag, part, slot};
pub use settings::{
    CgroupKey, Control, Counters, KernelOffsets, MemoryOffsets, Settings, UprobeOffsets, WaitOffsets, cgroup_role,
};
pub use switches::{StackSwitch, StackSwitches, switch_base};
