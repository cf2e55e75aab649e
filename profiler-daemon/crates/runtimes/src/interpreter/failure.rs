//! Why a sample lacks interpreted frames, or their names.

use profiler_model::Truncation;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Undetected,
    UnknownVersion,
    NotRunning,
    BadFrame,
    Unreadable,
    TooManyThreads,
    FramelessLoop,
    Unnamed,
}

impl Failure {
    /// The names in metrics, in the order of the variants.
    pub const NAMES: [&str; 8] = [
        "undetected",
        "unknown-version",
        "not-running",
        "bad-frame",
        "unreadable",
        "too-many-threads",
        "frameless-loop",
        "unnamed",
    ];

    /// The reason that a stack shows if this failure has cost it frames.
    pub fn truncation(self) -> Truncation {
        match self {
            Self::Undetected => Truncation::InterpreterUndetected,
            Self::UnknownVersion => Truncation::InterpreterVersion,
            _ => Truncation::InterpreterState,
        }
    }
}
