//! A named frame of a stack.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::outcome::Truncation;
use super::thread_state::ThreadState;

/// What kind of code a frame ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FrameKind {
    /// Machine code from a file.
    Native,
    /// Machine code of the interpreter that runs this stack's Python, Ruby, PHP or Perl frames. One view leaves these out.
    Interpreter,
    /// The kernel, one of its modules or a BPF program.
    Kernel,
    /// A Python function.
    Python,
    /// A method on the JVM, whichever tier ran it.
    Java,
    /// A function in V8, likewise.
    JavaScript,
    /// A method on .NET, likewise.
    DotNet,
    /// A Ruby method or block.
    Ruby,
    /// A PHP function.
    Php,
    /// A Perl sub.
    Perl,
    /// Machine code that was generated at run time.
    Jit,
    /// No code, but a statement about the stack: `[gap]`, `[truncated: reason]`, or a state such as `[sleeping]`.
    Marker,
}

impl FrameKind {
    /// The language, if its runtime has named the frame as a function of the program's source.
    pub fn language(self) -> Option<&'static str> {
        match self {
            Self::Python => Some("python"),
            Self::Java => Some("java"),
            Self::JavaScript => Some("javascript"),
            Self::DotNet => Some("dotnet"),
            Self::Ruby => Some("ruby"),
            Self::Php => Some("php"),
            Self::Perl => Some("perl"),
            Self::Native | Self::Interpreter | Self::Kernel | Self::Jit | Self::Marker => None,
        }
    }

    /// Whether it is a frame of a language whose interpreter's own frames are [`Self::Interpreter`].
    pub fn is_interpreted(self) -> bool {
        matches!(self, Self::Python | Self::Ruby | Self::Php | Self::Perl)
    }

    /// Whether it is a language's frame, or generated code.
    pub fn is_managed(self) -> bool {
        self == Self::Jit || self.language().is_some()
    }

    /// The kind of a frame of which only the name is known.
    pub fn of_plain_name(name: &str) -> Self {
        let is_marker = name.starts_with("[truncated")
            || matches!(name, "[gap]" | "[rare frames]" | "[damaged]")
            || ThreadState::is_marker(name);
        if is_marker { Self::Marker } else { Self::Native }
    }
}

/// A file of code, or the kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Module {
    /// The path as the process saw it, or a name such as `[vdso]` or `[kernel]`.
    pub path: String,
    /// The build ID in lower-case hexadecimal, or empty.
    pub build_id: String,
}

impl Module {
    /// The last component of the path.
    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

/// A place in one function's source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Line {
    /// Demangled and never empty. Code without a name has one such as `libfoo.so+0x1a2b`.
    pub function: Arc<str>,
    /// The source file, where it is known.
    pub file: Option<Arc<str>>,
    /// The line in `file`, or 0.
    pub line: u32,
    /// The line on which the function starts, or 0. Go's PGO counts call sites from it.
    pub start_line: u32,
    /// The function's full name, where `function` is a shortened one. pprof gets this, since compilers match on it.
    pub symbol: Option<Arc<str>>,
}

impl Line {
    /// A function whose source is unknown.
    pub fn bare(function: impl Into<Arc<str>>) -> Self {
        Self { function: function.into(), file: None, line: 0, start_line: 0, symbol: None }
    }
}

/// One frame on a stack, with the functions that were inlined into it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// What kind of code it is.
    pub kind: FrameKind,
    /// The file that holds the code.
    pub module: Option<Arc<Module>>,
    /// The address within `module`, or 0. It is never a runtime address, which would give away ASLR.
    pub offset: u64,
    /// Never empty. The first is the frame's own function, and each further one is inlined into the one before.
    pub lines: Vec<Line>,
}

impl Hash for Location {
    /// A module and an offset almost always determine the names, so the long names are not hashed.
    fn hash<H: Hasher>(&self, state: &mut H) {
        match &self.module {
            Some(module) if self.offset != 0 => (self.offset, module).hash(state),
            _ => self.lines.hash(state),
        }
    }
}

impl Location {
    /// A frame that has nothing but a name.
    pub fn named(kind: FrameKind, name: impl Into<Arc<str>>) -> Self {
        Self { kind, module: None, offset: 0, lines: vec![Line::bare(name)] }
    }

    /// The frame at the root of a stack that is cut.
    pub fn of_truncation(reason: Truncation) -> Self {
        Self::named(FrameKind::Marker, format!("[truncated: {}]", reason.as_str()))
    }

    /// The frame in which an off-CPU stack ends, such as `[sleeping]`.
    pub fn of_state(state: ThreadState) -> Self {
        Self::named(FrameKind::Marker, format!("[{}]", state.as_str()))
    }

    /// Whether it is the last frame of an off-CPU stack.
    pub fn is_state(&self) -> bool {
        self.kind == FrameKind::Marker && ThreadState::is_marker(&self.lines[0].function)
    }

    /// The same functions with no address and no lines, unless it has none already.
    pub(super) fn without_lines(&self) -> Option<Self> {
        let lines = || self.lines.iter().map(|line| Line { line: 0, ..line.clone() }).collect();
        (self.offset != 0 || self.lines.iter().any(|line| line.line != 0)).then(|| Self {
            kind: self.kind,
            module: self.module.clone(),
            offset: 0,
            lines: lines(),
        })
    }
}

/// The frames that a view leaves out. Their time counts as their callers' own.
#[derive(Clone, Copy, Debug)]
pub struct HiddenFrames {
    /// The machine code of the interpreters that run a stack's scripts.
    pub interpreter: bool,
    /// Functions that were inlined.
    pub inlined: bool,
}

impl HiddenFrames {
    /// Every frame is shown.
    pub const NONE: Self = Self { interpreter: false, inlined: false };

    pub(super) fn affects(self, location: &Location) -> bool {
        self.interpreter && location.kind == FrameKind::Interpreter || self.inlined && location.lines.len() > 1
    }

    pub(super) fn apply(self, location: &Arc<Location>) -> Option<Arc<Location>> {
        match location.kind {
            _ if !self.affects(location) => Some(location.clone()),
            FrameKind::Interpreter if self.interpreter => None,
            _ => Some(Arc::new(Location { lines: location.lines[..1].to_vec(), ..Location::clone(location) })),
        }
    }
}
