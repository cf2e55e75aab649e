//! What the symbolization thread is given to do, and the bound on it.

use std::sync::{LazyLock, mpsc};

use jiff::Timestamp;
use profiler_support::metrics;
use prometheus::IntGauge;
use tokio::sync::oneshot;

use crate::aggregate::{Batch, UnnamedDump};
use crate::capture::{Loss, count_lost, count_lost_waits};
use crate::crash::Unnamed;
use crate::pipeline::waits::{DumpReply, Swept};

/// Batches that would take the queue past this are dropped, and counted.
const MAX_QUEUE_BYTES: i64 = 32 << 20;

static QUEUED: LazyLock<IntGauge> =
    LazyLock::new(|| metrics::gauge("naming_queue_bytes", "Memory of the stacks that wait for names."));

/// A slice that has ended.
#[derive(Default)]
pub struct ClosedSlice {
    pub start: Timestamp,
    pub end: Timestamp,
    /// Nanoseconds since 1970 less the time on the samples' clock.
    pub wall_offset: i64,
    /// If it is the last of its window: its end on the samples' clock.
    pub window_end: Option<u64>,
    /// The stacks that have their names, and those that have waited for names of generated code.
    pub batches: Box<[Batch; 2]>,
    /// The off-CPU time that is complete with it.
    pub swept: Vec<Swept>,
    /// Whether the time of each sample is wanted.
    pub keeps_times: bool,
    pub waiters: Vec<oneshot::Sender<()>>,
}

/// Something for the symbolization thread to do.
pub enum Work {
    Slice(ClosedSlice),
    Crash(Box<Unnamed>),
    Dump(Box<UnnamedDump>, DumpReply),
    /// Memory is short.
    Evict,
}

impl Work {
    fn size(&self) -> i64 {
        match self {
            Self::Slice(ClosedSlice { batches, .. }) => batches.iter().map(Batch::size).sum::<usize>() as i64,
            Self::Crash(crash) => crash.batch.size() as i64,
            Self::Dump(dump, _) => dump.batch.size() as i64,
            Self::Evict => 0,
        }
    }
}

/// The way to the symbolization thread, which ends when this is dropped and all is named.
pub struct Queue(mpsc::Sender<Work>);

impl Queue {
    /// Also returns the thread's loop, which gives each piece of work to a function.
    pub(super) fn new() -> (Self, impl FnOnce(&mut dyn FnMut(Work)) + Send) {
        let (sender, receiver) = mpsc::channel::<Work>();
        QUEUED.set(0);
        let serve = |perform: &mut dyn FnMut(Work)| {
            for work in receiver {
                let size = work.size();
                perform(work);
                QUEUED.sub(size);
            }
        };
        (Self(sender), serve)
    }

    /// Never blocks.
    pub fn push(&self, mut work: Work) {
        if QUEUED.get() + work.size() > profiler_support::capacity::scaled(MAX_QUEUE_BYTES as usize) as i64 {
            match &mut work {
                Work::Crash(crash) => return crash.count(),
                Work::Dump(..) | Work::Evict => {}
                Work::Slice(ClosedSlice { batches, .. }) => {
                    let dropped = std::mem::take(&mut **batches);
                    count_lost(
                        Loss::QueueFull,
                        dropped.iter().flat_map(Batch::counts).map(|(count, _)| count.samples).sum(),
                    );
                    count_lost_waits(Loss::QueueFull, dropped.iter().map(|batch| batch.waits.len() as u64).sum());
                }
            }
        }
        QUEUED.add(work.size());
        let _ = self.0.send(work);
    }
}
