//! A dump of all the threads of one process.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::location::HiddenFrames;
use super::outcome::Outcome;
use super::process::ProcessInfo;
use super::slice::Stack;
use super::thread_state::ThreadState;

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
