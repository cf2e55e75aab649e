//! The runtimes in one file.

use std::sync::Arc;

use profiler_binary::headers::Headers;
use profiler_binary::{Exports, ReadAt};
use profiler_model::{ElfAddress, FrameKind, Location};
use profiler_unwind::{Arch, Position, RuntimeFrame, RuntimeRules};

use crate::plugin::{BinaryState, ElfFile, InterpreterBuild};
use crate::registry::RUNTIMES;

/// Whether a library of this name should be opened before its process is first sampled.
pub fn is_runtime_library(name: &[u8]) -> bool {
    RUNTIMES.iter().any(|runtime| runtime.is_library(name))
}

/// What was detected in one file's content. For most files that is nothing.
#[derive(Default)]
pub struct BinaryRuntimes {
    states: Box<[(usize, Box<dyn BinaryState>)]>,
    /// See [`Exports::debug_entry`].
    pub(crate) debug_entry: Option<ElfAddress>,
}

impl BinaryRuntimes {
    /// Asks every runtime. It reads the file, so it runs on a loader thread.
    pub fn detect(content: &dyn ReadAt, headers: &Headers) -> Self {
        if !headers.is_64 {
            return Self::default();
        }
        let file = ElfFile { content, headers, exports: Exports::of(content, headers) };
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

    fn enters_push_only_code(&self) -> bool {
        self.interpreter().and_then(|build| build.evaluation_loop.as_ref()).is_some_and(|it| it.has_push_only_jit)
    }

    fn is_root(&self, function: ElfAddress) -> bool {
        self.states().any(|(_, state)| state.is_root(function))
    }

    fn unwinds_code_without_table(&self) -> bool {
        self.states().any(|(_, state)| state.unwinds_code_without_table())
    }
}
