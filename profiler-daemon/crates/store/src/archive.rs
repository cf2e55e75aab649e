//! Saved files, which answer the same queries as a daemon's history.

use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use profiler_model::{Profile, ProfileType};
use rusqlite::Connection;

use crate::codec::type_of;
use crate::db::appender::Appender;
use crate::db::catalog::{Table, WHOLE_PROFILE};
use crate::db::set_reader::SetReader;
use crate::db::{self, value};
use crate::error::Result;
use crate::file::saved;
use crate::query::{Cancel, Range, Snapshot};
use crate::time::timestamp;

/// One file's content.
pub struct Saved {
    db: Connection,
    /// Where it is, if it is a history.
    path: Option<PathBuf>,
    /// That of its newest window of CPU time, if it has any.
    period: Option<u64>,
    /// Those of its windows.
    types: Vec<ProfileType>,
    /// From its first sample or crash to its last.
    extent: Option<(i64, i64)>,
}

impl Saved {
    /// Whether a file that starts with these bytes is meant for [`Self::history`].
    pub fn is_history(start: &[u8]) -> bool {
        start.starts_with(b"SQLite format 3")
    }

    /// Opens a copy of a daemon's `history.db`, or the file itself while the daemon runs. It is never written to.
    pub fn history(path: &Path) -> Result<Self> {
        let sound = match Self::new(saved::open(path)?) {
            Err(error) if error.is_corruption() => Self::new(saved::salvaged(path)?),
            opened => opened,
        };
        Ok(Self { path: Some(path.to_owned()), ..sound? })
    }

    /// Makes a profile into a history of one window for each of its parts.
    pub fn profile(profile: &Profile) -> Result<Self> {
        let db = db::in_memory()?;
        let mut appender = Appender::new(u64::MAX, false);
        profile.parts().iter().try_for_each(|part| appender.append(&db, part, WHOLE_PROFILE))?;
        Self::new(db)
    }

    fn new(db: Connection) -> Result<Self> {
        let time = |sql: &str| value::<Option<i64>>(&db, sql, []);
        let firsts = [time("SELECT min(start) FROM catalog")?, time("SELECT min(time) FROM crashes")?];
        let lasts = [time("SELECT max(end) FROM catalog")?, time("SELECT max(time) + 1000000 FROM crashes")?];
        let extent = firsts.into_iter().flatten().min().zip(lasts.into_iter().flatten().max());
        let windows = Table::Windows.all(&db)?;
        let newest = windows.iter().rfind(|window| type_of(window.profile_type) == ProfileType::CPU);
        let period = newest.map(|window| SetReader::new(&db).index(window)).transpose()?;
        let mut types: Vec<_> = windows.iter().map(|window| type_of(window.profile_type)).collect();
        types.dedup();
        Ok(Self { period: period.map(|index| index.period), types, db, path: None, extent })
    }
}

/// Some saved files together. They answer one query at a time.
pub struct Archive {
    snapshot: Mutex<Snapshot>,
    /// For each of its databases: the file, until that has been salvaged.
    paths: Mutex<Vec<Option<PathBuf>>>,
    extent: Range,
    period: u64,
    types: Vec<ProfileType>,
}

impl Archive {
    /// It is `None` if the files hold neither a window nor a crash.
    pub fn new(mut files: Vec<Saved>) -> Option<Self> {
        files.sort_by_key(|file| file.extent);
        let (from, to) = files.iter().filter_map(|file| file.extent).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        let extent = Range { from: timestamp(from), to: timestamp(to) };
        // The samples of a file with a longer period then count for several.
        let period = files.iter().filter_map(|file| file.period).min().unwrap_or(0);
        let has = |part| files.iter().any(|file| file.types.contains(&part));
        // A file may hold nothing but crash reports.
        let types = ProfileType::made_of(|part| has(part) || part == ProfileType::CPU && !has(ProfileType::OFF_CPU));
        let (databases, paths) = files.into_iter().map(|file| (file.db, file.path)).unzip();
        let mut snapshot = Snapshot::new(databases, ProfileType::CPU, period);
        snapshot.extent = (from, to);
        Some(Self { snapshot: Mutex::new(snapshot), paths: Mutex::new(paths), extent, period, types })
    }

    /// The time that the files cover.
    pub fn extent(&self) -> Range {
        self.extent
    }

    /// The value that one sample usually stands for.
    pub fn period(&self) -> u64 {
        self.period
    }

    /// The types that can be asked for.
    pub fn types(&self) -> &[ProfileType] {
        &self.types
    }

    /// Runs `query`, until `cancel` is set. It blocks. If it finds damage, it runs again on salvaged copies.
    pub fn read<T>(
        &self,
        profile_type: ProfileType,
        cancel: &Cancel,
        query: impl Fn(&Snapshot) -> Result<T>,
    ) -> Result<T> {
        let mut snapshot = self.snapshot.lock();
        (snapshot.cancel, snapshot.profile_type) = (cancel.clone(), profile_type);
        match query(&snapshot) {
            Err(error) if error.is_corruption() => {
                for (db, path) in snapshot.databases.iter_mut().zip(self.paths.lock().iter_mut()) {
                    path.take().map(|path| saved::salvaged(&path).map(|copy| *db = copy)).transpose()?;
                }
                query(&snapshot)
            }
            answer => answer,
        }
    }
}
