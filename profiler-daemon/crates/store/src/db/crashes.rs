//! Writing crashes, under quotas that make a crash loop push out only its own.
//!
//! Past a quota a report is cut down to its summary, which still says whose crash it was. Past another, a summary
//! becomes a count in the tally of its signature and minute.

use std::sync::Arc;

use profiler_model::{CrashFrame, CrashReport, FrameKind, Location, Profile};
use rusqlite::{Connection, params};

use super::statement::{execute, value};
use crate::error::Result;
use crate::time::{SECOND, floor, nanos};
use crate::{codec, signature};

/// Reports kept of one signature, of one program, and in all.
pub const PER_SIGNATURE: usize = 20;
const PER_PROGRAM: usize = 200;
const IN_ALL: usize = 2_000;
/// Summaries kept of one program, and in all. A query with selectors decodes each one in its range.
pub const SUMMARIES_PER_PROGRAM: u32 = 10_000;
const SUMMARIES_IN_ALL: u32 = 30_000;
/// Steps kept of one stack. Cycles are folded already, so only a stack without one is longer.
const MAX_STEPS: usize = 10_000;

pub const ADD_TO_TALLY: &str = "ON CONFLICT DO UPDATE SET count = count + excluded.count,
    first = min(first, excluded.first), last = max(last, excluded.last), clock = max(clock, excluded.clock)";

/// A crash that waits to be written.
pub struct NewCrash {
    pub id: String,
    pub signature: String,
    pub report: CrashReport,
    /// `None` for a crash of which only the summary is kept.
    pub profile: Option<Profile>,
}

