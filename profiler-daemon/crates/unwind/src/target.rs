//! How the unwinder reaches a process. It does no I/O of its own, so all that can block is behind these traits.

use std::ops::Range;

use profiler_binary::{Binary, FrameTable, ReadAt};
use profiler_model::ElfAddress;

use crate::arch::Arch;
use crate::instructions::{Role, Text};
use crate::jit::JitUnwinder;
use crate::pc_info::{JitEntry, Origin};
use crate::rule::Rule;
use crate::trace::Position;

/// Why there is no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// It would take I/O.
    Pending,
    /// The address is in no executable mapping.
    Unmapped,
}

/// A mapping of an ELF file that has been identified.
#[derive(Clone, Default)]
pub struct FileMapping {
    /// Its runtime addresses.
    pub addresses: Range<u64>,
    /// Its [`Binary::id`].
    pub binary: u64,
    /// The load bias: a runtime address less the file's own.
    pub bias: u64,
}

/// Where the bytes at an address are to be had.
pub enum Source {
    /// In a file.
    File(FileMapping),
    /// Only in the process's memory, for this reason.
    Memory(Origin),
}

/// A process at the time of one sample.
///
/// Where an answer takes I/O, a target may read it, fail with [`Obstacle::Pending`] so that the walk is repeated on a
/// thread that may block, or give `None` so that the walk goes on without.
pub trait Target {
    /// What holds `address`.
    fn source(&mut self, address: u64) -> Result<Source, Obstacle>;
    /// The file that holds `address`, if that is known without I/O.
    fn known_file(&self, address: u64) -> Option<FileMapping>;
    /// Runs `read` on the file that holds `address`. It gives `None` if any read has failed.
    fn read_file<T>(&mut self, address: u64, read: impl FnOnce(&CodeFile<'_>) -> T) -> Result<Option<T>, Obstacle>;
    /// The process's memory, by runtime addresses. Once the process has gone, no byte can be read of it.
    fn memory(&self) -> Result<Option<&dyn Text>, Obstacle>;
    /// Fails if what takes I/O is to be left to a thread that may block.
    fn check_may_block(&self) -> Result<(), Obstacle> {
        Ok(())
    }
    /// The runtime that owns the generated code at `address`. Only a target that may do I/O has one.
    fn jit(&self, _address: u64) -> Option<&dyn JitUnwinder> {
        None
    }
}

/// An open ELF file.
pub struct CodeFile<'a> {
    /// Its headers and tables.
    pub binary: &'a Binary,
    /// Its content.
    pub bytes: &'a dyn ReadAt,
    /// What language runtimes know of it.
    pub runtime: &'a dyn RuntimeRules,
    /// Reads the `.debug_frame` of its separate debug file, if it has one.
    pub separate_debug_frame: &'a dyn Fn() -> Option<FrameTable>,
}

impl Text for CodeFile<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.binary.read_loaded(self.bytes, ElfAddress(address), buffer)
    }
}

/// A frame as a runtime's own table has it.
pub struct RuntimeFrame {
    /// The start of its function.
    pub function: ElfAddress,
    /// What is special about it.
    pub role: Role,
    /// How to find its caller. An ordinary frame that has none is unwound by its instructions.
    pub rule: Option<Rule>,
}

/// What a language runtime knows of a file's code. It counts for more than DWARF.
pub trait RuntimeRules {
    /// The frame at `address`, which for a return address lies within the call.
    fn frame(&self, _: &Arch, _file: &dyn ReadAt, _address: ElfAddress, _: Position) -> Option<RuntimeFrame> {
        None
    }

    /// Whether the code that has no table is a runtime's builtins, which its [`JitUnwinder`] takes.
    fn unwinds_code_without_table(&self) -> bool {
        false
    }

    /// If the indirect call at `address` may lead into an interpreter's generated code, what that code's frames are like.
    fn jit_entry(&self, _address: ElfAddress) -> Option<JitEntry> {
        None
    }

    /// Whether the frames of the function that starts here are roots, though its FDE gives them a caller.
    fn is_root(&self, _function: ElfAddress) -> bool {
        false
    }
}
