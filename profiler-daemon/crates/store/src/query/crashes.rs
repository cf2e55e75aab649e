//! Reading crashes: reports, summaries and tallies.

use std::cmp::Reverse;

use foldhash::HashMap;
use jiff::Timestamp;
use profiler_model::{CrashReport, Profile, ProfileType};
use rusqlite::OptionalExtension;

use super::{Field, Query, Range, Selector, Snapshot};
use crate::codec::{decode_profile, decode_report};
use crate::db::crashes::marker;
use crate::error::Result;
use crate::time::{SECOND, nanos, timestamp};

/// How far back a crash's profile reaches. It is widened to whole windows.
pub const BEFORE_CRASH: i64 = 30 * SECOND;

/// The selected crashes.
#[derive(Debug)]
pub struct Crashes {
    /// Latest first.
    pub groups: Vec<CrashGroup>,
    /// Further crashes that may or may not be selected, since only their signature and minute are left.
    pub uncounted: u64,
}

/// The crashes of one signature.
#[derive(Debug)]
pub struct CrashGroup {
    /// What they share.
    pub signature: String,
    /// How many are known to be selected.
    pub count: u64,
    /// Whether some of [`Crashes::uncounted`] have this signature.
    pub is_lower_bound: bool,
    /// When the first was.
    pub first: Timestamp,
    /// When the last was.
    pub last: Timestamp,
    /// By id, newest first and never none: those with a kept report, and the newest of all. Their frames are just those
    /// that the signature is made of.
    pub reports: Vec<(String, CrashReport)>,
}

/// One report.
#[derive(Debug)]
pub struct StoredCrash {
    /// Its group.
    pub signature: String,
    /// The report.
    pub report: CrashReport,
    /// What the process did before.
    pub profile: Profile,
}

/// A row of `crashes` or of `crash_summaries`.
struct Known {
    id: String,
    signature: String,
    time: i64,
    has_report: bool,
    summary: Vec<u8>,
}

/// A row of `crash_tallies`.
struct Tally {
    signature: String,
    count: u64,
    first: i64,
    last: i64,
}

impl Tally {
    /// Whether the query selects every crash of it.
    fn is_within(&self, query: &Query) -> bool {
        query.selector.is_empty() && nanos(query.range.from) <= self.first && self.last <= nanos(query.range.to)
    }
}

impl Snapshot {
    /// The selected crashes by signature.
    pub fn crashes(&self, query: &Query) -> Result<Crashes> {
        let mut by_signature = HashMap::<String, (Vec<Known>, Vec<Tally>)>::default();
        for crash in self.known_crashes(query)? {
            by_signature.entry(crash.signature.clone()).or_default().0.push(crash);
        }
        for tally in self.tallies(query.range)? {
            by_signature.entry(tally.signature.clone()).or_default().1.push(tally);
        }
        let mut found = Crashes { groups: Vec::new(), uncounted: 0 };
        for (signature, (mut known, tallies)) in by_signature {
            known.sort_by_key(|crash| Reverse(crash.time));
            let (within, unsure): (Vec<_>, Vec<_>) = tallies.into_iter().partition(|tally| tally.is_within(query));
            let listed = known.iter().enumerate().filter(|(position, crash)| *position == 0 || crash.has_report);
            let listed = listed.map(|(_, crash)| Ok((crash.id.clone(), decode_report(&crash.summary)?)));
            let mut reports = listed.collect::<Result<Vec<_>>>()?;
            if reports.is_empty() && !within.is_empty() {
                reports.extend(self.newest_report(&signature)?);
            }
            let sum = |tallies: &[Tally]| tallies.iter().fold(0_u64, |sum, tally| sum.saturating_add(tally.count));
            found.uncounted += sum(&unsure) + if reports.is_empty() { sum(&within) } else { 0 };
            let times = known.iter().map(|crash| crash.time).chain(within.iter().flat_map(|it| [it.first, it.last]));
            if let (Some(first), Some(last), false) = (times.clone().min(), times.max(), reports.is_empty()) {
                found.groups.push(CrashGroup {
                    signature,
                    count: known.len() as u64 + sum(&within),
                    is_lower_bound: !unsure.is_empty(),
                    first: timestamp(first),
                    last: timestamp(last),
                    reports,
                });
            }
        }
        found.groups.sort_unstable_by(|a, b| b.last.cmp(&a.last).then_with(|| a.signature.cmp(&b.signature)));
        Ok(found)
    }