/// Adds a crash, and cuts down any report that this puts over a quota. [`limit_summaries`] must follow.
pub fn insert(db: &Connection, crash: &NewCrash, clock: i64) -> Result<()> {
    let NewCrash { id, signature, report, profile } = crash;
    let (program, time) = (signature::program(report), nanos(report.time));
    let mut brief = report.clone();
    brief.oom.iter_mut().for_each(|kill| kill.allocation = None);
    let summary = codec::encode_report(&brief, &signature::top_frames(report));
    let Some(profile) = profile else {
        let row = params![id, program, signature, time, clock, summary];
        return execute(db, "INSERT INTO crash_summaries VALUES (?, ?, ?, ?, ?, ?)", row).map(drop);
    };

    let mut frames: Vec<_> = report.frames.iter().take(MAX_STEPS).cloned().collect();
    frames.extend((report.frames.len() > MAX_STEPS).then(|| marker("[truncated: report size]")));
    let (whole, profile) = (codec::encode_report(report, &frames), codec::encode_profile(profile));
    let row = params![id, program, signature, time, clock, summary, whole, profile];
    execute(db, "INSERT INTO crashes VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)?;

    let count = |sql, params: &[&dyn rusqlite::ToSql]| value::<u32>(db, sql, params).map(|count| count as usize);
    while count("SELECT count(*) FROM crashes WHERE program = ? AND signature = ?", &[&program, signature])?
        > PER_SIGNATURE
    {
        evict_of_signature(db, program, signature)?;
    }
    while count("SELECT count(*) FROM crashes WHERE program = ?", &[&program])? > PER_PROGRAM {
        evict_of_program(db, program)?;
    }
    while count("SELECT count(*) FROM crashes", &[])? > IN_ALL {
        evict(db)?;
    }
    Ok(())
}

/// A frame that is a statement about the report.
pub fn marker(text: &str) -> CrashFrame {
    CrashFrame::At(Arc::new(Location::named(FrameKind::Marker, text)))
}

/// Cuts down a report of the program that has most.
fn evict(db: &Connection) -> Result<()> {
    let sql = "SELECT program FROM crashes GROUP BY program ORDER BY count(*) DESC, min(rowid) LIMIT 1";
    evict_of_program(db, &value::<String>(db, sql, [])?)
}

/// Cuts down a report of the program's signature that has most.
fn evict_of_program(db: &Connection, program: &str) -> Result<()> {
    let sql =
        "SELECT signature FROM crashes WHERE program = ? GROUP BY signature ORDER BY count(*) DESC, min(rowid) LIMIT 1";
    evict_of_signature(db, program, &value::<String>(db, sql, [program])?)
}

/// Cuts down the second oldest report, since the first of a loop often shows what began it.
fn evict_of_signature(db: &Connection, program: &str, signature: &str) -> Result<()> {
    let sql = "SELECT rowid FROM crashes WHERE program = ? AND signature = ? ORDER BY rowid LIMIT 3";
    let oldest: Vec<i64> =
        db.prepare_cached(sql)?.query_map([program, signature], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?;
    let ([_, row, _] | [row, ..]) = oldest[..] else { return Ok(()) };
    let sql =
        "INSERT INTO crash_summaries SELECT id, program, signature, time, clock, summary FROM crashes WHERE rowid = ?";
    execute(db, sql, [row])?;
    execute(db, "DELETE FROM crashes WHERE rowid = ?", [row]).map(drop)
}

/// Tallies the summaries that are over their quotas.
pub fn limit_summaries(db: &Connection) -> Result<()> {
    tally_all_but(db, SUMMARIES_PER_PROGRAM, SUMMARIES_IN_ALL)
}

/// Tallies the oldest summaries of the programs that have most, until both limits hold.
fn tally_all_but(db: &Connection, per_program: u32, in_all: u32) -> Result<()> {
    loop {
        let total: u32 = value(db, "SELECT count(*) FROM crash_summaries", [])?;
        if total <= per_program.min(in_all) {
            return Ok(());
        }
        let sql = "SELECT program, count(*) FROM crash_summaries GROUP BY program ORDER BY count(*) DESC LIMIT 1";
        let (program, own): (String, u32) = db.prepare_cached(sql)?.query_row([], |row| row.try_into())?;
        let excess = own.saturating_sub(per_program).max(total.saturating_sub(in_all).min(own.div_ceil(2)));
        if excess == 0 {
            return Ok(());
        }
        let sql = "DELETE FROM crash_summaries
                   WHERE rowid IN (SELECT rowid FROM crash_summaries WHERE program = ? ORDER BY clock, rowid LIMIT ?)
                   RETURNING signature, time, clock";
        let deleted: Vec<(String, i64, i64)> = db
            .prepare_cached(sql)?
            .query_map(params![program, excess], |row| row.try_into())?
            .collect::<rusqlite::Result<_>>()?;
        let sql = format!("INSERT INTO crash_tallies VALUES (?, ?, 1, ?, ?, ?) {ADD_TO_TALLY}");
        for (signature, time, clock) in deleted {
            execute(db, &sql, params![signature, floor(time, 60 * SECOND), time, time, clock])?;
        }
    }
}

/// Deletes what is older than `clock`.
pub fn expire(db: &Connection, clock: i64) -> Result<()> {
    for table in ["crashes", "crash_summaries", "crash_tallies"] {
        execute(db, &format!("DELETE FROM {table} WHERE clock < ?"), [clock])?;
    }
    Ok(())
}

/// Cuts down reports until they take no more than `bytes`. Summaries and tallies may each take a quarter of that.
pub fn shrink_to(db: &Connection, bytes: u64) -> Result<()> {
    const SUMMARY_BYTES: u64 = 768;
    const TALLY_BYTES: u64 = 128;
    let sql = "SELECT total(length(summary) + length(report) + length(profile) + 256) FROM crashes";
    while value::<f64>(db, sql, [])? > bytes as f64 {
        evict(db)?;
    }
    tally_all_but(db, SUMMARIES_PER_PROGRAM, (bytes / 4 / SUMMARY_BYTES).min(SUMMARIES_IN_ALL.into()) as u32)?;
    let sql = "DELETE FROM crash_tallies WHERE clock < (SELECT clock FROM crash_tallies ORDER BY clock DESC LIMIT 1 OFFSET ?)";
    execute(db, sql, [(bytes / 4 / TALLY_BYTES).cast_signed()]).map(drop)
}
