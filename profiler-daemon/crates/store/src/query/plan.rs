//! Which windows a query reads, and which of them it reads sample by sample.

use foldhash::HashMap;
use jiff::Timestamp;
use profiler_model::{Missing, ProfileType, TimedSample};
use rusqlite::Connection;

use super::idle::{Idle, is_off_cpu};
use super::wall::Sampled;
use super::{Cancel, Covering, Field, Query, Range, Selector, Snapshot};
use crate::codec::{Index, Row, type_of};
use crate::db::catalog::{Header, Table, WIDTHS};
use crate::db::levels::Level;
use crate::db::set_reader::SetReader;
use crate::db::{losses, migration};
use crate::error::{Error, Result};
use crate::time::{floor, nanos, timestamp};

/// The windows that a query reads.
pub struct Plan<'a> {
    /// The time that the answer covers.
    pub from: i64,
    pub to: i64,
    /// Each has the windows of one database, in order.
    pub runs: Vec<(&'a Connection, Vec<Header>)>,
    pub selector: Selector,
    pub cancel: &'a Cancel,
    pub missing: Vec<Missing>,
    pub profile_type: ProfileType,
    pub idle: Idle,
    /// Only for wall time.
    sampled: Option<Sampled>,
    /// The same time, but a widened end may lie in the future.
    bounds: (i64, i64),
    is_widened: bool,
    /// Whether every window is read sample by sample, and not only those that the bounds cut.
    is_by_sample: bool,
}

impl Plan<'_> {
    pub fn windows(&self) -> impl Iterator<Item = &Header> {
        self.runs.iter().flat_map(|(_, run)| run)
    }

    /// Whether every window still has its single samples.
    pub fn has_all_times(&self) -> bool {
        self.windows().all(Header::has_times)
    }

    /// Has every window read sample by sample.
    pub fn by_sample(self) -> Result<Self> {
        if self.has_all_times() { Ok(Self { is_by_sample: true, ..self }) } else { Err(Error::NoSampleTimes) }
    }

    /// Whether a window's counts won't do, so that [`Self::samples`] must be used.
    /// A summary is read only in place of whole windows, though its own bounds may lie outside the range.
    pub fn needs_samples(&self, window: &Header) -> bool {
        let has_idle = is_off_cpu(window) && !self.idle.tids.is_empty();
        let is_partly_sampled = window.has_times() && self.share(window) < 1.0;
        Level(window.level) != Level::SUMMARY
            && (self.is_by_sample || cuts(self.bounds, window) || has_idle || is_partly_sampled)
    }

    /// The share of a window's counts that the answer takes.
    pub fn share(&self, window: &Header) -> f64 {
        self.sampled.as_ref().filter(|_| !is_off_cpu(window)).map_or(1.0, |sampled| sampled.share_of(window))
    }

    /// For each of an index's rows, whether it is selected.
    pub fn select_rows(&self, rows: &[Row]) -> Vec<bool> {
        self.selector.select_rows(rows, |owner| self.idle.has(owner))
    }

    /// A window's samples that are in the range and of the selected thread ids. Each one's series is a row of `index`.
    pub fn samples(&self, reader: &SetReader<'_>, window: &Header, index: &Index) -> Result<Vec<TimedSample>> {
        let mut samples = reader.timed(window, index)?;
        if let Some(sampled) = self.sampled.as_ref().filter(|_| self.share(window) < 1.0) {
            samples.retain(|sample| sampled.has(sample.at.nanos));
        }
        if !self.idle.tids.is_empty() {
            samples.retain(|sample| !self.idle.tids.contains(&sample.at.tid));
        }
        if cuts(self.bounds, window) && is_off_cpu(window) {
            samples.retain_mut(|TimedSample { at, .. }| {
                let end = at.nanos.saturating_add_unsigned(at.value).min(self.bounds.1);
                at.nanos = at.nanos.max(self.bounds.0);
                at.value = end.saturating_sub(at.nanos).max(0).cast_unsigned();
                at.value > 0
            });
        } else if cuts(self.bounds, window) {
            samples.retain(|sample| (self.bounds.0..self.bounds.1).contains(&sample.at.nanos));
        }
        if self.selector.has(Field::Tid) {
            let mut known = HashMap::default();
            samples
                .retain(|sample| *known.entry(sample.at.tid).or_insert_with_key(|&tid| self.selector.matches_tid(tid)));
        }
        Ok(samples)
    }

    /// The nanoseconds in which a window was sampled, within the range and between `from` and `to`.
    pub fn recorded(&self, window: &Header, from: i64, to: i64) -> i64 {
        if self.profile_type == ProfileType::WALL && !is_off_cpu(window) {
            return 0;
        }
        let (from, to) = (from.max(self.bounds.0), to.min(self.bounds.1));
        let overlap = window.end.min(to).saturating_sub(window.start.max(from)).max(0);
        // Only a rolled-up window can have gaps, and it is never cut.
        if from <= window.start && window.end <= to { window.recorded } else { overlap }
    }

    pub fn range(&self) -> Range {
        Range { from: timestamp(self.from), to: timestamp(self.to) }
    }

    pub fn covering<T>(&self, answer: T) -> Covering<T> {
        let recorded = self.windows().fold(0.0, |sum, window| sum + self.recorded(window, 0, i64::MAX) as f64);
        let Self { profile_type, is_widened, .. } = *self;
        let (range, missing, idle_threads) = (self.range(), self.missing.clone(), self.idle.count);
        Covering { profile_type, range, is_widened, recorded_seconds: recorded / 1e9, missing, idle_threads, answer }
    }
}

