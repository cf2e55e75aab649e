//! Makes weeks of history out of a short real recording, for `cargo xtask bench`.
//!
//! A week of 128 cores is six billion samples. So some hours are written as a daemon would write them, are thinned to
//! their share of the size limit, and are copied over the week. The last 20 minutes or more are written in full again.

mod generator;

use std::ops::Range as Span;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use profiler_model::{FunctionTimes, Profile, ProfileType};
use profiler_support::capacity::{self, Capacity};
use profiler_support::footprint::cpu_nanos;
use rusqlite::Connection;

use self::generator::{Generator, PERIOD};
use crate::codec::encode_profile;
use crate::db::appender::Appender;
use crate::db::catalog::{self, Header, Table, WIDTHS};
use crate::db::upkeep::Limits;
use crate::db::{copy, pressure, retention};
use crate::file::Directory;
use crate::time::{SECOND, floor, nanos, timestamp};
use crate::writer::Writer;
use crate::{Archive, Cancel, Options, Query, Range, Saved, Selector};

const HOUR: i64 = 3600 * SECOND;
const WEEK: i64 = 7 * 24 * HOUR;
/// The default size limit, for each week.
const WEEK_BYTES: u64 = 1 << 30;
/// The hours are first written within so many times their share. In the share itself, the open windows and the
/// dictionaries would crowd out the rest, though a week has those only once.
const HEADROOM: u64 = 4;
/// Format 1 began a new dictionary when its profile took this much memory.
const SEGMENT_MEMORY: usize = 12 << 20;

/// Fills a directory in `target` for each of `days`, named by that number. `hours` is even, and says how many are
/// really written. It prints its figures as rows of a table, and last the time at which the histories end.
pub fn synthesize(recording: &Path, target: &Path, cores: u16, hours: u16, days: &[u16]) -> Result<()> {
    ensure!(!target.exists(), "{} exists already", target.display());
    ensure!(hours > 0 && hours.is_multiple_of(2), "summaries span two hours, so the hours must be even");
    capacity::set(Capacity { cpus: cores.into(), ..Capacity::default() });
    let mut generator = Generator::new(&read_recording(recording)?, cores.into());
    let (end, length) = (floor(nanos(Timestamp::now()), WIDTHS[1]) - WIDTHS[1] / 2, i64::from(hours) * HOUR);
    print_variety(&mut generator, end);

    let (model, start) = (target.join("model"), floor(end, 2 * HOUR) - length);
    let mut truths = Vec::from_iter((0..hours).map(|_| FunctionTimes::default()));
    let note_truth = |it: &Profile| truths[((nanos(it.start) - start) / HOUR) as usize].add(&it.stacks, &it.counts);
    let windows = starts(start..start + length).map(|start| generator.window(start, WIDTHS[0], false));
    let cost = write(&model, HEADROOM * share(length), windows.inspect(note_truth))?;
    let before = cpu_nanos();
    age(&model, start + length, share(length))?;
    let micros = (cost.cpu_nanos + cpu_nanos() - before) as f64 / cost.samples as f64 / 1e3;
    println!("| The store's CPU time for a sample, with thinning | {micros:.1} µs |");
    println!("| The longest write | {:.1} s |", cost.longest_write.as_secs_f64());

    for &days in days {
        let (directory, all) = (target.join(days.to_string()), i64::from(days) * 24 * HOUR);
        let recent = floor(end - 2 * WIDTHS[2], WIDTHS[2]);
        repeat(&model, &directory, start..start + length, end - all..recent)?;
        write(&directory, share(all), starts(recent..end).map(|start| generator.window(start, WIDTHS[0], true)))?;
        if all == WEEK {
            let windows = Table::Windows.all(&Connection::open(directory.join("history.db"))?)?;
            let held: i64 = windows.iter().map(|window| window.recorded).sum();
            println!("| Days that 1 GiB holds, of 7 | {:.1} |", held as f64 / (24 * HOUR) as f64);
            print_accuracy(&directory, floor(end - all, 2 * HOUR) + length, &truths)?;
        }
    }
    println!("{}", end / SECOND);
    Ok(())
}

/// The size limit for `length` of history.
fn share(length: i64) -> u64 {
    (WEEK_BYTES as f64 * length as f64 / WEEK as f64) as u64
}

/// When each window of `span` starts.
fn starts(span: Span<i64>) -> impl Iterator<Item = i64> {
    span.step_by(WIDTHS[0] as usize)
}

fn read_hours(directory: &Path, range: Span<i64>) -> Result<Profile> {
    let archive = Archive::new(vec![Saved::history(&directory.join("history.db"))?]).context("there are no samples")?;
    let range = Range { from: timestamp(range.start), to: timestamp(range.end) };
    let query = Query { range, selector: Selector::default(), exact: false, hides_idle: false };
    Ok(archive.read(ProfileType::CPU, &Cancel::default(), |history| history.whole_profile(&query))?)
}

fn read_recording(directory: &Path) -> Result<Profile> {
    let recording = read_hours(directory, 0..i64::MAX)?;
    let once = recording.counts.all().iter().filter(|counted| counted.count.samples == 1).count() as u64;
    let samples = recording.total().samples;
    println!("| Recorded samples; those with a stack seen once | {samples}; {}% |", 100 * once / samples.max(1));
    Ok(recording)
}