    /// Gives `visit` the times of the selected crashes, each with a count. Those of a tally are spread evenly from its
    /// first to its last.
    pub(super) fn crash_times(&self, query: &Query, mut visit: impl FnMut(i64, u64)) -> Result<()> {
        const MAX_PARTS: u64 = 60;
        self.known_crashes(query)?.iter().for_each(|crash| visit(crash.time, 1));
        let range = nanos(query.range.from)..=nanos(query.range.to);
        let tallies = if query.selector.is_empty() { self.tallies(query.range)? } else { Vec::new() };
        for Tally { count, first, last, .. } in tallies {
            let parts = count.min(MAX_PARTS);
            for part in 0..parts {
                let time = first.saturating_add(last.saturating_sub(first) / (parts as i64 - 1).max(1) * part as i64);
                if range.contains(&time) {
                    visit(time, count / parts + u64::from(part < count % parts));
                }
            }
        }
        Ok(())
    }

    fn known_crashes(&self, query: &Query) -> Result<Vec<Known>> {
        let sql = "SELECT id, signature, time, true, summary FROM crashes WHERE time BETWEEN ?1 AND ?2 UNION ALL
                   SELECT id, signature, time, false, summary FROM crash_summaries WHERE time BETWEEN ?1 AND ?2";
        let mut known = Vec::new();
        for db in &self.databases {
            let range = [nanos(query.range.from), nanos(query.range.to)];
            for row in db.prepare(sql)?.query_map(range, |row| row.try_into())? {
                let (id, signature, time, has_report, summary): (_, _, _, _, Vec<u8>) = row?;
                let matches = |report: CrashReport| {
                    query.selector.matches(&report.process, &report.thread) && query.selector.matches_tid(report.tid)
                };
                if query.selector.is_empty() || matches(decode_report(&summary)?) {
                    known.push(Known { id, signature, time, has_report, summary });
                }
            }
        }
        Ok(known)
    }

    fn tallies(&self, range: Range) -> Result<Vec<Tally>> {
        let sql = "SELECT signature, count, first, last FROM crash_tallies WHERE last >= ? AND first <= ?";
        let mut tallies = Vec::new();
        for db in &self.databases {
            for row in db.prepare(sql)?.query_map([nanos(range.from), nanos(range.to)], |row| row.try_into())? {
                let (signature, count, first, last): (_, u32, _, _) = row?;
                tallies.push(Tally { signature, count: count.into(), first, last });
            }
        }
        Ok(tallies)
    }

    /// Stands for a signature of which the range has only tallies.
    fn newest_report(&self, signature: &str) -> Result<Option<(String, CrashReport)>> {
        let sql = "SELECT id, summary FROM crashes WHERE signature = ? ORDER BY time DESC LIMIT 1";
        for db in self.databases.iter().rev() {
            let row: Option<(String, Vec<u8>)> =
                db.prepare_cached(sql)?.query_row([signature], |row| row.try_into()).optional()?;
            if let Some((id, summary)) = row {
                return Ok(Some((id, decode_report(&summary)?)));
            }
        }
        Ok(None)
    }

    /// The crash with this id. If only its summary is kept, its frames say so and its profile comes from the windows.
    pub fn crash(&self, id: &str) -> Result<Option<StoredCrash>> {
        let sql = "SELECT signature, report, profile FROM crashes WHERE id = ?1
                   UNION ALL SELECT signature, summary, NULL FROM crash_summaries WHERE id = ?1";
        for db in &self.databases {
            let row: Option<(String, Vec<u8>, Option<Vec<u8>>)> =
                db.query_row(sql, [id], |row| row.try_into()).optional()?;
            let Some((signature, report, profile)) = row else { continue };
            let mut report = decode_report(&report)?;
            let profile = match profile {
                Some(profile) => decode_profile(&profile, ProfileType::CPU)?,
                None => {
                    report.frames.push(marker("[truncated: only the frames of its signature were kept]"));
                    self.profile_before(&[&report])?
                }
            };
            return Ok(Some(StoredCrash { signature, report, profile }));
        }
        Ok(None)
    }

    /// What these processes ran from [`BEFORE_CRASH`] before the first of their crashes until the last.
    pub(crate) fn profile_before(&self, reports: &[&CrashReport]) -> Result<Profile> {
        let mut selector = Selector::default();
        reports.iter().for_each(|report| selector.add(Field::Process, report.process.id.to_string()));
        let times = reports.iter().map(|report| nanos(report.time));
        let (from, to) = (times.clone().min().unwrap_or(0) - BEFORE_CRASH, times.max().unwrap_or(0));
        let range = Range { from: timestamp(from.max(0)), to: timestamp(to) };
        Ok(self.profile(&Query { range, selector, exact: false, hides_idle: false })?.answer)
    }
}