/// Whether a part of the window lies outside `bounds`.
fn cuts(bounds: (i64, i64), window: &Header) -> bool {
    window.bounds().0 < bounds.0 || window.bounds().1 > bounds.1
}

impl Snapshot {
    /// Finds a query's windows.
    pub(super) fn plan(&self, query: &Query) -> Result<Plan<'_>> {
        let asked = (nanos(query.range.from), nanos(query.range.to));
        let from = floor(asked.0, WIDTHS[0]);
        let whole_windows = (from, (floor(asked.1 - 1, WIDTHS[0]) + WIDTHS[0]).max(from + WIDTHS[0]));
        let mut bounds = if query.exact { asked } else { whole_windows };
        let runs = self.databases.iter().map(|db| Ok((db, Table::Windows.all(db)?)));
        let mut runs = runs.collect::<Result<Vec<_>>>()?;
        let overlaps = |bounds: (i64, i64), window: &Header| {
            self.profile_type.includes(type_of(window.profile_type))
                && window.bounds().0 < bounds.1
                && window.bounds().1 > bounds.0
        };
        // A wide window widens the range, which may then take in narrow ones that a restart left beside it.
        loop {
            let before = bounds;
            for window in runs.iter().flat_map(|(_, run)| run) {
                if cuts(before, window) && !(query.exact && window.has_times()) && overlaps(before, window) {
                    bounds = (bounds.0.min(window.bounds().0), bounds.1.max(window.bounds().1));
                }
            }
            if bounds == before {
                break;
            }
        }
        let mut missing = Vec::new();
        for (db, run) in &mut runs {
            run.retain(|window| overlaps(bounds, window));
            missing.extend(losses::overlapping(db, bounds.0, bounds.1)?);
            missing.extend(migration::remaining(db)?.filter(|it| nanos(it.from) < bounds.1 && nanos(it.to) > bounds.0));
        }
        let waits = runs.iter().flat_map(|(_, run)| run).filter(|window| is_off_cpu(window));
        let sampled = (self.profile_type == ProfileType::WALL).then(|| Sampled::new(waits));
        if let Some(sampled) = &sampled {
            runs.iter_mut()
                .for_each(|(_, run)| run.retain(|window| is_off_cpu(window) || sampled.share_of(window) > 0.0));
        }
        // The open window reaches only as far as its samples.
        let ends = runs.iter().flat_map(|(_, run)| run).map(|window| window.end);
        let (from, to) = (bounds.0, bounds.1.min(ends.fold(nanos(Timestamp::now()).max(asked.1), i64::max)));
        let (from, to) = (from.max(self.extent.0.min(asked.0)), to.min(self.extent.1.max(asked.1)));
        let (selector, profile_type, is_widened) = (query.selector.clone(), self.profile_type, (from, to) != asked);
        let (cancel, missing) = (&self.cancel, losses::joined(missing));
        let (idle, is_by_sample) = (Idle::default(), false);
        let mut plan = Plan {
            from,
            to,
            runs,
            selector,
            cancel,
            missing,
            profile_type,
            idle,
            sampled,
            bounds,
            is_widened,
            is_by_sample,
        };
        if query.hides_idle {
            plan.idle = Idle::find(&plan.runs, &plan.selector, plan.cancel)?;
        }
        if query.selector.has(Field::Tid) { plan.by_sample() } else { Ok(plan) }
    }
}
