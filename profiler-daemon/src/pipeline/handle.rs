//! How other threads reach the sampling thread.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Result;
use profiler_model::{ProfileType, ThreadDump};
use profiler_support::clock::monotonic_nanos;
use profiler_support::vital;
use rustix::event::EventfdFlags;
use tokio::sync::oneshot;

use super::jobs::JobResult;
use super::waits::{DumpError, DumpReply};
use crate::capture::{self, CgroupFilter, Totals};

/// What the sampling thread can be told.
pub enum Message {
    Flush(ProfileType, oneshot::Sender<()>),
    Dump(u32, DumpReply),
    /// The stacks of these waiting threads are wanted again.
    Retake(Vec<u32>),
    Filter(CgroupFilter),
    Finished(Box<JobResult>),
    Stop,
}

/// A way to reach a running pipeline from any thread.
#[derive(Clone)]
pub struct Handle {
    messages: mpsc::Sender<Message>,
    /// An eventfd that ends the sampling thread's sleep.
    pub(super) wakeup: Arc<OwnedFd>,
    /// When the sampling thread last began a round.
    pub(super) heartbeat: Arc<AtomicU64>,
}

impl Handle {
    pub(super) fn new() -> Result<(Self, mpsc::Receiver<Message>)> {
        let (messages, inbox) = mpsc::channel();
        let wakeup = Arc::new(rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        Ok((Self { messages, wakeup, heartbeat: Arc::new(monotonic_nanos().into()) }, inbox))
    }

    pub(super) fn send(&self, message: Message) {
        if self.messages.send(message).is_ok() {
            let _ = rustix::io::write(&self.wakeup, &1u64.to_ne_bytes());
        }
    }

    /// Ends the current slice. The answer comes when all time of this type up to now has reached the sink.
    pub fn flush(&self, profile_type: ProfileType) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        self.send(Message::Flush(profile_type, sender));
        receiver
    }

    /// Asks for the state and the stack of each of a process's threads.
    pub fn dump_threads(&self, pid: u32) -> oneshot::Receiver<Result<ThreadDump, DumpError>> {
        let (sender, receiver) = oneshot::channel();
        self.send(Message::Dump(pid, sender));
        receiver
    }

    /// Replaces the filter that the kernel applies on top of the selection.
    pub fn set_cgroup_filter(&self, filter: CgroupFilter) {
        self.send(Message::Filter(filter));
    }

    /// Why samples no longer reach profiles: a thread has died, or the sampling thread, which goes round at least once a
    /// second, has not done so within `patience`.
    pub fn fault(&self, patience: Duration) -> Option<String> {
        let stalled = Duration::from_nanos(monotonic_nanos().saturating_sub(self.heartbeat.load(Ordering::Relaxed)));
        match vital::dead_thread() {
            Some(name) => Some(format!("the {name} thread has died")),
            None => (stalled >= patience).then(|| format!("sampling has stalled for {} s", stalled.as_secs())),
        }
    }

    /// The account of samples so far.
    pub fn totals(&self) -> Totals {
        capture::totals()
    }
}

#[cfg(test)]
mod tests {
    use profiler_model::{CrashReport, Slice};

    use super::*;
    use crate::pipeline::symbolization::{self, ClosedSlice, Sink, Work};

    struct Panics;

    impl Sink for Panics {
        fn slice(&mut self, _: Slice) {
            panic!("a bug on the symbolization thread");
        }

        fn crash(&mut self, _: CrashReport) {}
    }

    #[test]
    fn a_stalled_sampling_thread_and_a_dead_symbolization_thread_are_faults() {
        let (handle, _inbox) = Handle::new().unwrap();
        let (queue, thread) =
            symbolization::start(Default::default(), Arc::default(), Arc::default(), Panics, drop).unwrap();
        assert_eq!(handle.fault(Duration::MAX), None);
        assert!(handle.fault(Duration::ZERO).unwrap().starts_with("sampling has stalled"));
        let now = jiff::Timestamp::now();
        queue.push(Work::Slice(ClosedSlice { start: now, end: now, ..ClosedSlice::default() }));
        assert!(thread.join().is_err());
        assert_eq!(handle.fault(Duration::MAX).unwrap(), "the symbolization thread has died");
    }
}
