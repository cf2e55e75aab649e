//! Queries for stacks: how much detail they can afford, and so which sets they read.

use profiler_model::{Detail, MAX_TIMED_SAMPLES, Profile};
use profiler_support::capacity;

use super::plan::Plan;
use super::stacks::{Grouping, StackReader};
use super::{Covering, Query, Snapshot};
use crate::db::catalog::{Header, Table};
use crate::db::set_reader::SetReader;
use crate::db::summaries::{TIERS, cover};
use crate::error::{Error, Result};
use crate::time::timestamp;

/// What a query's profile may take before it is thinned.
const MEMORY: usize = 64 << 20;
/// The nodes of a quick answer. The page draws no more than a fraction of them at any zoom. An answer that has
/// lost detail already gets half as many.
const QUICK_NODES: usize = 120_000;
/// So many windows are looked at, to estimate which share of history a selector takes.
const PROBED_WINDOWS: usize = 16;

/// How long a query may take for the sake of detail. Past that it reads summaries, and its answer says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// Some tenths of a second.
    Quick,
    /// Some seconds.
    Thorough,
    /// As long as it takes. The answer is still thinned if it outgrows its memory.
    Full,
}

impl Effort {
    /// The nodes and counts that it may read.
    fn size(self) -> f64 {
        match self {
            Self::Quick => 0.5e6,
            Self::Thorough => 30e6,
            Self::Full => f64::INFINITY,
        }
    }
}

impl Snapshot {
    /// The selected samples, merged.
    pub fn profile(&self, query: &Query) -> Result<Covering<Profile>> {
        self.profile_with(query, Effort::Thorough)
    }

    /// The same, in as much detail as `effort` affords.
    pub fn profile_with(&self, query: &Query, effort: Effort) -> Result<Covering<Profile>> {
        self.grouped_profile(query, effort, Grouping::Process)
    }

    /// The same, with the processes of each name and executable as one.
    pub fn profile_by_program(&self, query: &Query, effort: Effort) -> Result<Covering<Profile>> {
        self.grouped_profile(query, effort, Grouping::Program)
    }

    fn grouped_profile(&self, query: &Query, effort: Effort, grouping: Grouping) -> Result<Covering<Profile>> {
        let plan = self.plan(query)?;
        let mut profile = read(&plan, effort, grouping, self.empty_profile())?;
        if effort == Effort::Quick {
            self.cancel.check()?;
            profile.thin_to(if profile.detail == Detail::Full { QUICK_NODES } else { QUICK_NODES / 2 });
        }
        Ok(plan.covering(profile))
    }

    /// The selected samples of exactly the query's range, in [`Profile::timed`] too.
    pub fn timed_profile(&self, query: &Query) -> Result<Covering<Profile>> {
        let plan = self.plan(&Query { exact: true, ..query.clone() })?.by_sample()?;
        Ok(plan.covering(read(&plan, Effort::Full, Grouping::Process, self.empty_profile().with_times())?))
    }

    /// All that is stored of the selected samples, in as much memory as that takes.
    #[cfg(any(test, feature = "bench"))]
    pub(crate) fn whole_profile(&self, query: &Query) -> Result<Profile> {
        read(
            &self.plan(query)?,
            Effort::Full,
            Grouping::Process,
            Profile::with_limit(self.profile_type, self.period, usize::MAX),
        )
    }

    fn empty_profile(&self) -> Profile {
        Profile::with_limit(self.profile_type, self.period, capacity::scaled(MEMORY))
    }
}

/// Adds the plan's samples to `profile`, which is empty.
fn read(plan: &Plan<'_>, effort: Effort, grouping: Grouping, profile: Profile) -> Result<Profile> {
    let (with_times, sets, mut stacks) =
        (profile.keeps_times(), choose_sets(plan, effort)?, StackReader::new(profile, grouping));
    let mut timed = 0;
    for ((db, _), sets) in plan.runs.iter().zip(sets) {
        let mut reader = SetReader::new(db);
        for set in &sets {
            plan.cancel.check()?;
            let index = reader.index(set)?;
            let selected = plan.select_rows(&index.rows);
            if !selected.contains(&true) {
                continue;
            } else if !plan.needs_samples(set) {
                stacks.add_counts(&mut reader, (set, &index), &selected, plan.share(set))?;
                continue;
            }
            let mut samples = plan.samples(&reader, set, &index)?;
            samples.retain(|sample| selected[sample.series as usize]);
            timed += samples.len();
            if with_times && timed > MAX_TIMED_SAMPLES {
                return Err(Error::TooManySamples);
            }
            stacks.add_samples(&mut reader, (set, &index), samples)?;
        }
    }
    let mut profile = stacks.finish();
    (profile.start, profile.end, profile.missing) = (timestamp(plan.from), timestamp(plan.to), plan.missing.clone());
    profile.idle_threads = plan.idle.count;
    Ok(profile)
}

/// For each database: its windows if `effort` affords them, and otherwise the narrowest summaries that it does.
fn choose_sets(plan: &Plan<'_>, effort: Effort) -> Result<Vec<Vec<Header>>> {
    let size = |sets: &[Vec<Header>]| sets.iter().flatten().map(|set| set.size as f64).sum::<f64>();
    let mut sets = Vec::from_iter(plan.runs.iter().map(|(_, windows)| windows.clone()));
    // Summaries don't have every process.
    if size(&sets) <= effort.size() || plan.selector.has_ids() {
        return Ok(sets);
    }
    let affordable = effort.size() / selected_share(plan)?;
    let summaries = plan.runs.iter().map(|(db, _)| Table::Summaries.all(db)).collect::<Result<Vec<_>>>()?;
    for (width, _) in TIERS {
        if size(&sets) <= affordable {
            break;
        }
        for (((_, windows), summaries), sets) in plan.runs.iter().zip(&summaries).zip(&mut sets) {
            let (cut, whole): (Vec<Header>, Vec<Header>) =
                windows.iter().partition(|window| plan.needs_samples(window));
            *sets = [cover(&whole, summaries, width), cut].concat();
            sets.sort_unstable_by_key(|set| set.id);
        }
    }
    Ok(sets)
}

/// An estimate of the share of the windows' size that is in the selected programs' blocks.
fn selected_share(plan: &Plan<'_>) -> Result<f64> {
    let (mut selected, mut all) = (1.0, 1.0);
    for (db, windows) in plan.runs.iter().filter(|_| !plan.selector.is_empty()) {
        let mut reader = SetReader::new(db);
        for window in windows.iter().step_by(windows.len() / PROBED_WINDOWS + 1) {
            let index = reader.index(window)?;
            let rows = plan.select_rows(&index.rows);
            for program in &index.programs {
                all += program.size as f64;
                selected += if rows[program.rows.clone()].contains(&true) { program.size as f64 } else { 0.0 };
            }
        }
    }
    Ok(selected / all)
}
