//! Sends each write to the disk, or to memory for as long as the disk fails.

use std::cell::Cell;
use std::time::{Duration, Instant};

use profiler_support::capacity;
use rusqlite::Connection;

use crate::db::appender::Appender;
use crate::db::retention;
use crate::db::upkeep::Limits;
use crate::db::{self, copy, migration};
use crate::error::{Error, Result};
use crate::file::{Directory, FileId};
use crate::metrics;
use crate::options::{Options, log_bytes};

/// What history may take while it is kept in memory.
const MEMORY_BYTES: usize = 16 << 20;
/// Each salvage leaves a whole file behind, so a disk that keeps failing gets only so many in this time.
const MAX_SALVAGES: (usize, Duration) = (3, Duration::from_secs(24 * 3600));

fn memory_bytes() -> u64 {
    capacity::scaled(MEMORY_BYTES) as u64
}

struct Target {
    db: Connection,
    appender: Appender,
}

impl Target {
    fn write(&mut self, change: &impl Fn(&Connection, &mut Appender) -> Result<()>) -> Result<()> {
        let transaction = self.db.transaction()?;
        change(&transaction, &mut self.appender)?;
        Ok(transaction.commit()?)
    }
}

pub struct Backend {
    metrics: &'static metrics::Metrics,
    directory: Directory,
    limits: Limits,
    log_bytes: u64,
    /// The open database, and the file that it is.
    disk: Option<(Target, Option<FileId>)>,
    /// What the disk has not taken yet.
    memory: Option<Target>,
    /// Why the disk is not in use.
    fault: Option<String>,
    resumed: bool,
    /// When the recent salvages were.
    salvages: Vec<Instant>,
}

impl Backend {
    pub fn open(options: &Options) -> Result<Self> {
        let log_bytes = log_bytes(options.max_bytes);
        let age = options.retention.as_nanos().try_into().unwrap_or(i64::MAX);
        let mut backend = Self {
            metrics: metrics::of(options.profile_type),
            directory: Directory::new(&options.directory),
            limits: Limits { age, bytes: options.max_bytes - log_bytes },
            log_bytes,
            disk: None,
            memory: None,
            fault: None,
            resumed: false,
            salvages: Vec::new(),
        };
        match backend.connect() {
            Err(error @ (Error::InUse(_) | Error::Newer { .. })) => return Err(error),
            Err(error) => backend.fail(error),
            Ok(()) => {}
        }
        Ok(backend)
    }

    pub fn fault(&self) -> Option<&str> {
        self.fault.as_deref()
    }

    pub fn memory(&self) -> Option<&Connection> {
        self.memory.as_ref().map(|memory| &memory.db)
    }

    /// Opens the disk, and moves into it what memory holds.
    fn connect(&mut self) -> Result<()> {
        let db = match self.directory.open(self.log_bytes) {
            Err(error) if error.is_corruption() => {
                self.salvage(error)?;
                self.directory.open(self.log_bytes)?
            }
            opened => opened?,
        };
        // What a kill left at the log's end must not be taken for damage after later writes.
        db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?;
        let mut disk = Target { db, appender: Appender::new(self.limits.bytes, self.resumed) };
        // New windows follow the newest one, which the first step moves.
        disk.write(&migration::step)?;
        if let Some(memory) = &self.memory {
            disk.write(&|db, appender| copy::append_all(&memory.db, db, appender))?;
            self.resumed |= memory.appender.has_resumed();
            disk.appender = Appender::new(self.limits.bytes, self.resumed);
        }
        (self.disk, self.memory) = (Some((disk, self.directory.file_id())), None);
        if self.fault.take().is_some() {
            tracing::info!(
                "history is written to {} again, with what was kept in memory",
                self.directory.file().display()
            );
        }
        self.metrics.on_disk.set(1);
        Ok(())
    }

    /// It fails with `damage` itself if there have been too many salvages.
    fn salvage(&mut self, damage: Error) -> Result<()> {
        self.salvages.retain(|time| time.elapsed() < MAX_SALVAGES.1);
        if self.salvages.len() >= MAX_SALVAGES.0 {
            return Err(damage);
        }
        self.salvages.push(Instant::now());
        let (kept_as, lost) = self.directory.salvage()?;
        self.metrics.corrupt_files.inc();
        tracing::error!(
            "{} is corrupt ({damage}); what is sound has been salvaged, and the original is kept as {}",
            self.directory.file().display(),
            kept_as.display()
        );
        lost.iter().for_each(|missing| tracing::error!("{missing}"));
        if lost.is_empty() {
            tracing::info!("no window is missing after the salvage");
        }
        Ok(())
    }

