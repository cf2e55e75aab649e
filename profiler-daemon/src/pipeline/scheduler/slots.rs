//! The state of each process that needs a loader. It has at most one job, so one that hangs holds up no other process.
//!
//! ```text
//!          start             5 ticks
//!   Ready -------> Running ----------> TimedOut
//!     ^               |                   |
//!     +---- finish ---+------ finish -----+
//! ```

use std::sync::LazyLock;

use foldhash::HashMap;
use profiler_support::metrics;
use prometheus::IntGauge;

use super::pending::{PendingSample, PendingSamples};
use crate::pipeline::jobs::{Generation, JobId};
use crate::process::ProcessKey;

/// The memory for all waiting samples, and the share of it that one process may take.
const MAX_BYTES: usize = 48 << 20;
pub const MAX_BYTES_PER_PROCESS: usize = 32 << 20;
/// Crashes may pass both by this much. A stack that overflows fills its share with samples just before its crash.
const CRASH_RESERVE: usize = 16 << 20;
/// A job times out after this many seconds. They are counted, not measured, since the whole daemon may be stopped.
pub const TIMEOUT_TICKS: u32 = 5;

static WAITING: LazyLock<IntGauge> =
    LazyLock::new(|| metrics::gauge("waiting_bytes", "Memory of the samples that wait for a loader thread."));

/// What is to be read for a process, whether or not a sample waits.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Requests {
    /// It is new or has moved. Its samples wait for the labels.
    pub cgroups: bool,
    /// It is exiting, and may just have written its perf map.
    pub jit_names: bool,
}

/// Why a process has a slot.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Cause {
    /// A sample or a record of its own.
    #[default]
    Event,
    /// The background scan.
    Scan,
}

/// A job that a loader has been given.
pub struct InFlightJob {
    generation: Generation,
    /// How many of the first pending samples it is for.
    samples: usize,
    requests: Requests,
}

#[derive(Default)]
pub enum State {
    /// It has no job. It gets one in the next round, or once [`super::pacing`] allows, if it still needs one.
    #[default]
    Ready,
    Running {
        job: InFlightJob,
        ticks: u32,
    },
    /// Its samples have been given up, and so is each new one. It gets no other job, which would only hang as well.
    TimedOut(InFlightJob),
}

#[derive(Default)]
pub struct Slot {
    pub state: State,
    /// Those that no job has been given yet.
    pub requests: Requests,
    pub cause: Cause,
    pub pending: PendingSamples,
}

impl Slot {
    fn is_timed_out(&self) -> bool {
        matches!(self.state, State::TimedOut(_))
    }

    /// The requests that have no result yet: the new ones, and those of the job in flight.
    pub fn unanswered(&self) -> Requests {
        let (State::Running { job, .. } | State::TimedOut(job)) = &self.state else { return self.requests };
        Requests {
            cgroups: self.requests.cgroups || job.requests.cgroups,
            jit_names: self.requests.jit_names || job.requests.jit_names,
        }
    }
}

/// The slots of all processes that need something.
pub struct Slots {
    all: HashMap<ProcessKey, Slot>,
    /// The sum of [`PendingSamples::bytes`].
    bytes: usize,
    generation: Generation,
}

impl Default for Slots {
    fn default() -> Self {
        LazyLock::force(&WAITING);
        Self { all: HashMap::default(), bytes: 0, generation: Generation::default() }
    }
}

impl Slots {
    pub fn get(&self, key: ProcessKey) -> Option<&Slot> {
        self.all.get(&key)
    }

    /// The process's slot, which is made if need be.
    pub fn entry(&mut self, key: ProcessKey) -> &mut Slot {
        self.all.entry(key).or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (ProcessKey, &Slot)> {
        self.all.iter().map(|(key, slot)| (*key, slot))
    }

    /// Drops a slot in which no sample waits. A result that is still to come for it will be stale.
    pub fn remove(&mut self, key: ProcessKey) {
        self.bytes -= self.all.remove(&key).map_or(0, |slot| slot.pending.bytes());
    }

    /// Whether a sample or a crash of this size may wait.
    pub fn admits(&self, key: ProcessKey, bytes: usize, is_crash: bool) -> bool {
        let reserve = if is_crash { CRASH_RESERVE } else { 0 };
        let [in_all, per_process] =
            [MAX_BYTES, MAX_BYTES_PER_PROCESS].map(|limit| profiler_support::capacity::scaled(limit + reserve));
        let admits = |slot: &Slot| !slot.is_timed_out() && slot.pending.bytes() + bytes <= per_process;
        self.bytes + bytes <= in_all && self.all.get(&key).is_none_or(admits)
    }

    /// Whether so much memory is taken that no sample should wait longer than it must.
    pub fn is_crowded(&self) -> bool {
        self.bytes > profiler_support::capacity::scaled(MAX_BYTES) / 4
    }

    pub fn push(&mut self, key: ProcessKey, sample: PendingSample) {
        self.edit_pending(key, |pending| pending.push(sample));
    }

    /// Takes out a process's first `count` samples.
    pub fn take(&mut self, key: ProcessKey, count: usize) -> Vec<PendingSample> {
        self.edit_pending(key, |pending| pending.take(count))
    }

    fn edit_pending<T>(&mut self, key: ProcessKey, edit: impl FnOnce(&mut PendingSamples) -> T) -> T {
        let pending = &mut self.all.entry(key).or_default().pending;
        self.bytes -= pending.bytes();
        let result = edit(pending);
        self.bytes += pending.bytes();
        result
    }

    /// Starts a job for the process's requests and its first `samples`.
    pub fn start(&mut self, key: ProcessKey, samples: usize) -> JobId {
        self.generation = self.generation.next();
        let (generation, slot) = (self.generation, self.entry(key));
        let requests = std::mem::take(&mut slot.requests);
        slot.state = State::Running { job: InFlightJob { generation, samples, requests }, ticks: 0 };
        JobId { process: key, generation }
    }

    /// Ends a job, and returns how many of the first pending samples it was for. A stale result gives `None`.
    pub fn finish(&mut self, id: JobId) -> Option<usize> {
        let slot = self.all.get_mut(&id.process)?;
        let samples = match &slot.state {
            State::Running { job, .. } if job.generation == id.generation => job.samples,
            State::TimedOut(job) if job.generation == id.generation => 0,
            _ => return None,
        };
        (slot.state, slot.cause) = (State::Ready, Cause::Event);
        Some(samples)
    }

    /// Counts a second, and returns the processes whose jobs time out now.
    pub fn tick(&mut self) -> Vec<ProcessKey> {
        WAITING.set(self.bytes as i64);
        let mut timed_out = Vec::new();
        for (&key, slot) in &mut self.all {
            slot.state = match std::mem::take(&mut slot.state) {
                State::Running { job, ticks } if ticks + 1 < TIMEOUT_TICKS => State::Running { job, ticks: ticks + 1 },
                State::Running { job, .. } => {
                    timed_out.push(key);
                    State::TimedOut(job)
                }
                other => other,
            };
        }
        timed_out
    }

    /// Whether a sample from before `time` waits.
    pub fn has_sample_before(&self, time: u64) -> bool {
        self.all.values().flat_map(|slot| slot.pending.all()).any(|pending| pending.sample.time < time)
    }

    /// Whether the last names of an exiting process are still to come.
    pub fn awaits_jit_names(&self) -> bool {
        self.all.values().any(|slot| slot.unanswered().jit_names && !slot.is_timed_out())
    }
}
