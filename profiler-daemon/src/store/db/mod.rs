//! The tables, and what is done to them. The database on disk and the one that stands in for it in memory are alike.

pub mod copy;
pub mod crashes;
pub mod cursors;
mod file;
pub mod sums;
pub mod upkeep;
pub mod windows;

use jiff::Timestamp;
use rusqlite::Connection;

pub use self::file::{Directory, FileId};
use super::error::Result;

/// The step at position N takes a file from format version N to N + 1. A released step never changes.
const MIGRATIONS: [&str; 1] = [include_str!("schema-1.sql")];
/// The format that this release writes. It is the file's `user_version`.
pub const VERSION: u32 = MIGRATIONS.len() as u32;
/// The file's `application_id`: "prfd".
const APPLICATION_ID: u32 = 0x7072_6664;

pub const SECOND: i64 = 1_000_000_000;

/// A time as it is stored. Those outside the years 1970 to 2200 become the nearest within them.
pub fn nanos(time: Timestamp) -> i64 {
    time.as_nanosecond().clamp(0, i128::from(7_258_118_400 * SECOND)) as i64
}

pub fn timestamp(nanos: i64) -> Timestamp {
    Timestamp::from_nanosecond(nanos.into()).unwrap_or_default()
}

/// The multiple of `width` at or before `time`.
pub fn floor(time: i64, width: i64) -> i64 {
    time.saturating_sub(time.rem_euclid(width.max(1)))
}

/// Brings a database of an earlier version up to date, in one transaction.
fn migrate(db: &mut Connection, version: u32) -> Result<()> {
    let change = db.transaction()?;
    for step in MIGRATIONS.iter().skip(version as usize) {
        change.execute_batch(step)?;
    }
    change.pragma_update(None, "application_id", APPLICATION_ID)?;
    change.pragma_update(None, "user_version", VERSION)?;
    Ok(change.commit()?)
}

/// An empty database in memory.
pub fn in_memory() -> Result<Connection> {
    let mut db = Connection::open_in_memory()?;
    db.execute_batch("PRAGMA temp_store = MEMORY")?;
    migrate(&mut db, 0)?;
    Ok(db)
}

/// The first column of a query's one row.
pub fn value<T: rusqlite::types::FromSql>(db: &Connection, sql: &str, params: impl rusqlite::Params) -> Result<T> {
    Ok(db.prepare_cached(sql)?.query_row(params, |row| row.get(0))?)
}

/// Runs a statement, and returns how many rows it changed.
pub fn execute(db: &Connection, sql: &str, params: impl rusqlite::Params) -> Result<usize> {
    Ok(db.prepare_cached(sql)?.execute(params)?)
}
