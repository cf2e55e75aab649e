//! Turns pieces of waits into slices of off-CPU time.
//!
//! Pieces are gathered until a sweep has accounted for every wait up to some time. Each is then joined with its stack,
//! which for a long wait came only with its first piece, and spread over the windows that it spans.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use jiff::Timestamp;
use profiler_common::wait::{Wait, source};
use profiler_model::{
    Gaps, Location, Outcome, ProcessInfo, ProfileType, SampleTime, Slice, StackCount, ThreadState, Truncation, WINDOW,
};
use profiler_support::{capacity, metrics};
use prometheus::{CounterVec, IntCounterVec};

use crate::capture::{Loss, count_lost_waits};

/// The pieces between two sweeps, apart from the one that a sweep has for each thread. Each takes 48 bytes, apart from its stack.
const MAX_PIECES: usize = 250_000;
/// The stack of one wait is taken at most this often.
const MAX_TAKES: u32 = 3;
const WINDOW_NANOS: i64 = WINDOW.as_nanos() as i64;

static SAMPLES: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let outcomes = Outcome::ALL.map(Outcome::as_str);
    metrics::counters("off_cpu_samples_total", "Stacks of waits that reached a profile.", "outcome", &outcomes)
});
static SECONDS: LazyLock<CounterVec> = LazyLock::new(|| {
    let states = ThreadState::WAITING.map(ThreadState::as_str);
    metrics::real_counters("off_cpu_seconds_total", "Time that selected threads have waited.", "state", &states)
});

/// Every wait up to `until` has been accounted for. Times are on the samples' clock.
#[derive(Clone, Copy)]
pub struct Swept {
    /// Time from here to `from` was too short for the last sweep, and counts now. Earlier time is dropped.
    pub earliest: u64,
    /// The end of the last slice.
    pub from: u64,
    pub until: u64,
}

/// A waiting thread's stack, which many pieces share.
pub struct NamedStack {
    pub process: Arc<ProcessInfo>,
    pub thread: Arc<str>,
    pub frames: Vec<Arc<Location>>,
    pub outcome: Outcome,
}

/// The stack of a wait that is going on.
struct Held {
    since: u64,
    stack: Arc<NamedStack>,
    takes: u32,
    /// The end of its last piece.
    until: u64,
}

/// A stretch of one thread's time in one state.
struct Interval {
    stack: Arc<NamedStack>,
    tid: u32,
    state: ThreadState,
    time: Range<u64>,
}

#[derive(Default)]
pub struct Ledger {
    pieces: Vec<(Wait, Option<Arc<NamedStack>>)>,
    held: HashMap<u32, Held>,
    /// What reaches past the last sweep.
    intervals: Vec<Interval>,
    /// The threads whose stacks the next sweep should send again.
    pub retakes: Vec<u32>,
}

impl Ledger {
    /// Makes the metrics appear.
    pub fn register() {
        LazyLock::force(&SAMPLES);
        LazyLock::force(&SECONDS);
    }

    /// Adds a piece, in any order. One without a stack goes on from an earlier one.
    pub fn add(&mut self, wait: Wait, stack: Option<Arc<NamedStack>>) {
        if wait.source != source::SWEEP && self.pieces.len() >= capacity::scaled(MAX_PIECES) {
            return count_lost_waits(Loss::QueueFull, 1);
        }
        stack.iter().for_each(|stack| SAMPLES.with_label_values(&[stack.outcome.as_str()]).inc());
        self.pieces.push((wait, stack));
    }

    /// A slice for each window that `swept` touches. `wall_offset` is the wall clock less the samples' clock, and
    /// `enrich` gives a process its labels, or excludes it.
    pub fn close(
        &mut self,
        swept: Swept,
        wall_offset: i64,
        with_times: bool,
        mut enrich: impl FnMut(&Arc<ProcessInfo>) -> Option<Arc<ProcessInfo>>,
    ) -> Vec<Slice> {
        let mut pieces = std::mem::take(&mut self.pieces);
        pieces.sort_by_key(|(wait, _)| wait.until);
        pieces.into_iter().for_each(|(wait, stack)| self.book(wait, stack, swept.earliest));
        self.held.retain(|_, held| held.until >= swept.from);

        let (mut slices, mut start, mut processes) = (Vec::new(), swept.from, HashMap::default());
        while start < swept.until {
            let into_window = wall_offset.saturating_add_unsigned(start).rem_euclid(WINDOW_NANOS);
            let end = swept.until.min(start + (WINDOW_NANOS - into_window).cast_unsigned());
            let mut stacks = self.take_until(start, end, wall_offset, with_times);
            stacks.retain_mut(|count| {
                let known = processes.entry(Arc::as_ptr(&count.process).addr());
                let (_, enriched) = known.or_insert_with(|| (count.process.clone(), enrich(&count.process)));
                enriched.clone().map(|process| count.process = process).is_some()
            });
            let wall =
                |time| Timestamp::from_nanosecond(i128::from(wall_offset) + i128::from(time)).unwrap_or_default();
            slices.push(Slice { profile_type: ProfileType::OFF_CPU, start: wall(start), end: wall(end), stacks });
            start = end;
        }
        self.intervals.shrink_to_fit();
        slices
    }

