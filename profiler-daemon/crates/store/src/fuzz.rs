//! The fuzz harnesses of the store's blobs and of its file.

use std::io::sink;

use profiler_export::{self as export, Format};
use profiler_model::{ProfileType, examples};
use rusqlite::Connection;

pub use crate::codec::v1::fuzz::*;
use crate::db::appender::Appender;
use crate::db::catalog::{self, WIDTHS};
use crate::db::retention;
use crate::db::upkeep::Limits;
use crate::db::{self, blobs};
use crate::{Field, Query, Range, Selector, Snapshot, file};

fn add_window(db: &Connection, appender: &mut Appender, second: i64) -> crate::Result<()> {
    let stacks = ["main;py:run;vm:call+inlined;k:read", "main;j:hot;j:hot", "[truncated: budget];main"];
    let seen =
        (1..).zip(stacks).map(|(pid, it)| examples::timed(&examples::process(pid, "app"), it, pid, [second * 1_000]));
    let mut window = profiler_model::Profile::new(ProfileType::CPU, examples::PERIOD).with_times();
    window.add(&examples::slice(second, seen.collect()));
    appender.append(db, &window, WIDTHS[0])
}

fn one_window() -> Connection {
    let db = db::in_memory().expect("memory takes a database");
    add_window(&db, &mut Appender::new(u64::MAX, false), 0).expect("memory takes a window");
    db
}

/// Whatever a query gives can be written in any format.
fn query(db: Connection, choice: usize) {
    let range = Range { from: examples::at(-60), to: examples::at(60) };
    let (query, history) = (
        Query { range, selector: Selector::default(), exact: true, hides_idle: false },
        Snapshot::new(vec![db], ProfileType::CPU, 1),
    );
    let _ = (history.processes(&query, 9), history.timeline(&query, None, Some((Field::Tid, 2))));
    for found in [history.profile(&query), history.timed_profile(&query)].into_iter().flatten() {
        let _ = export::write(&found.answer, Format::ALL[choice % Format::ALL.len()], &mut sink());
    }
}

/// Inputs for [`stored_blob`].
pub fn example_blobs() -> Vec<Vec<u8>> {
    let mut inputs = Vec::new();
    let add = |_, body: &[u8]| {
        inputs.push([&[inputs.len() as u8], body].concat());
        Ok(())
    };
    blobs::each(&one_window(), add).expect("it was just written");
    inputs
}

/// The first byte picks a blob of a window, and the rest takes its place, with a checksum that is right. The window
/// is then queried, or thinned and queried.
pub fn stored_blob(input: &[u8]) {
    let (Some((&choice, body)), db, mut keys) = (input.split_first(), one_window(), Vec::new()) else { return };
    let add = |key, _: &[u8]| {
        keys.push(key);
        Ok(())
    };
    blobs::each(&db, add).expect("it was just written");
    blobs::put(&db, keys[usize::from(choice) % keys.len()], body.to_vec()).expect("memory takes a blob");
    if choice >= 128 {
        let mut appender = Appender::new(u64::MAX, false);
        add_window(&db, &mut appender, 3 * 3600).expect("memory takes a window");
        let _ = retention::run(&db, &mut appender, Limits { age: i64::MAX, bytes: u64::MAX });
    }
    query(db, input.len());
}

/// Salvages a file, and a log that is the second half of the input if its length is odd.
pub fn damaged_file(input: &[u8]) {
    let directory = tempfile::tempdir().expect("there is a directory for temporary files");
    let (file, log) = input.split_at(if input.len() % 2 == 1 { input.len() / 2 } else { input.len() });
    for (name, bytes) in [("history.db", file), ("history.db-wal", log)] {
        std::fs::write(directory.path().join(name), bytes).expect("the directory takes a file");
    }
    let mut db = Connection::open_in_memory().expect("memory takes a database");
    file::salvage(&directory.path().join("history.db"), &mut db, u64::MAX).expect("any file can be salvaged");
    catalog::newest(&db).expect("what is salvaged is sound");
    query(db, input.len());
}

/// An input for [`damaged_file`]. Its pages are small, so that it is.
pub fn example_file() -> Vec<u8> {
    let directory = tempfile::tempdir().expect("there is a directory for temporary files");
    let write = || {
        let mut db = Connection::open(directory.path().join("history.db"))?;
        db.execute_batch("PRAGMA page_size = 512; PRAGMA auto_vacuum = FULL")?;
        db::upgrade(&mut db, 0)?;
        add_window(&db, &mut Appender::new(u64::MAX, false), 0)?;
        crate::Result::Ok(std::fs::read(directory.path().join("history.db"))?)
    };
    write().expect("the directory takes a database")
}
