//! What the programs say of a kill by the OOM killer.
//!
//! It takes up to three samples in the crashes' ring, in any order. Each has `SIGKILL` as its fault's signal, a
//! [`role`] as its code, and the victim's PID as its address.

use bytemuck::{Pod, Zeroable};

/// The signal of all three.
pub const SIGKILL: u32 = 9;

/// A memory cgroup that lies deeper loses its outer ancestors.
pub const MAX_CGROUPS: usize = 16;

/// Which of the three a sample is.
pub mod role {
    /// The victim as the kernel chose it, with a [`Kill`](super::Kill) and no stack. Only this proves the kill.
    pub const KILL: i32 = 1;
    /// The victim's thread, as it takes the signal.
    pub const VICTIM: i32 = 2;
    /// The thread whose allocation has set the killer off.
    pub const ALLOCATOR: i32 = 3;
}

/// A memory cgroup. Sizes are in pages.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct MemoryCgroup {
    /// What it uses, and its limit.
    pub memory: [u64; 2],
    /// Under cgroup v1 the same for memory and swap together, and otherwise 0.
    pub with_swap: [u64; 2],
    /// Its directory's name, up to a 0.
    pub name: [u8; 256],
}

/// The victim's memory at the instant of the kill.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Kill {
    /// Its resident pages that no file backs. The kernel's count is off by some pages for each CPU, and may be negative.
    pub anonymous: i64,
    /// Those of files.
    pub file: i64,
    /// Those of shared memory.
    pub shared: i64,
    /// 1 if the allocator is selected, so that its sample follows.
    pub has_allocator: u32,
    /// How many of `cgroups` are in use.
    pub depth: u32,
    /// Its memory cgroup and that one's ancestors, without the root.
    pub cgroups: [MemoryCgroup; MAX_CGROUPS],
}
