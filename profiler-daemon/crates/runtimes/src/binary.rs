//! The runtimes in one file.

use std::sync::Arc;

use profiler_binary::ReadAt;
use profiler_binary::headers::Headers;
use profiler_model::{ElfAddress, FrameKind, Location};
use profiler_unwind::{Arch, JitEntry, Position, RuntimeFrame, RuntimeRules};

use crate::elf_file::distance;
use crate::plugin::{BinaryState, ElfFile, InterpreterBuild, Jit};
use crate::registry::RUNTIMES;

/// Whether a library of this name should be opened before its process is first sampled.
pub fn is_runtime_library(name: &[u8]) -> bool {
    RUNTIMES.iter().any(|runtime| runtime.is_library(name))
}

/// What was detected in one file's content. For most files that is nothing.
#[derive(Default)]
pub struct BinaryRuntimes {
    states: Box<[(usize, Box<dyn BinaryState>)]>,
    /// See [`profiler_binary::Exports::debug_entry`].
    pub(crate) debug_entry: Option<ElfAddress>,
}

impl BinaryRuntimes {
    /// Asks every runtime. It reads the file, so it runs on a loader thread.
    pub fn detect(content: &dyn ReadAt, headers: &Headers) -> Self {
        if !headers.is_64 {
            return Self::default();
        }
        let file = ElfFile::new(content, headers);
        let states = RUNTIMES.iter().enumerate().filter_map(|(index, it)| Some((index, it.detect(&file)?))).collect();
        Self { states, debug_entry: file.exports.and_then(|exports| exports.debug_entry) }
    }

    /// Each state, with its runtime's index in [`RUNTIMES`].
    pub(crate) fn states(&self) -> impl Iterator<Item = (usize, &dyn BinaryState)> {
        self.states.iter().map(|(index, state)| (*index, &**state))
    }

    #[inline]
    pub(crate) fn interpreter(&self) -> Option<&InterpreterBuild> {
        self.states().find_map(|(_, state)| state.interpreter())
    }

    /// A native frame in the file, marked as [`FrameKind::Interpreter`] if it is an interpreter's own.
    pub fn classify(&self, location: Arc<Location>) -> Arc<Location> {
        if !self.states().any(|(_, state)| state.owns(&location)) {
            return location;
        }
        Arc::new(Location { kind: FrameKind::Interpreter, ..Arc::unwrap_or_clone(location) })
    }
}

impl RuntimeRules for BinaryRuntimes {
    fn frame(&self, arch: &Arch, file: &dyn ReadAt, address: ElfAddress, position: Position) -> Option<RuntimeFrame> {
        self.states().find_map(|(_, state)| state.frame(arch, file, address, position))
    }

    fn jit_entry(&self, address: ElfAddress) -> Option<JitEntry> {
        match &self.interpreter()?.evaluation_loop.as_ref()?.jit {
            Jit::None => None,
            Jit::Called => Some(JitEntry::PushOnly),
            Jit::InLoop { callers, within } => distance(address, *within)
                .filter(|_| callers.iter().any(|code| code.contains(&address.0)))
                .map(JitEntry::InCallee),
        }
    }

    fn is_root(&self, function: ElfAddress) -> bool {
        self.states().any(|(_, state)| state.is_root(function))
    }

    fn unwinds_code_without_table(&self) -> bool {
        self.states().any(|(_, state)| state.unwinds_code_without_table())
    }
}