    /// Salvages a corrupt file. With any other error, or if that fails, it stops using the disk.
    fn fail(&mut self, mut error: Error) {
        self.metrics.errors.inc();
        self.disk = None;
        if error.is_corruption() {
            let Err(further) = self.salvage(error).and_then(|()| self.connect()) else { return };
            error = further;
        }
        self.metrics.on_disk.set(0);
        if self.fault.replace(error.to_string()).is_none() {
            tracing::warn!(
                "cannot write {} ({error}); history is kept in memory, up to {} MiB, until that works",
                self.directory.file().display(),
                memory_bytes() >> 20
            );
        }
    }

    /// Reports damage that a reader found in `file`.
    pub fn found_corrupt(&mut self, file: FileId, error: Error) {
        if self.directory.file_id() == Some(file) {
            self.fail(error);
        }
    }

    /// Tries the disk again if it has failed, or if its file was deleted or replaced.
    pub fn reconnect_if_needed(&mut self) {
        if self.disk.as_ref().is_none_or(|(_, file)| *file != self.directory.file_id()) {
            self.disk = None;
            if let Err(error) = self.connect() {
                self.fail(error);
            }
        }
    }

    /// Runs `change` in a transaction. It is run again, on another database, if the first fails.
    pub fn write(&mut self, change: impl Fn(&Connection, &mut Appender) -> Result<()>) {
        // The second try is for the new file that takes the place of a corrupt one.
        for _ in 0..2 {
            let Some((disk, _)) = &mut self.disk else { break };
            match disk.write(&change) {
                Ok(()) => return self.resumed |= disk.appender.has_resumed(),
                Err(error) => self.fail(error),
            }
        }
        self.disk = None;
        if let Err(error) = self.write_to_memory(&change) {
            self.metrics.errors.inc();
            tracing::error!("cannot keep history in memory either: {error}");
        }
    }

    fn write_to_memory(&mut self, change: &impl Fn(&Connection, &mut Appender) -> Result<()>) -> Result<()> {
        let memory = match self.memory.take() {
            Some(memory) => memory,
            None => Target { db: db::in_memory()?, appender: Appender::new(memory_bytes(), false) },
        };
        let memory = self.memory.insert(memory);
        memory.write(change).inspect_err(|_| memory.appender = Appender::new(memory_bytes(), true))
    }

    /// Whether the disk has windows of an earlier format.
    pub fn is_migrating(&self) -> bool {
        self.disk.as_ref().is_some_and(|(disk, _)| migration::is_pending(&disk.db).unwrap_or(false))
    }

    /// Rolls up, thins and deletes what is due, and returns the ids of the deleted windows.
    pub fn apply_retention(&mut self) -> Vec<i64> {
        if self.is_migrating() {
            return Vec::new();
        }
        let (limits, metrics, deleted) = (self.limits, self.metrics, Cell::default());
        self.write(|db, appender| {
            let on_disk = db.path().is_some_and(|path| !path.is_empty());
            let bytes = if on_disk { limits.bytes } else { limits.bytes.min(memory_bytes()) };
            let (size, windows) = retention::run(db, appender, Limits { bytes, ..limits })?;
            metrics.bytes.set(size.cast_signed());
            deleted.set(windows);
            Ok(())
        });
        deleted.into_inner()
    }

    /// Runs `query` on what has been written, oldest database first. A file that it finds corrupt is salvaged.
    pub fn read<T>(&mut self, mut query: impl FnMut(&[&Connection]) -> Result<T>) -> Result<T> {
        // A disk that takes no writes may still be read.
        let read_only = if self.disk.is_none() { self.reader()? } else { None };
        let disk = self.disk.as_ref().map(|(disk, _)| &disk.db).or(read_only.as_ref().map(|(db, _)| db));
        match query(&Vec::from_iter(disk.into_iter().chain(self.memory()))) {
            Err(error) if error.is_corruption() && disk.is_some() => {
                drop(read_only);
                self.fail(error);
                query(&Vec::from_iter(self.disk.as_ref().map(|(disk, _)| &disk.db).into_iter().chain(self.memory())))
            }
            answer => answer,
        }
    }

    /// Opens the file for a query, if there is one that can be read.
    pub fn reader(&mut self) -> Result<Option<(Connection, FileId)>> {
        if self.disk.is_some() {
            self.reconnect_if_needed();
        }
        match self.directory.open_reader() {
            Ok(db) => Ok(self.directory.file_id().map(|file| (db, file))),
            Err(error) if error.is_corruption() && self.disk.is_some() => {
                self.fail(error);
                Ok(None)
            }
            Err(error) if self.disk.is_some() => Err(error),
            Err(_) => Ok(None),
        }
    }

    pub fn close(mut self) {
        self.reconnect_if_needed();
        match self.disk {
            Some((disk, _)) => Directory::close(disk.db),
            None => {
                tracing::warn!("the history in memory is lost: {} cannot be written", self.directory.file().display())
            }
        }
    }
}
