//! What an interpreter's plug-in provides: an [`InterpreterBuild`] for each file that has it, and one [`Language`].

use std::ops::Range;
use std::sync::Arc;

use profiler_common::interpreter::Attachment;
use profiler_model::{ElfAddress, FrameKind, Location};

use super::BinaryState;

/// An interpreter in a file. Its addresses are the file's own.
pub struct InterpreterBuild {
    /// One of [`profiler_common::interpreter::runtime`].
    pub runtime: u32,
    /// What the walker needs. It is `None` for an unknown version.
    pub attachment: Option<Attachment>,
    /// `None` if the file does not tell.
    pub evaluation_loop: Option<EvaluationLoop>,
    /// What the names of files start with that hold nothing but the interpreter.
    pub file_names: &'static [&'static str],
    /// In a program that has it linked in, whether a function of this name and source is the interpreter's.
    pub has_function: fn(&str, Option<&str>) -> bool,
}

/// The function that runs interpreted code. A function is a list of parts, since a compiler may split it.
#[derive(Default)]
pub struct EvaluationLoop {
    /// The function that native code calls, once for each run of interpreted frames.
    pub entry: Vec<Range<u64>>,
    /// The one that it calls to dispatch instructions, if that is another.
    pub dispatch: Vec<Range<u64>>,
    /// Where a loop may call itself again only to catch exceptions: the other functions that call `setjmp` and then it.
    pub catching_callers: Option<Vec<Range<u64>>>,
    pub jit: Jit,
}

/// How a loop runs its JIT's code, where the unwinder can't tell by itself.
#[derive(Default)]
pub enum Jit {
    #[default]
    None,
    /// It calls that code, which only pushes registers.
    Called,
    /// It jumps to that code, which then runs in its frame.
    InLoop {
        /// The functions that call the loop.
        callers: Vec<Range<u64>>,
        /// A return address in the loop, where its frame is whole.
        within: ElfAddress,
    },
}

impl BinaryState for InterpreterBuild {
    fn interpreter(&self) -> Option<&InterpreterBuild> {
        Some(self)
    }

    fn owns(&self, location: &Location) -> bool {
        let file_name = location.module.as_ref().map_or("", |module| module.file_name());
        self.file_names.iter().any(|start| file_name.starts_with(start))
            || location.lines.first().is_some_and(|line| (self.has_function)(&line.function, line.file.as_deref()))
    }
}

/// What a walker has sent of some code: see [`profiler_common::definition`]. The bytes are a target's, and may be anything.
#[derive(Default)]
pub struct Definition {
    pub name: Option<Arc<str>>,
    pub scope: Option<Arc<str>>,
    pub file: Option<Arc<str>>,
    pub first_line: i32,
    pub detail: i32,
    pub scope_format: u16,
    pub lines_format: u16,
    pub lines: Vec<u8>,
    pub line_index: Vec<u8>,
}

/// A line, or 0, with some or all of the positions that are on it.
pub type Place = (Range<i32>, u32);

/// Names one language's code. It runs on the sampling thread, so it does no I/O.
pub trait Language: Sync {
    /// One of [`profiler_common::interpreter::runtime`].
    fn runtime(&self) -> u32;
    /// The kind of its frames.
    fn kind(&self) -> FrameKind;
    /// The name of the code's frames, unless too little of it has arrived.
    fn name(&self, code: &Definition) -> Option<Arc<str>>;

    /// A name or a path. It ends at a zero byte.
    fn text(&self, bytes: &[u8], _role: u16, _format: u16) -> String {
        String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into()
    }

    /// Whether the language's own backtrace shows no frame at `position`.
    fn is_hidden(&self, _code: &Definition, _position: i32) -> bool {
        false
    }

    /// Where `position` is. By default it is a line itself.
    fn place(&self, _code: &Definition, position: i32) -> Place {
        (position..position.saturating_add(1), position.try_into().unwrap_or(0))
    }
}
