//! Spaces out the jobs of a process whose frames a runtime unwinds.
//!
//! Each such job reads again all the code that its samples have met, and samples mostly meet the same code. So a job for
//! many costs little more than a job for one. But code may be freed while a sample waits. So the pause grows with the time
//! for which the process has lost no frame that way, and starts again from nothing when it loses one.

use foldhash::HashMap;
use profiler_unwind::Trace;

use super::pending::PendingSamples;
use crate::process::ProcessKey;

/// The pause is this part of the time without a loss. That also bounds the share of samples that an exit leaves unread.
const GROWTH: u64 = 8;
pub const MAX_PAUSE_NANOS: u64 = 3_000_000_000;
/// So many samples, or so much memory, end a pause. More would save little.
pub const FULL_BATCH: usize = 64;
const FULL_BATCH_BYTES: usize = 1 << 20;
/// New code that [has to be read again](Trace::is_provisional) must outlast this many times the age of its sample.
const PROBATION_FACTOR: u64 = 4;
/// A process's first samples can be some tenths of a second old, while its runtime's files are read on a busy host.
pub const MAX_PROBATION_NANOS: u64 = 1_000_000_000;

struct Pace {
    /// Since when it has lost no frame.
    since: u64,
    pause_end: u64,
    probation_end: u64,
}

#[derive(Default)]
pub struct Pacing(HashMap<ProcessKey, Pace>);

impl Pacing {
    /// Takes in the traces of a job that has ended at `now`.
    pub fn note(&mut self, key: ProcessKey, traces: &[Trace], now: u64) {
        if traces.iter().any(|trace| !trace.names.is_empty()) {
            let pace = self.entry(key, now);
            if traces.iter().any(|trace| trace.has_lost_frame) {
                pace.since = now;
            }
            pace.pause_end = now + (now.saturating_sub(pace.since) / GROWTH).min(MAX_PAUSE_NANOS);
        }
    }

    /// Holds back the second attempt at a sample of `time`.
    pub fn put_on_probation(&mut self, key: ProcessKey, time: u64, now: u64) {
        let (length, pace) = (now.saturating_sub(time).saturating_mul(PROBATION_FACTOR), self.entry(key, now));
        pace.probation_end = pace.probation_end.max(now + length.min(MAX_PROBATION_NANOS));
    }

    fn entry(&mut self, key: ProcessKey, now: u64) -> &mut Pace {
        self.0.entry(key).or_insert(Pace { since: now, pause_end: 0, probation_end: 0 })
    }

    /// Whether the process's next job should wait for more samples than `pending`.
    pub fn is_paused(&self, key: ProcessKey, pending: &PendingSamples, now: u64) -> bool {
        self.0.get(&key).is_some_and(|pace| now < pace.pause_end)
            && pending.all().len() < FULL_BATCH
            && pending.bytes() < FULL_BATCH_BYTES
            && pending.all().iter().all(|sample| sample.may_be_batched)
    }

    /// Whether its next job must wait, whatever else asks for one. A crash does not, since its process is about to end.
    pub fn is_on_probation(&self, key: ProcessKey, pending: &PendingSamples, now: u64) -> bool {
        self.0.get(&key).is_some_and(|pace| now < pace.probation_end)
            && !pending.all().iter().any(|pending| pending.sample.is_crash())
    }

    /// Forgets the processes that are not `is_known` any more.
    pub fn retain(&mut self, mut is_known: impl FnMut(ProcessKey) -> bool) {
        self.0.retain(|&key, _| is_known(key));
    }
}
