//! The three steps of a runtime. Every method has a default, so a runtime implements only what it adds.

mod interpreter;
mod reader;

use std::sync::Arc;

use profiler_binary::ReadAt;
use profiler_model::{ElfAddress, Location};
use profiler_unwind::{Arch, JitUnwinder, Position, RuntimeFrame};

pub use self::interpreter::{Definition, EvaluationLoop, InterpreterBuild, Jit, Language, Place};
pub use self::reader::{OpenFile, ProcessReader};
pub use crate::elf_file::ElfFile;

/// Step 1: finds a runtime.
pub trait Runtime: Sync {
    /// The runtime's state for this file, if the file has it. Every file is asked, so a miss must take few reads.
    fn detect(&self, _file: &ElfFile<'_>) -> Option<Box<dyn BinaryState>> {
        None
    }

    /// Whether a library of this name should be opened before its process is first sampled.
    fn is_library(&self, _name: &[u8]) -> bool {
        false
    }

    /// The state for any process with generated code. It serves a convention that no file shows, such as perf maps.
    fn attach_to_any(&self) -> Option<Box<dyn ProcessState>> {
        None
    }

    /// For an interpreter, what names the code that its walker sends.
    fn language(&self) -> Option<&'static dyn Language> {
        None
    }
}

/// Step 2: what is known of a runtime from one file. All processes that map the file share it.
pub trait BinaryState: Send + Sync {
    /// See [`profiler_unwind::RuntimeRules::frame`]. It runs on a loader thread, and its answer is cached.
    fn frame(&self, _: &Arch, _file: &dyn ReadAt, _address: ElfAddress, _: Position) -> Option<RuntimeFrame> {
        None
    }

    /// See [`profiler_unwind::RuntimeRules::is_root`].
    fn is_root(&self, _function: ElfAddress) -> bool {
        false
    }

    /// See [`profiler_unwind::RuntimeRules::unwinds_code_without_table`].
    fn unwinds_code_without_table(&self) -> bool {
        false
    }

    /// The interpreter in the file.
    fn interpreter(&self) -> Option<&InterpreterBuild> {
        None
    }

    /// Whether a native frame in the file is the interpreter's own, and not of a program that embeds it.
    fn owns(&self, _location: &Location) -> bool {
        false
    }

    /// The state for a process that maps the file with this load bias, and has generated code.
    fn attach(&self, _bias: u64) -> Option<Box<dyn ProcessState>> {
        None
    }
}

/// Step 3: what is known of a runtime in one process.
///
/// A process has one loader at a time. The sampling thread calls [`Self::name`] meanwhile, so no lock that it takes may be
/// held during I/O.
pub trait ProcessState: Send + Sync {
    /// What unwinds and names the runtime's frames, in samples that were all taken before this call. It reads the
    /// process, so it runs on a loader thread.
    fn unwinder<'a>(&'a self, _process: &'a dyn ProcessReader) -> Option<Box<dyn JitUnwinder + 'a>> {
        None
    }

    /// Reads what is new in the process. It runs on a loader thread, after each sample with generated code.
    fn load(&self, _process: &dyn ProcessReader) {}

    /// The generated function that was at `address` at `time`.
    fn name(&self, _address: u64, _time: u64) -> Option<Arc<Location>> {
        None
    }

    /// Whether it has named any code.
    fn has_names(&self) -> bool {
        false
    }

    /// Whether it implements [`Self::contradicts`], which spares other processes the search for addresses to check.
    fn checks_names(&self) -> bool {
        false
    }

    /// Whether the process's memory shows that `address` now holds other code than the function `name`. It runs on a
    /// loader thread, for each name that a sample is about to get.
    fn contradicts(&self, _process: &dyn ProcessReader, _address: u64, _name: &str) -> bool {
        false
    }

    /// Drops the name at `address`, which has been contradicted.
    fn forget(&self, _address: u64) {}
}
