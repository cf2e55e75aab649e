//! What threads are doing: their states, and a dump of all the threads of one process.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::location::{FrameKind, HiddenFrames, Location};
use super::outcome::Outcome;
use super::process::ProcessInfo;
use super::slice::Stack;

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

    /// The frame in which an off-CPU stack ends, such as `[sleeping]`.
    pub fn marker(self) -> Location {
        Location::named(FrameKind::Marker, format!("[{}]", self.as_str()))
    }

    /// Whether a frame of this name is such a marker.
    pub fn is_marker(name: &str) -> bool {
        let bare = name.strip_prefix('[').and_then(|name| name.strip_suffix(']'));
        bare.is_some_and(|bare| Self::WAITING.iter().any(|state| state.as_str() == bare))
    }
}

/// One thread of a dump.
#[derive(Clone, Debug)]
pub struct DumpedThread {
    /// In the daemon's PID namespace.
    pub tid: u32,
    /// Its name.
    pub name: Arc<str>,
    /// Its state when the stack was taken.
    pub state: ThreadState,
    /// The verdict on the stack.
    pub outcome: Outcome,
    /// Threads with equal stacks mostly share one.
    pub stack: Stack,
}

/// Every thread of a process. Each stack is of one instant, and the instants are close together.
#[derive(Clone, Debug)]
pub struct ThreadDump {
    /// When it was begun.
    pub time: Timestamp,
    /// Whose threads they are.
    pub process: Arc<ProcessInfo>,
    /// In the order of their ids.
    pub threads: Vec<DumpedThread>,
}

impl ThreadDump {
    /// The same threads, without some of their frames.
    pub fn without(mut self, hidden: HiddenFrames) -> Self {
        let mut shown = HashMap::<Stack, Stack>::default();
        for thread in &mut self.threads {
            let view = |stack: &Stack| stack.iter().filter_map(|location| hidden.apply(location)).collect();
            thread.stack = shown.entry(thread.stack.clone()).or_insert_with_key(view).clone();
        }
        self
    }
}

/// What an answer says if it leaves out threads that never ran.
pub fn idle_notice(count: u64) -> Option<String> {
    let subject = if count == 1 { "1 idle thread is".into() } else { format!("{count} idle threads are") };
    (count > 0).then(|| format!("{subject} hidden, which never ran in this range."))
}
