//! What language runtimes add to a native stack: unwind rules, names for generated code, and interpreted frames.
//!
//! A runtime is a plug-in with a module of its own, listed in `registry.rs`. It takes part in up to three steps:
//!
//! | Step | Trait | The daemon holds it in | Runs |
//! | --- | --- | --- | --- |
//! | Detect it in a file | `Runtime` | | Once for each file's content, on a loader thread |
//! | State per binary | `BinaryState` | [`BinaryRuntimes`] | On any thread. It never changes |
//! | State per process | `ProcessState` | [`ProcessRuntimes`] | Reads the process on a loader thread, and answers from memory on the sampling thread |
//!
//! An interpreter keeps its frames in the heap, so an eBPF program copies them at the sample's instant. [`Interpreters`]
//! tells that program where to look, and names what it sends.
//!
//! The crate reaches a process only through [`Mappings`] and [`ProcessReader`], so recorded samples replay through it.

mod binary;
mod dotnet;
mod elf_file;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod go;
mod greenlet;
mod hint;
mod hotspot;
mod interpreter;
mod jit;
mod mappings;
mod perf;
mod perl;
mod php;
mod plugin;
mod process;
mod python;
mod registry;
mod ruby;
mod v8;

pub use binary::{BinaryRuntimes, is_runtime_library};
pub use hint::jit_hint;
pub use interpreter::{InterpretedStack, Interpreters, MixedFrame};
pub use mappings::{MappedBinary, Mappings, Region};
pub use plugin::{OpenFile, ProcessReader};
pub use process::{ProcessRuntimes, unnamed_jit_frame};