/// Prints what one segment of format 1 would take, for a week.
fn print_variety(generator: &mut Generator, start: i64) {
    let (mut segment, mut windows) = (Profile::with_limit(ProfileType::CPU, PERIOD, usize::MAX), 0);
    while segment.bytes() < SEGMENT_MEMORY {
        segment.merge(&generator.window(start, SECOND, false), |_| true);
        windows += 1;
    }
    let week = encode_profile(&segment).len() as f64 * (WEEK / SECOND) as f64 / f64::from(windows);
    println!("| A week in format 1, from one segment | {:.0} GiB |", week / WEEK_BYTES as f64);
}

/// What the store spent on some windows.
#[derive(Default)]
struct Cost {
    samples: u64,
    cpu_nanos: u64,
    longest_write: Duration,
}

fn write(directory: &Path, max_bytes: u64, windows: impl Iterator<Item = Profile>) -> Result<Cost> {
    let (directory, profile_type, retention) = (directory.into(), ProfileType::CPU, Duration::MAX);
    let mut writer = Writer::open(Options { directory, profile_type, period: PERIOD, retention, max_bytes })?;
    let mut cost = Cost::default();
    for window in windows {
        let (before, began) = (cpu_nanos(), Instant::now());
        writer.write_window(&window, WIDTHS[0]);
        cost.samples += window.total().samples;
        cost.cpu_nanos += cpu_nanos() - before;
        cost.longest_write = cost.longest_write.max(began.elapsed());
    }
    writer.close();
    Ok(cost)
}

/// Makes the history in `model`, which ends at `end`, two days old, and has it thinned to `bytes`. It leaves the room
/// that newer windows would take.
fn age(model: &Path, end: i64, bytes: u64) -> Result<()> {
    let mut db = Directory::new(model).open(1 << 20)?;
    let (change, mut appender) = (db.transaction()?, Appender::new(WEEK_BYTES, false));
    let mut later = Profile::new(ProfileType::CPU, PERIOD);
    (later.start, later.end) = (timestamp(end + 48 * HOUR), timestamp(end + 48 * HOUR + WIDTHS[0]));
    appender.append(&change, &later, WIDTHS[0])?;
    let later = catalog::newest(&change)?.context("no window was written")?;
    change.execute("CREATE TABLE reserved AS SELECT zeroblob(?)", [pressure::recent_bytes(bytes).cast_signed()])?;
    // The windows are all rolled up before any is thinned further, as they are when they age one by one.
    for bytes in [u64::MAX, bytes] {
        appender.upkeep_due = later.clock;
        while appender.upkeep_due <= later.clock {
            retention::run(&change, &mut appender, Limits { age: i64::MAX, bytes })?;
        }
    }
    Table::Windows.delete(&change, &[later])?;
    change.commit()?;
    Directory::close(db);
    Ok(())
}

/// Compares the hours from `start` on with `truths`, in each self or total time that is at least 0.1% of its hour.
fn print_accuracy(directory: &Path, start: i64, truths: &[FunctionTimes]) -> Result<()> {
    let mut errors = Vec::new();
    for (hour, truth) in (0..).zip(truths) {
        let (mut found, stored) =
            (FunctionTimes::default(), read_hours(directory, start + hour * HOUR..start + (hour + 1) * HOUR)?);
        found.add(&stored.stacks, &stored.counts);
        let pairs =
            truth.iter().flat_map(|(name, it)| [(it.own, found.get(name).own), (it.total, found.get(name).total)]);
        let least = stored.total().samples.div_ceil(1_000);
        let hot = pairs.filter(|&(truth, _)| truth >= least.max(1));
        errors.extend(hot.map(|(truth, found)| truth.abs_diff(found) as f64 / truth as f64));
    }
    errors.sort_by(f64::total_cmp);
    let (within, worst) = (errors.partition_point(|&error| error <= 0.05), errors.last().unwrap_or(&0.0));
    println!("| Times of 0.1% of an hour that are within 5% | {within} of {} |", errors.len());
    println!("| Their median and worst error | {:.1}%, {:.1}% |", 100.0 * errors[errors.len() / 2], 100.0 * worst);
    Ok(())
}

/// Fills `span` in a new history with copies of the one in `model`, which covers `covered`.
fn repeat(model: &Path, directory: &Path, covered: Span<i64>, span: Span<i64>) -> Result<()> {
    let (source, length) = (Connection::open(model.join("history.db"))?, covered.end - covered.start);
    let mut target = Directory::new(directory).open(1 << 20)?;
    for start in (floor(span.start, 2 * HOUR)..span.end).step_by(length as usize) {
        let (change, by) = (target.transaction()?, start - covered.start);
        copy::copy_sets(&source, &change, |old| {
            let (id, first) = (old.id + by / 1_000, old.first + by / 1_000);
            Header { id, first, start: old.start + by, end: old.end + by, clock: old.clock + by, ..old }
        })?;
        for table in [Table::Windows, Table::Summaries] {
            table.delete(&change, &table.select(&change, "WHERE end <= ? OR end > ?", [span.start, span.end])?)?;
        }
        change.commit()?;
    }
    Directory::close(target);
    Ok(())
}
