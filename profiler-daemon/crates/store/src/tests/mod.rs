//! The store as its callers see it, on real files.

mod crashes;
mod cursors;
mod damage;
mod exact;
mod faults;
mod formats;
mod history;
mod pressure;
mod summaries;

use std::path::{Path, PathBuf};
use std::time::Duration;

use profiler_export::folded_text as folded;
use profiler_model::examples::{PERIOD, at, seen};
use profiler_model::{ProcessInfo, Profile, ProfileType, StackCount};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::db::catalog::{Header, Table};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

fn options(directory: &Path) -> Options {
    Options {
        directory: directory.to_owned(),
        profile_type: ProfileType::CPU,
        period: PERIOD,
        retention: Duration::from_secs(7 * DAY as u64),
        max_bytes: 1 << 30,
    }
}

/// A directory in memory, where the thousands of commits of a test need not wait for a disk.
fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}

/// Adds the whole window that starts at `start`.
fn add_window(store: &Store, start: i64, stacks: Vec<StackCount>) {
    store.add_slice(Slice { profile_type: ProfileType::CPU, start: at(start), end: at(start + 10), stacks });
}

fn between(from: i64, to: i64) -> Query {
    Query {
        range: Range { from: at(from), to: at(to) },
        selector: Selector::default(),
        exact: false,
        hides_idle: false,
    }
}

fn everything() -> Query {
    between(-1_000 * DAY, 1_000 * DAY)
}

fn selecting(field: Field, pattern: &str) -> Query {
    let mut query = everything();
    query.selector.add(field, pattern.to_owned());
    query
}

fn profile(store: &Store, query: &Query) -> Profile {
    store.read(|history| history.profile(query)).unwrap().answer
}

fn stacks(store: &Store, query: &Query) -> String {
    folded(&profile(store, query))
}

/// Samples that seldom share a stack: some dozens of functions call one another from three lines each.
fn varied(process: &Arc<ProcessInfo>, samples: usize, seed: u64) -> Vec<StackCount> {
    let mut random = StdRng::seed_from_u64(seed);
    let frames = Vec::from_iter((0..120).map(|at| profiler_model::examples::frame(&format!("f{}@f.c:{at}", at / 3))));
    let template = seen(process, "main", 1);
    let sample = |_| {
        let calls = Vec::from_iter((0..6).map(|depth| frames[random.random_range(0..20 * (depth + 1))].clone()));
        StackCount { stack: [&template.stack[..], &calls].concat().into(), ..template.clone() }
    };
    (0..samples).map(sample).collect()
}

fn rows(directory: &Path, table: Table) -> Vec<Header> {
    table.all(&rusqlite::Connection::open(directory.join("history.db")).unwrap()).unwrap()
}

/// The damaged files that were kept.
fn set_aside(directory: &Path) -> Vec<PathBuf> {
    let files = std::fs::read_dir(directory).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.to_string_lossy().contains(".corrupt-") && path.to_string_lossy().ends_with('Z')).collect()
}

/// The sets of blobs that no window or summary needs.
fn unused_sets(directory: &Path) -> Vec<i64> {
    let used = [Table::Windows, Table::Summaries].map(|table| rows(directory, table)).concat();
    let (db, mut sets) = (rusqlite::Connection::open(directory.join("history.db")).unwrap(), Vec::new());
    db::blobs::each(&db, |key, _| {
        sets.push(key.set());
        Ok(())
    })
    .unwrap();
    sets.retain(|&set| !used.iter().any(|header| header.blobs == set || header.dictionary == set));
    sets
}
