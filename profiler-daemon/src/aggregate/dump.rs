//! The threads of one process, as their samples arrive for a thread dump.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use profiler_common::wait::source;
use profiler_model::{DumpedThread, Location, Outcome, ProcessInfo, Stack, ThreadDump, ThreadState, Truncation};

use super::batch::Batch;
use super::resolve::{Resolver, Unwound};
use crate::process::task_name;

/// A thread's stack is taken at most this often.
const MAX_TAKES: u32 = 4;

#[derive(Default)]
struct Thread {
    name: [u8; 16],
    /// Its state, and its stack's position in [`Batch::counts`]. A running thread may have none so far.
    stack: Option<(ThreadState, u32)>,
    takes: u32,
    /// Whether no further sample would be better.
    is_final: bool,
    /// Whether the current pass has yet to send it.
    is_awaited: bool,
}

/// A dump whose frames have no names yet.
pub struct UnnamedDump {
    /// The process that is dumped.
    pub pid: u32,
    /// The stacks.
    pub batch: Batch,
    /// Its description, once a thread has come.
    pub process: Option<Arc<ProcessInfo>>,
    time: Timestamp,
    threads: BTreeMap<u32, Thread>,
}

impl UnnamedDump {
    /// An empty dump.
    pub fn new(pid: u32) -> Self {
        Self { pid, batch: Batch::default(), process: None, time: Timestamp::now(), threads: BTreeMap::new() }
    }

    /// Takes a sample of the iterator's, or one of the timer's for a thread that it has found running.
    pub fn add(&mut self, resolver: &mut Resolver, process: &Arc<ProcessInfo>, unwound: Unwound<'_>) {
        let head = &unwound.sample.head;
        let state = match unwound.sample.wait {
            _ if head.task.pid != self.pid => return,
            Some(wait) if wait.source == source::DUMP => Some(ThreadState::from_number(wait.state)),
            None if self.threads.contains_key(&head.task.tid) => None,
            _ => return,
        };
        self.process = Some(process.clone());
        let thread = self.threads.entry(head.task.tid).or_default();
        (thread.name, thread.is_awaited) = (head.thread_name, false);
        if thread.is_final || state == Some(ThreadState::Running) {
            return;
        }
        let stack = resolver.resolve(&mut self.batch, unwound);
        let count = self.batch.intern_stack(process, head.thread_name, unwound.outcome(), stack);
        (thread.stack, thread.takes) = (Some((state.unwrap_or(ThreadState::Running), count)), thread.takes + 1);
        thread.is_final = thread.takes == MAX_TAKES || !unwound.truncation().is_some_and(Truncation::may_pass);
    }

    /// The threads that another sample may give a better stack.
    pub fn lacking(&self) -> Vec<u32> {
        self.threads.iter().filter(|(_, thread)| !thread.is_final).map(|(&tid, _)| tid).collect()
    }

    /// Notes that a further pass will send those, unless they have ended.
    pub fn begin_pass(&mut self) {
        self.threads.values_mut().for_each(|thread| thread.is_awaited = !thread.is_final);
    }

    /// Gives up the threads that have ended: one that has a stack keeps it.
    pub fn end_pass(&mut self) {
        self.threads.retain(|_, thread| !thread.is_awaited || thread.stack.is_some());
        self.threads.values_mut().for_each(|thread| thread.is_final |= thread.is_awaited);
    }

    /// The dump, given the stack of each of the batch's counts.
    pub fn named(self, process: Arc<ProcessInfo>, stacks: &[Stack]) -> ThreadDump {
        let outcomes: Vec<_> = self.batch.counts().map(|(count, _)| count.outcome).collect();
        let unsampled: Stack = [Arc::new(Location::of_truncation(Truncation::Timeout))].into();
        let threads = self.threads.into_iter().map(|(tid, thread)| {
            let (state, outcome, stack) = match thread.stack {
                Some((state, count)) => (state, outcomes[count as usize], stacks[count as usize].clone()),
                None => (ThreadState::Running, Outcome::Truncated, unsampled.clone()),
            };
            DumpedThread { tid, name: task_name(&thread.name).into(), state, outcome, stack }
        });
        ThreadDump { time: self.time, process, threads: threads.collect() }
    }
}