    fn book(&mut self, wait: Wait, own: Option<Arc<NamedStack>>, earliest: u64) {
        // If a thread wakes just as a sweep accounts for it, both may send the same time.
        let booked = self.held.get(&wait.tid).filter(|held| held.since == wait.since).map_or(0, |held| held.until);
        let Some(stack) = self.stack_of(&wait, own) else { return count_lost_waits(Loss::NoStack, 1) };
        let start = wait.until.saturating_sub(wait.nanos).max(earliest).max(booked);
        let woken = wait.until.saturating_sub(wait.runnable).max(start);
        for (state, time) in
            [(ThreadState::from_number(wait.state), start..woken), (ThreadState::Runnable, woken..wait.until)]
        {
            if !time.is_empty() {
                self.intervals.push(Interval { stack: stack.clone(), tid: wait.tid, state, time });
            }
        }
    }

    /// The piece's stack. It is held if further pieces may follow, and asked for again if it is lost or could be better.
    fn stack_of(&mut self, wait: &Wait, own: Option<Arc<NamedStack>>) -> Option<Arc<NamedStack>> {
        let &Wait { tid, since, until, .. } = wait;
        let goes_on = wait.source == source::SWEEP;
        if own.is_some() && !goes_on {
            return own;
        }
        let held = self.held.remove(&tid).filter(|held| held.since == since);
        let takes = held.as_ref().map_or(0, |held| held.takes) + u32::from(own.is_some());
        let may_improve =
            own.as_ref().is_some_and(|own| Gaps::of(&own.frames).truncation.is_some_and(Truncation::may_pass));
        let stack = own.or(held.map(|held| held.stack));
        if goes_on {
            self.retakes.extend((stack.is_none() || may_improve && takes < MAX_TAKES).then_some(tid));
            self.held.extend(stack.clone().map(|stack| (tid, Held { since, stack, takes, until })));
        }
        stack
    }

    /// Takes all time before `end` out of the intervals, as counts of a slice that begins at `start`.
    fn take_until(&mut self, start: u64, end: u64, wall_offset: i64, with_times: bool) -> Vec<StackCount> {
        let mut counts = HashMap::<_, (Arc<NamedStack>, StackCount)>::default();
        let markers =
            HashMap::from_iter(ThreadState::WAITING.map(|state| (state, Arc::new(Location::of_state(state)))));
        for Interval { stack, tid, state, time } in self.intervals.iter_mut().filter(|it| it.time.start < end) {
            let (_, count) = counts.entry((Arc::as_ptr(stack).addr(), *state)).or_insert_with(|| {
                let NamedStack { process, thread, frames, outcome } = &**stack;
                let frames = frames.iter().chain(markers.get(state)).cloned().collect();
                let (process, thread, outcome) = (process.clone(), thread.clone(), *outcome);
                (
                    stack.clone(),
                    StackCount { process, thread, stack: frames, outcome, samples: 0, value: 0, times: Vec::new() },
                )
            });
            let (nanos, value) =
                (wall_offset.saturating_add_unsigned(time.start.max(start)), time.end.min(end) - time.start);
            (count.samples, count.value) = (count.samples + 1, count.value + value);
            count.times.extend(with_times.then_some(SampleTime { nanos, tid: *tid, value }));
            time.start += value;
        }
        self.intervals.retain(|interval| !interval.time.is_empty());
        let counted = counts.into_iter().map(|((_, state), (_, count))| {
            SECONDS.with_label_values(&[state.as_str()]).inc_by(count.value as f64 / 1e9);
            count
        });
        counted.collect()
    }
}

#[cfg(test)]
mod tests;
