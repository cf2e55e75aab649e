//! The samples of many slices, merged, in bounded memory.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    Count, Counted, FrameKind, Graft, Location, Outcome, ProcessInfo, SeriesTable, Slice, StackId, StackTable, Tally,
};

/// What a profile may keep, unless it is given another limit. It holds several hundred thousand distinct stacks.
const DEFAULT_LIMIT: usize = 64 << 20;

/// One distinct stack of one series.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// Whose it is.
    pub process: &'a Arc<ProcessInfo>,
    /// The threads' name.
    pub thread: &'a Arc<str>,
    /// The verdict on the stack.
    pub outcome: Outcome,
    /// Its number in [`Profile::stacks`].
    pub stack: StackId,
    /// How often it was seen.
    pub count: Count,
}

/// Counts by process, thread and stack. Past its limit it gives up the detail of its rarest stacks, but no sample.
#[derive(Clone, Debug)]
pub struct Profile {
    /// The CPU time between two samples.
    pub period_nanos: u64,
    /// When it begins. It is the epoch until a slice is added.
    pub start: Timestamp,
    /// When it ends.
    pub end: Timestamp,
    /// The stacks that `counts` refers to.
    pub stacks: StackTable,
    /// The series that `counts` refers to.
    pub series: SeriesTable,
    /// A caller that adds to them directly follows that with [`Self::keep_within_limit`].
    pub counts: Tally,
    pub(super) limit: usize,
    /// Frames with fewer samples than this were merged, the last time that it reached its limit.
    pub(super) rare_below: u64,
}

impl Profile {
    /// An empty profile.
    pub fn new(period_nanos: u64) -> Self {
        Self::with_limit(period_nanos, DEFAULT_LIMIT)
    }

    /// An empty profile that keeps about `limit` bytes at most.
    pub fn with_limit(period_nanos: u64, limit: usize) -> Self {
        Self {
            period_nanos,
            start: Timestamp::UNIX_EPOCH,
            end: Timestamp::UNIX_EPOCH,
            stacks: StackTable::default(),
            series: SeriesTable::default(),
            counts: Tally::default(),
            limit,
            rare_below: 0,
        }
    }

    /// A profile of the same time and with the same limit, but no samples.
    pub(super) fn blank(&self) -> Self {
        let Self { start, end, rare_below, .. } = *self;
        Self { start, end, rare_below, ..Self::with_limit(self.period_nanos, self.limit) }
    }

    /// Adds a slice's samples, and widens the profile's time to include it.
    pub fn add(&mut self, slice: &Slice) {
        self.add_selected(slice, |_, _| true);
    }

    /// Adds the samples of the processes and threads that `keep` accepts.
    pub fn add_selected(&mut self, slice: &Slice, keep: impl Fn(&ProcessInfo, &str) -> bool) {
        self.cover(slice.start, slice.end);
        let kept = slice.stacks.iter().filter(|seen| seen.samples > 0 && keep(&seen.process, &seen.thread));
        let counts = kept.map(|seen| Counted {
            series: self.series.intern(&seen.process, &seen.thread, seen.outcome),
            stack: self.stacks.intern(&seen.stack),
            count: Count { samples: seen.samples, cpu_nanos: seen.cpu_nanos },
        });
        self.counts.add(counts.collect());
        self.keep_within_limit();
    }

    /// Adds another profile's samples of the processes that `keep` accepts.
    pub fn merge(&mut self, other: &Self, keep: impl Fn(&ProcessInfo) -> bool) {
        self.cover(other.start, other.end);
        self.copy_from(other, keep, |_| true);
        self.keep_within_limit();
    }

    /// The same samples, without the machine code of the interpreters that run Python frames.
    pub fn without_interpreter(self) -> Self {
        if self.stacks.locations().iter().all(|location| location.kind != FrameKind::Interpreter) {
            return self;
        }
        let mut view = self.blank();
        view.copy_from(&self, |_| true, |location| location.kind != FrameKind::Interpreter);
        view
    }

    fn copy_from(&mut self, other: &Self, keep: impl Fn(&ProcessInfo) -> bool, show: impl Fn(&Location) -> bool) {
        let locations = other.stacks.locations();
        let mut graft = Graft::new(other.stacks.nodes(), locations.len());
        let counts = other.entries().filter(|entry| keep(entry.process)).map(|entry| {
            let series = self.series.intern(entry.process, entry.thread, entry.outcome);
            let shown = |number: usize| Some(&locations[number]).filter(|location| show(location)).cloned();
            let stack = graft.copy(entry.stack, &mut self.stacks, shown);
            Counted { series, stack, count: entry.count }
        });
        self.counts.add(counts.collect());
    }

    fn cover(&mut self, start: Timestamp, end: Timestamp) {
        let is_new = self.start == Timestamp::UNIX_EPOCH && self.end == Timestamp::UNIX_EPOCH;
        self.start = if is_new { start } else { self.start.min(start) };
        self.end = self.end.max(end);
    }

    /// Every distinct stack of every series.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.counts.all().iter().map(|&Counted { series, stack, count }| {
            let (series, process) = self.series.get(series);
            Entry { process, thread: &series.thread, outcome: series.outcome, stack, count }
        })
    }

    /// All of its samples.
    pub fn total(&self) -> Count {
        self.counts.all().iter().sum()
    }

    /// The time from its start to its end.
    pub fn seconds(&self) -> f64 {
        self.end.duration_since(self.start).as_secs_f64()
    }

    /// An estimate of the memory that it keeps alive.
    pub fn bytes(&self) -> usize {
        self.stacks.bytes() + self.series.bytes() + self.counts.all().len() * 40
    }
}
