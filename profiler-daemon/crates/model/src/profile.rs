//! The samples of many slices, merged, in bounded memory.

use std::sync::Arc;

use jiff::Timestamp;

use super::count_list::{CountList, Counted};
use super::detail::{Detail, Missing};
use super::gaps::Gaps;
use super::location::HiddenFrames;
use super::outcome::Outcome;
use super::prefix_tree::StackId;
use super::process::ProcessInfo;
use super::profile_type::ProfileType;
use super::series::{Count, SeriesTable};
use super::slice::Slice;
use super::stack_table::{StackCopier, StackTable};
use super::timed::{MAX_TIMED_SAMPLES, TimedSample};

/// What a profile may keep, unless it is given another limit. It holds several hundred thousand distinct stacks.
const DEFAULT_LIMIT: usize = 64 << 20;

/// One distinct stack of one series.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// The process that was sampled.
    pub process: &'a Arc<ProcessInfo>,
    /// The threads' name.
    pub thread: &'a Arc<str>,
    /// The verdict on the stack.
    pub outcome: Outcome,
    /// What the stack lacks, if that is known.
    pub gaps: Option<&'a Gaps>,
    /// Its number in [`Profile::stacks`].
    pub stack: StackId,
    /// How often it was seen.
    pub count: Count,
}

/// Counts by process, thread and stack. Past its limit it gives up the detail of its rarest stacks, but no sample.
#[derive(Clone, Debug)]
pub struct Profile {
    /// What its values measure.
    pub profile_type: ProfileType,
    /// The value that one sample usually stands for.
    pub period: u64,
    /// When it begins. It is the epoch until a slice is added.
    pub start: Timestamp,
    /// When it ends.
    pub end: Timestamp,
    /// The stacks that `counts` refers to.
    pub stacks: StackTable,
    /// The series that `counts` refers to.
    pub series: SeriesTable,
    /// A caller that adds to them directly follows that with [`Self::keep_within_limit`].
    pub counts: CountList,
    /// How much detail its stacks have kept.
    pub detail: Detail,
    /// The stretches of its time that history can't give whole.
    pub missing: Vec<Missing>,
    /// How many threads are left out because they never ran in its time.
    pub idle_threads: u64,
    /// The same samples one by one, if their times are wanted.
    pub(super) timed: Option<Vec<TimedSample>>,
    pub(super) limit: usize,
    /// Frames with fewer samples than this were merged, the last time that it reached its limit.
    pub(super) rare_below: u64,
}

impl Profile {
    /// An empty profile.
    pub fn new(profile_type: ProfileType, period: u64) -> Self {
        Self::with_limit(profile_type, period, DEFAULT_LIMIT)
    }

    /// An empty profile that keeps about `limit` bytes at most.
    pub fn with_limit(profile_type: ProfileType, period: u64, limit: usize) -> Self {
        Self {
            profile_type,
            period: profile_type.period(period),
            start: Timestamp::UNIX_EPOCH,
            end: Timestamp::UNIX_EPOCH,
            stacks: StackTable::default(),
            series: SeriesTable::default(),
            counts: CountList::default(),
            detail: Detail::Full,
            missing: Vec::new(),
            idle_threads: 0,
            timed: None,
            limit,
            rare_below: 0,
        }
    }

    /// Has it keep the times of the samples that are added, for the first [`MAX_TIMED_SAMPLES`].
    pub fn with_times(self) -> Self {
        Self { timed: Some(Vec::new()), ..self }
    }

    /// The same counts, without the memory that the times take.
    pub fn without_times(self) -> Self {
        Self { timed: None, ..self }
    }

    /// Whether it was made [`Self::with_times`].
    pub fn keeps_times(&self) -> bool {
        self.timed.is_some()
    }

    /// The bytes that it may keep.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// The samples whose times it has kept, in no order.
    pub fn timed(&self) -> &[TimedSample] {
        self.timed.as_deref().unwrap_or_default()
    }

