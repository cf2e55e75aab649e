//! Writes crash reports, each with what its process ran before.

use std::hash::BuildHasher;

use foldhash::HashMap;
use profiler_model::{CrashReport, Profile};

use super::Writer;
use crate::db::crashes::{self, NewCrash};
use crate::query::crashes::BEFORE_CRASH;
use crate::signature::signature;
use crate::time::{nanos, timestamp};

const PROFILE_MEMORY: usize = 2 << 20;
/// Crashes are written together, with the next slice or once this many wait.
const BATCH: usize = 500;

impl Writer {
    /// A report `is_alone` if no slice will follow it.
    pub fn add_crash(&mut self, report: CrashReport, is_alone: bool) {
        self.crashes.push(report);
        if self.crashes.len() >= BATCH || is_alone {
            self.write_crashes();
        }
    }

    pub(super) fn write_crashes(&mut self) {
        if self.crashes.is_empty() {
            return;
        }
        let reports = std::mem::take(&mut self.crashes);
        let signatures: Vec<String> = reports.iter().map(signature).collect();
        let are_kept = within_quota(&signatures);
        let kept = reports.iter().zip(&are_kept).filter(|(_, is_kept)| **is_kept);
        let from_history = self.read_history(kept.map(|(report, _)| report));
        let batch = reports.into_iter().zip(signatures).zip(are_kept).map(|((report, signature), is_kept)| {
            let id = std::hash::RandomState::new().hash_one((report.time, report.process.id));
            let profile = is_kept.then(|| self.profile_before(&report, from_history.as_ref()));
            NewCrash { id: format!("{id:016x}"), signature, report, profile }
        });
        let batch: Vec<NewCrash> = batch.collect();
        self.backend.write(|db, appender| {
            for crash in &batch {
                crashes::insert(db, crash, appender.clock(db, nanos(crash.report.time))?)?;
            }
            crashes::limit_summaries(db)
        });
    }

    /// What these processes ran, if the windows in memory begin too late: after a restart, or on a very busy host.
    fn read_history<'a>(&mut self, reports: impl Iterator<Item = &'a CrashReport>) -> Option<Profile> {
        let reports: Vec<_> = reports.filter(|report| self.needs_history(report)).collect();
        if reports.is_empty() {
            return None;
        }
        let profile = self.snapshot_of_written().and_then(|history| history.finish()?.profile_before(&reports));
        profile.inspect_err(|error| tracing::warn!("cannot read what a process ran before its crash: {error}")).ok()
    }

    fn needs_history(&self, report: &CrashReport) -> bool {
        let oldest = self.recent.iter().chain(&self.open).next();
        oldest.is_none_or(|window| nanos(window.start) > nanos(report.time) - BEFORE_CRASH)
    }

    fn profile_before(&self, report: &CrashReport, from_history: Option<&Profile>) -> Profile {
        let (id, from) = (report.process.id, (nanos(report.time) - BEFORE_CRASH).max(0));
        let mut profile = Profile::with_limit(self.options.profile_type, self.options.period, PROFILE_MEMORY);
        (profile.start, profile.end) = (timestamp(from), report.time);
        let from_history = from_history.filter(|_| self.needs_history(report));
        let in_memory = self.recent.iter().chain(&self.open).filter(|_| from_history.is_none());
        for window in in_memory.chain(from_history) {
            if nanos(window.end) > from && window.series.has_process(id) {
                profile.merge(window, |process| process.id == id);
            }
        }
        profile.end = report.time;
        profile
    }
}

/// Whether each crash of a batch gets a report. The quota would cut down the others at once.
fn within_quota(signatures: &[String]) -> Vec<bool> {
    let mut totals = HashMap::<&str, (usize, usize)>::default();
    signatures.iter().for_each(|signature| totals.entry(signature).or_default().1 += 1);
    let is_kept = |signature| {
        let (seen, total) = totals.entry(signature).or_default();
        *seen += 1;
        *seen == 1 || *total - *seen + 1 < crashes::PER_SIGNATURE
    };
    signatures.iter().map(String::as_str).map(is_kept).collect()
}
