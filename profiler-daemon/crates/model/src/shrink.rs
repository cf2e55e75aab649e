//! Keeps a profile within its limit, by merging what was seen least.

use std::sync::Arc;

use foldhash::HashMap;

use super::detail::Detail;
use super::process::{ProcessId, ProcessInfo};
use super::profile::Profile;
use super::series::SeriesTable;
use super::thinning::{RARE_FRAMES, Thinning};
use super::threads::idle_notice;

/// A stack keeps its lines if it has this many times the samples that keep it whole.
const LINES_FACTOR: u64 = 8;
/// Stands for the names of processes and threads that had too few samples to keep apart.
const RARE_NAME: &str = "[other]";

impl Profile {
    /// If the profile is past its limit, halves it. Numbers of stacks and series from before the call are then invalid.
    pub fn keep_within_limit(&mut self) {
        if self.bytes() <= self.limit {
            return;
        }
        let least = self.profile_type.usual_sample();
        let mut threshold = self.rare_below.max(least);
        loop {
            self.thin(Thinning::Lines(threshold.saturating_mul(LINES_FACTOR)));
            if threshold > least {
                self.thin(Thinning::Stacks(threshold));
                self.pool_series(threshold);
            }
            if self.bytes() <= self.limit / 2 || threshold > self.total().samples {
                break;
            }
            threshold = threshold.saturating_mul(2);
        }
        self.rare_below = threshold;
    }

    /// Thins its stacks until their tree has about `nodes` nodes at most: first their lines, and then their frames.
    pub fn thin_to(&mut self, nodes: usize) {
        if self.stacks.nodes().len() > nodes {
            self.thin(Thinning::lines_for_size(&self.stacks, &self.counts, nodes));
        }
        if self.stacks.nodes().len() > nodes {
            self.thin(Thinning::to_size(&self.stacks, &self.counts, nodes));
        }
    }

    /// Numbers of stacks from before the call are invalid after it.
    pub fn thin(&mut self, thinning: Thinning<'_>) {
        let thinned = thinning.apply(&self.stacks, &self.counts);
        self.counts = thinned.counts(&self.counts);
        self.timed.iter_mut().flatten().for_each(|sample| sample.stack = thinned.numbers[sample.stack.index()]);
        (self.stacks, self.detail) = (thinned.stacks, self.detail.max(thinned.detail));
    }

    /// The share of its value that is in stacks with `[rare frames]`.
    pub fn folded_ratio(&self) -> f64 {
        if self.detail < Detail::Folded {
            return 0.0;
        }
        let is_marker = Vec::from_iter(self.stacks.locations().iter().map(|it| &*it.lines[0].function == RARE_FRAMES));
        let mut is_folded = vec![false];
        for node in &self.stacks.nodes()[1..] {
            is_folded.push(is_marker[node.location as usize] || is_folded[node.parent.index()]);
        }
        let folded: crate::Count = self.counts.all().iter().filter(|counted| is_folded[counted.stack.index()]).sum();
        folded.value as f64 / self.total().value.max(1) as f64
    }

    /// What a reader must know of its level of detail, and of what is missing from it.
    pub fn warnings(&self) -> Vec<String> {
        let detail = match self.detail {
            Detail::Full => None,
            Detail::Functions => {
                Some("Reduced detail: rare stacks have no lines or addresses. The times of functions are exact.".into())
            }
            Detail::Folded => Some(format!(
                "Reduced detail: rare stacks have no lines, and {:.1}% of the time is in stacks with {RARE_FRAMES}, \
                 so a function's time may be too low. The times of programs are exact.",
                100.0 * self.folded_ratio()
            )),
        };
        detail
            .into_iter()
            .chain(idle_notice(self.idle_threads))
            .chain(self.missing.iter().map(ToString::to_string))
            .collect()
    }

    /// Rare processes of one name become one, with PID 0, and rare names become one.
    fn pool_series(&mut self, threshold: u64) {
        let mut pooled = SeriesTable::default();
        let numbers = self.pooled_series(threshold, &mut pooled);
        let (counts, timed) = self.renumbered(|series, stack| Some((numbers[series as usize], stack)));
        (self.series, self.counts) = (pooled, counts.into_iter().collect());
        self.timed = self.timed.take().map(|_| timed);
        self.detail = Detail::Folded;
    }

