//! Queries over a snapshot of history.

pub mod crashes;
mod idle;
mod pattern;
mod plan;
mod profile;
mod selector;
mod stacks;
pub mod timeline;
pub mod usage;
mod wall;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use profiler_model::{Missing, ProfileType};
use rusqlite::Connection;

pub use self::profile::Effort;
pub use self::selector::{Field, Selector};
pub use self::stacks::read_window;
use super::db::value;
use super::error::{Error, Result};
use super::file::FileId;
use super::time::timestamp;

/// Lets another thread stop a query.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// Stops it.
    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Fails once it is set.
    pub fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}

/// A stretch of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    /// When it begins.
    pub from: Timestamp,
    /// When it ends.
    pub to: Timestamp,
}

/// A stretch of time, and whose samples in it.
#[derive(Clone, Debug)]
pub struct Query {
    /// It is widened to whole windows, unless it is exact.
    pub range: Range,
    /// Whose samples.
    pub selector: Selector,
    /// Whether to cut the windows at the range's ends. Those that no longer have their single samples stay whole.
    pub exact: bool,
    /// Whether to leave out the threads that never ran in the range.
    pub hides_idle: bool,
}

/// An answer, with the time that it is about.
#[derive(Debug)]
pub struct Covering<T> {
    /// What the answer's values measure.
    pub profile_type: ProfileType,
    /// The query's range, or more.
    pub range: Range,
    /// Whether it is more.
    pub is_widened: bool,
    /// For how much of that range the host was sampled.
    pub recorded_seconds: f64,
    /// The stretches of that range that history can't give whole.
    pub missing: Vec<Missing>,
    /// How many threads are left out because they never ran.
    pub idle_threads: u64,
    /// The answer.
    pub answer: T,
}

impl<T> Covering<T> {
    /// Another answer about the same time.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Covering<U> {
        let Self { profile_type, range, is_widened, recorded_seconds, missing, idle_threads, answer } = self;
        Covering { profile_type, range, is_widened, recorded_seconds, missing, idle_threads, answer: convert(answer) }
    }
}

/// History as it was at one instant.
pub struct Snapshot {
    /// Oldest first, for each profile type.
    pub(super) databases: Vec<Connection>,
    /// The file that the first database is, if it is one.
    pub(super) file: Option<FileId>,
    pub(super) profile_type: ProfileType,
    period: u64,
    pub(super) cancel: Cancel,
    /// A range is not widened beyond this.
    pub(super) extent: (i64, i64),
}

impl Snapshot {
    pub(super) fn new(databases: Vec<Connection>, profile_type: ProfileType, period: u64) -> Self {
        Self { databases, file: None, profile_type, period, cancel: Cancel::default(), extent: (0, i64::MAX) }
    }

    /// Both snapshots' windows, for queries of `profile_type`.
    pub(super) fn joined(mut self, other: Self, profile_type: ProfileType) -> Self {
        self.databases.extend(other.databases);
        Self { profile_type, ..self }
    }

    pub(super) fn until(self, cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..self }
    }

    /// When history begins, unless there is none.
    pub fn oldest(&self) -> Result<Option<Timestamp>> {
        let starts = self.databases.iter().map(|db| value::<Option<i64>>(db, "SELECT min(start) FROM catalog", []));
        Ok(starts.collect::<Result<Vec<_>>>()?.into_iter().flatten().min().map(timestamp))
    }
}
