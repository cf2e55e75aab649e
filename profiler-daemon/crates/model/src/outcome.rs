//! The verdict on a stack: whether it reached its root, and why not.

/// How far a stack can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Outcome {
    /// A known root was reached.
    Complete,
    /// A known root was reached by way of a search of the stack, or across a `[gap]`.
    Inferred,
    /// The outer frames are missing, or an interpreter's. The stack's first frame is a marker that gives the [`Truncation`].
    Truncated,
}

impl Outcome {
    /// Every outcome.
    pub const ALL: [Self; 3] = [Self::Complete, Self::Inferred, Self::Truncated];

    /// The name in metrics and answers.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Complete => "complete",
            Self::Inferred => "inferred",
            Self::Truncated => "truncated",
        }
    }
}

/// Why a stack stops short of its root, or lacks its interpreter's frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Truncation {
    /// The ring was filling, so less of the stack was copied.
    Budget,
    /// The callers lie outside the bytes that were copied.
    Snapshot,
    /// A page of the stack was not in memory.
    AbsentPage,
    /// The code has no usable table, and neither its instructions nor the stack show a caller.
    NoUnwindInfo,
    /// The address lies in no executable mapping that is known.
    UnknownCode,
    /// The file that holds the code is gone, changed, corrupt or not ours to read.
    UnreadableFile,
    /// The file or the process did not answer in time.
    Timeout,
    /// The thread runs 32-bit code.
    Unsupported,
    /// The thread has more interpreted frames than a sample takes.
    InterpreterDepth,
    /// The thread is in an interpreter of which the kernel had not been told yet.
    InterpreterUndetected,
    /// It is in a version of one that we can't read.
    InterpreterVersion,
    /// Its interpreter's own record of its frames is absent, half built, or lacks some.
    InterpreterState,
    /// A JIT's frame is half built, or its code was gone by the time that it was read.
    JitState,
}

impl Truncation {
    /// Every reason.
    pub const ALL: [Self; 13] = [
        Self::Budget,
        Self::Snapshot,
        Self::AbsentPage,
        Self::NoUnwindInfo,
        Self::UnknownCode,
        Self::UnreadableFile,
        Self::Timeout,
        Self::Unsupported,
        Self::InterpreterDepth,
        Self::InterpreterUndetected,
        Self::InterpreterVersion,
        Self::InterpreterState,
        Self::JitState,
    ];

    /// The reason that [`Self::as_str`] gives this name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|reason| reason.as_str() == name)
    }

    /// Whether another snapshot of the same stack may do better, since the daemon has learned from this one.
    pub fn may_pass(self) -> bool {
        matches!(self, Self::Budget | Self::Snapshot | Self::UnknownCode | Self::Timeout | Self::InterpreterUndetected)
    }

    /// The name in metrics and in the `[truncated: reason]` frame.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Budget => "budget",
            Self::Snapshot => "snapshot",
            Self::AbsentPage => "absent-page",
            Self::NoUnwindInfo => "no-unwind-info",
            Self::UnknownCode => "unknown-code",
            Self::UnreadableFile => "unreadable-file",
            Self::Timeout => "timeout",
            Self::Unsupported => "32-bit",
            Self::InterpreterDepth => "interpreter-depth",
            Self::InterpreterUndetected => "interpreter-undetected",
            Self::InterpreterVersion => "interpreter-version",
            Self::InterpreterState => "interpreter-state",
            Self::JitState => "jit-state",
        }
    }
}
