//! Whether a thread runs, and if not, how it waits.

/// What the scheduler says of a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ThreadState {
    /// It is on a CPU.
    Running,
    /// It waits for one.
    Runnable,
    /// It waits, mostly for a disk or a lock of the kernel's, and no signal would wake it.
    Uninterruptible,
    /// It waits for an event, or is stopped.
    Sleeping,
}

impl ThreadState {
    /// Those of a thread that is off the CPU.
    pub const WAITING: [Self; 3] = [Self::Runnable, Self::Uninterruptible, Self::Sleeping];

    /// The state that has this number in [`profiler_common::wait::state`].
    pub fn from_number(number: u16) -> Self {
        use profiler_common::wait::state;
        match number {
            state::RUNNING => Self::Running,
            state::RUNNABLE => Self::Runnable,
            state::UNINTERRUPTIBLE => Self::Uninterruptible,
            _ => Self::Sleeping,
        }
    }

    /// The name in metrics and answers.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Runnable => "runnable",
            Self::Uninterruptible => "uninterruptible",
            Self::Sleeping => "sleeping",
        }
    }

    /// Whether a frame of this name is the one in which an off-CPU stack ends.
    pub fn is_marker(name: &str) -> bool {
        let bare = name.strip_prefix('[').and_then(|name| name.strip_suffix(']'));
        bare.is_some_and(|bare| Self::WAITING.iter().any(|state| state.as_str() == bare))
    }
}
