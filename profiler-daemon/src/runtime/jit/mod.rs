//! Names for generated code, from the perf maps and jitdump files that runtimes write.

mod bodies;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod hint;
mod jitdump;
mod names;
mod perf_map;

pub use hint::hint;
pub use names::JitNames;