    /// Whether [`Self::timed`] has every sample.
    pub fn has_all_times(&self) -> bool {
        if self.profile_type.counts_micros {
            return self.timed().iter().map(|sample| sample.at.value).fold(0, u64::saturating_add)
                == self.total().value;
        }
        self.timed().len() as u64 == self.total().samples
    }

    /// Adds counts of its type or of a part of that, whose series and stacks are this profile's.
    pub fn add_counts(&mut self, mut counts: Vec<Counted>) {
        counts.iter_mut().for_each(|counted| counted.count = self.profile_type.recount(counted.count));
        self.counts.add(counts);
    }

    /// Adds single samples, whose series and stacks are this profile's.
    pub fn add_timed(&mut self, samples: Vec<TimedSample>) {
        self.add_counts(samples.iter().map(TimedSample::counted).collect());
        self.keep_times(samples);
        self.keep_within_limit();
    }

    pub(super) fn keep_times(&mut self, samples: impl IntoIterator<Item = TimedSample>) {
        if let Some(timed) = &mut self.timed {
            timed.extend(samples.into_iter().take(MAX_TIMED_SAMPLES - timed.len()));
        }
    }

    /// A profile of the same time and with the same limit, but no samples.
    pub(super) fn blank(&self) -> Self {
        let Self { profile_type, period, limit, start, end, detail, idle_threads, rare_below, .. } = *self;
        let (timed, missing) = (self.timed.as_ref().map(|_| Vec::new()), self.missing.clone());
        Self {
            start,
            end,
            detail,
            missing,
            idle_threads,
            rare_below,
            timed,
            ..Self::with_limit(profile_type, period, limit)
        }
    }

    /// Adds a slice's samples, and widens the profile's time to include it. A slice that its type does not include is ignored.
    pub fn add(&mut self, slice: &Slice) {
        self.add_selected(slice, |_, _| true);
    }

    /// Adds the samples of the processes and threads that `keep` accepts.
    pub fn add_selected(&mut self, slice: &Slice, keep: impl Fn(&ProcessInfo, &str) -> bool) {
        if !self.prepare_for(slice.profile_type, slice.start, slice.end) {
            return;
        }
        let kept = slice.stacks.iter().filter(|seen| seen.samples > 0 && keep(&seen.process, &seen.thread));
        let counts = kept.map(|seen| {
            let series = self.series.intern(&seen.process, &seen.thread, seen.outcome, Some(Gaps::of(&seen.stack)));
            let stack = self.stacks.intern(&seen.stack);
            self.keep_times(seen.times.iter().map(|&at| TimedSample { at, series, stack }));
            Counted { series, stack, count: Count { samples: seen.samples, value: seen.value } }
        });
        let counts = counts.collect();
        self.add_counts(counts);
        self.keep_within_limit();
    }

    /// Adds another profile's samples of the processes that `keep` accepts.
    pub fn merge(&mut self, other: &Self, keep: impl Fn(&ProcessInfo) -> bool) {
        if self.prepare_for(other.profile_type, other.start, other.end) {
            self.copy_from(other, |series, _| keep(other.series.get(series).1), HiddenFrames::NONE);
            self.keep_within_limit();
        }
    }

    /// The same samples, without some of their frames.
    pub fn without(self, hidden: HiddenFrames) -> Self {
        if !self.stacks.locations().iter().any(|location| hidden.affects(location)) {
            return self;
        }
        let mut view = self.blank();
        view.copy_from(&self, |_, _| true, hidden);
        view
    }

    /// Those of its [entries](Self::entries) whose item in `keep` is true.
    pub fn with_entries(&self, keep: &[bool]) -> Self {
        let mut view = self.blank();
        let kept = self.counts.all().iter().zip(keep).filter(|(_, keep)| **keep);
        let kept: foldhash::HashSet<_> = kept.map(|(counted, _)| (counted.series, counted.stack)).collect();
        view.copy_from(self, |series, stack| kept.contains(&(series, stack)), HiddenFrames::NONE);
        view
    }

    /// Whether one of its stacks is of off-CPU time.
    pub fn is_wait(&self, stack: StackId) -> bool {
        self.stacks.walk(stack).next().is_some_and(|leaf| self.stacks.locations()[leaf as usize].is_state())
    }

