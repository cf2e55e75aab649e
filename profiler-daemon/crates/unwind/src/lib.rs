//! Turns registers and a snapshot into frames, with an exact verdict on whether the root was reached.
//!
//! [`unwind`] does no I/O: it reads code through a [`Target`], and keeps what it learns in an [`UnwindCache`]. Start
//! at `walk/mod.rs`, which goes from frame to frame, and `walk/step.rs`, which finds one caller.
#![cfg_attr(not(test), forbid(unsafe_code))]

pub mod aarch64;
mod arch;
mod cached_code;
mod chain;
mod code;
mod compact;
mod dwarf;
mod expression;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod go;
mod hints;
mod instructions;
mod jit;
mod leaf_rules;
mod learn;
mod memory;
#[cfg(test)]
mod oracle;
mod pc_info;
mod recency;
mod registers;
mod rule;
mod switches;
mod symbolic;
#[cfg(any(test, feature = "fuzzing"))]
mod synthetic;
mod target;
mod thread;
mod trace;
mod unwind_cache;
mod walk;
pub mod x86_64;

/// The architecture of this host's samples.
#[cfg(target_arch = "aarch64")]
pub use aarch64 as native;
pub use arch::Arch;
pub use hints::{Advice, SnapshotHints};
pub use instructions::{Role, StackStep, Text};
pub use jit::{JitExit, JitUnwinder};
pub use pc_info::{JitEntry, Origin};
use profiler_model::Sample;
pub use registers::Registers;
pub use rule::Rule;
pub use target::{CodeFile, FileMapping, Obstacle, RuntimeFrame, RuntimeRules, Source, Target};
pub use thread::Thread;
pub use trace::{Frame, NameId, Position, Trace};
pub use unwind_cache::UnwindCache;
pub use walk::Pending;
/// The architecture of this host's samples.
#[cfg(target_arch = "x86_64")]
pub use x86_64 as native;

/// Unwinds a sample into `trace`. It ends, without a panic, whatever the bytes are.
pub fn unwind(sample: &Sample, cache: &UnwindCache, target: impl Target, trace: &mut Trace) -> Result<(), Pending> {
    unwind_thread(&native::thread(sample, &sample.head.registers), cache, target, trace)
}

fn unwind_thread(
    thread: &Thread<'_>,
    cache: &UnwindCache,
    target: impl Target,
    trace: &mut Trace,
) -> Result<(), Pending> {
    walk::walk(thread, &mut cached_code::CachedCode { cache, thread, target }, trace)
}