    /// Numbers each series in `pooled`.
    fn pooled_series(&self, threshold: u64, pooled: &mut SeriesTable) -> Vec<u32> {
        let mut by_process = HashMap::<ProcessId, u64>::default();
        let mut by_comm = HashMap::<&str, u64>::default();
        let mut by_thread = HashMap::<&str, u64>::default();
        for entry in self.entries() {
            for total in [
                by_process.entry(entry.process.id).or_default(),
                by_comm.entry(&entry.process.comm).or_default(),
                by_thread.entry(entry.thread).or_default(),
            ] {
                *total = total.saturating_add(entry.count.samples);
            }
        }
        let is_common = |total: Option<&u64>| total.is_some_and(|&total| total >= threshold);
        let rare_thread = Arc::from(RARE_NAME);
        let renumber = |number| {
            let (series, process) = self.series.get(number);
            let thread = if is_common(by_thread.get(&*series.thread)) { &series.thread } else { &rare_thread };
            if is_common(by_process.get(&process.id)) {
                return pooled.intern(process, thread, series.outcome, series.gaps.clone());
            }
            let comm = if is_common(by_comm.get(&*process.comm)) { &process.comm } else { RARE_NAME };
            pooled.intern(&Arc::new(ProcessInfo::pool(comm, "")), thread, series.outcome, series.gaps.clone())
        };
        (0..self.series.all().len() as u32).map(renumber).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::examples::{process, seen, slice, timed};
    use crate::profile::Entry;
    use crate::profile_type::ProfileType;

    #[test]
    fn single_samples_follow_their_stacks_when_those_are_merged() {
        let (mut profile, app) = (Profile::with_limit(ProfileType::CPU, 1, 20_000).with_times(), process(1, "app"));
        for turn in 0..500 {
            let cold = timed(&app, &format!("main;vm:eval;cold{turn}"), 1, [turn]);
            profile.add(&slice(0, vec![cold, timed(&app, "main;vm:eval;hot", 2, [turn, turn])]));
        }
        let profile = profile.without(crate::HiddenFrames { interpreter: true, inlined: false });
        assert!(profile.has_all_times());
        let mut rare = 0;
        for sample in profile.timed() {
            let leaf = &profile.stacks.locations()[profile.stacks.walk(sample.stack).next().unwrap() as usize];
            rare += usize::from(&*leaf.lines[0].function == RARE_FRAMES);
            assert_eq!(&*leaf.lines[0].function == "hot", sample.at.tid == 2);
        }
        assert!(rare > 0);
    }

    #[test]
    fn a_full_profile_keeps_every_sample_and_its_hot_stacks() {
        const LIMIT: usize = 200_000;
        let mut profile = Profile::with_limit(ProfileType::CPU, 10_000_000, LIMIT);
        let server = process(1, "server");
        for turn in 0..5_000 {
            let job = process(100 + turn, "job");
            let mut stacks = vec![
                seen(&server, &format!("main;cold{turn};leaf"), 1),
                seen(&job, &format!("[truncated: budget];step{turn}"), 1),
            ];
            // A stack that turns up late must find room too.
            stacks.extend((turn >= 4_000).then(|| seen(&server, "main;hot", 50)));
            profile.add(&slice(0, stacks));
            assert!(profile.bytes() <= LIMIT);
        }
        assert_eq!(profile.total().samples, 60_000);
        let describe = |entry: &Entry<'_>| {
            let name = |number| &*profile.stacks.locations()[number as usize].lines[0].function;
            let mut names: Vec<_> = profile.stacks.walk(entry.stack).map(name).chain([&*entry.process.comm]).collect();
            names.reverse();
            names.join(";")
        };
        let stacks: Vec<_> = profile.entries().map(|entry| (describe(&entry), entry.count.samples)).collect();
        assert!(stacks.contains(&("server;main;hot".into(), 50_000)), "{stacks:?}");
        assert!(stacks.iter().any(|(stack, _)| stack == "server;main;[rare frames];leaf"));
        assert!(profile.detail == Detail::Folded && (0.1..=1.0 / 6.0).contains(&profile.folded_ratio()));
        assert!(stacks.iter().all(|(stack, _)| stack.starts_with("server") || stack.contains(";[truncated: budget];")));
    }
}