    /// Its samples as profiles of the types that are stored. Wall time is told apart by the stacks' last frames.
    pub fn parts(&self) -> Vec<Self> {
        let part = |profile_type| {
            let mut part = Self { profile_type, ..self.blank() };
            let has = |_, stack| {
                profile_type == self.profile_type || self.is_wait(stack) == (profile_type == ProfileType::OFF_CPU)
            };
            part.copy_from(self, has, HiddenFrames::NONE);
            part
        };
        self.profile_type.parts().map(part).collect()
    }

    fn copy_from(&mut self, other: &Self, keep: impl Fn(u32, StackId) -> bool, hidden: HiddenFrames) {
        let locations = other.stacks.locations();
        let mut copier = StackCopier::new(other.stacks.nodes(), locations.len());
        let renumbered = other.renumbered(|series, stack| {
            let (series, process) = keep(series, stack).then(|| other.series.get(series))?;
            let shown = |number: usize| hidden.apply(&locations[number]);
            Some((
                self.series.intern(process, &series.thread, series.outcome, series.gaps.clone()),
                copier.copy(stack, &mut self.stacks, shown),
            ))
        });
        self.detail = self.detail.max(other.detail);
        self.add_counts(renumbered.0);
        self.keep_times(renumbered.1);
    }

    /// Its counts and its single samples, with the series and stacks that `renumber` gives. `None` leaves one out.
    pub fn renumbered(
        &self,
        mut renumber: impl FnMut(u32, StackId) -> Option<(u32, StackId)>,
    ) -> (Vec<Counted>, Vec<TimedSample>) {
        let counts = self.counts.all().iter().filter_map(|&Counted { series, stack, count }| {
            renumber(series, stack).map(|(series, stack)| Counted { series, stack, count })
        });
        let counts = counts.collect();
        let timed = self.timed().iter().filter_map(|&TimedSample { at, series, stack }| {
            renumber(series, stack).map(|(series, stack)| TimedSample { at, series, stack })
        });
        (counts, timed.collect())
    }

    /// Returns whether samples of this type and time belong here, and if so widens the time range to include them.
    /// A level keeps only the samples of its latest time.
    fn prepare_for(&mut self, profile_type: ProfileType, start: Timestamp, end: Timestamp) -> bool {
        if !self.profile_type.includes(profile_type) || (profile_type.is_level() && end < self.end) {
            return false;
        }
        if profile_type.is_level() && end > self.end {
            *self = self.blank();
        }
        let is_new = self.start == Timestamp::UNIX_EPOCH && self.end == Timestamp::UNIX_EPOCH;
        self.start = if is_new { start } else { self.start.min(start) };
        self.end = self.end.max(end);
        true
    }

    /// Every distinct stack of every series.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.counts.all().iter().map(|&Counted { series, stack, count }| {
            let (series, process) = self.series.get(series);
            Entry { process, thread: &series.thread, outcome: series.outcome, gaps: series.gaps.as_ref(), stack, count }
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

    /// An estimate of the memory that it keeps alive, apart from [`Self::timed`].
    pub fn bytes(&self) -> usize {
        self.stacks.bytes() + self.series.bytes() + self.counts.all().len() * 40
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::examples::{HEAP, PERIOD, process, seen, slice};

    #[test]
    fn a_sum_adds_its_own_slices_and_a_level_keeps_the_latest() {
        let (mut cpu, mut heap) = (Profile::new(ProfileType::CPU, PERIOD), Profile::new(HEAP, PERIOD));
        for (second, samples) in [(0, 1), (2, 20), (2, 300), (1, 4_000)] {
            let of_cpu = slice(second, vec![seen(&process(1, "app"), "main", samples)]);
            for slice in [Slice { profile_type: HEAP, ..of_cpu.clone() }, of_cpu] {
                cpu.add(&slice);
                heap.add(&slice);
            }
        }
        assert_eq!((cpu.total().samples, heap.total().samples), (4_321, 320));
    }
}
