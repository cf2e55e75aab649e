//! What the store's thread does: it gathers slices into the open window, and writes windows and crash reports.

mod backend;
mod crashes;
mod cursors;
mod follower;

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use profiler_model::{CrashReport, Profile, Slice};
use profiler_support::capacity::scaled;
use profiler_support::footprint::Exempt;

use self::backend::Backend;
use self::follower::Follower;
pub use self::follower::{Backlog, Unsent};

use super::db::appender::Appender;
use super::db::catalog::WIDTHS;
use super::db::{self, copy, migration};
use super::error::{Error, Result};
use super::file::FileId;
use super::metrics;
use super::options::Options;
use super::query::crashes::BEFORE_CRASH;
use super::query::{Field, Selector, Snapshot};
use super::time::{SECOND, floor, nanos};

/// A window that takes this much memory is written early, and the rest of its time becomes another.
const WINDOW_MEMORY: usize = 8 << 20;
/// So is one with this many samples, whose times take half as much.
const WINDOW_SAMPLES: usize = 128 << 10;
/// A shorter gap between slices is clock jitter, not a pause in sampling.
const MAX_GAP: i64 = SECOND / 4;
/// The closed windows that are held for crashes' profiles may take this much.
const RECENT_MEMORY: usize = 12 << 20;
const TAP_MEMORY: usize = 24 << 20;
/// The start waits this long for a migration, which then goes on beside sampling.
const MIGRATION_WAIT: Duration = Duration::from_secs(3);

/// Where history is kept, and how much.
#[derive(Clone, Debug)]
pub struct Status {
    /// Why history is kept in memory, if it is.
    pub fault: Option<String>,
    /// How long it is kept.
    pub retention: Duration,
    /// The value that one sample usually stands for.
    pub period: u64,
}

/// Collects samples as they arrive, for as long as it lives.
pub struct Tap(Arc<Selector>);

impl Tap {
    /// Returns a tap, and the job that connects it.
    pub(super) fn new(selector: Selector, with_times: bool) -> (Self, impl FnOnce(&mut Writer) + Send + 'static) {
        let selector = Arc::new(selector);
        let weak = Arc::downgrade(&selector);
        let connect = move |writer: &mut Writer| {
            let mut profile =
                Profile::with_limit(writer.options.profile_type, writer.options.period, scaled(TAP_MEMORY));
            (profile.start, profile.end) = (writer.now, writer.now);
            writer.taps.push((weak, if with_times { profile.with_times() } else { profile }));
        };
        (Self(selector), connect)
    }
}

fn add_selected(profile: &mut Profile, slice: &Slice, selector: &Selector) {
    let of_threads = selector.has(Field::Tid).then(|| {
        let stacks = slice.stacks.iter().map(|seen| seen.of_threads(|tid| selector.matches_tid(tid)));
        Slice { stacks: stacks.collect(), ..*slice }
    });
    profile.add_selected(of_threads.as_ref().unwrap_or(slice), |process, thread| selector.matches(process, thread));
}

/// A snapshot, and the open window that it still lacks.
pub struct Unfinished {
    snapshot: Snapshot,
    open: Option<Profile>,
}

impl Unfinished {
    /// Adds the open window to the database in memory, so that a query reads it like any other. The query's own thread
    /// does this, and the store's goes on.
    pub fn finish(self) -> Result<Snapshot> {
        if let (Some(open), Some(memory)) = (&self.open, self.snapshot.databases.last()) {
            Appender::new(u64::MAX, true).append(memory, open, WIDTHS[0])?;
        }
        Ok(self.snapshot)
    }
}

pub struct Writer {
    options: Options,
    backend: Backend,
    /// The end of the last slice.
    now: Timestamp,
    open: Option<Profile>,
    recent: VecDeque<Profile>,
    crashes: Vec<CrashReport>,
    taps: Vec<(Weak<Selector>, Profile)>,
    followers: Vec<Follower>,
}

impl Writer {
    pub fn open(options: Options) -> Result<Self> {
        let backend = Backend::open(&options)?;
        let (recent, crashes, taps, followers) = Default::default();
        let mut writer =
            Self { options, backend, now: Timestamp::UNIX_EPOCH, open: None, recent, crashes, taps, followers };
        let began = Instant::now();
        while writer.is_migrating() && began.elapsed() < MIGRATION_WAIT {
            writer.migrate();
        }
        if writer.is_migrating() {
            tracing::info!(
                "history is being migrated to a new format, newest first; answers say what they lack until then"
            );
        }
        Ok(writer)
    }

    pub fn is_migrating(&self) -> bool {
        self.backend.is_migrating()
    }

    /// Takes one step of the migration.
    pub fn migrate(&mut self) {
        // A lower rate of sampling would not shorten it.
        let _exempt = Exempt::begin();
        self.backend.write(migration::step);
        if !self.is_migrating() {
            tracing::info!("history has been migrated to format version {}", db::VERSION);
            self.notify_followers(&[]);
        }
    }

    pub fn add_slice(&mut self, slice: &Slice) {
        if slice.profile_type != self.options.profile_type {
            return;
        }
        self.now = slice.end;
        self.taps.retain_mut(|(selector, profile)| {
            selector.upgrade().inspect(|selector| add_selected(profile, slice, selector)).is_some()
        });
        let window_start = floor(nanos(slice.start), WIDTHS[0]);
        // A window counts as sampled from its start to its end, so it must not span a gap.
        let is_apart = |open: &Profile| {
            floor(nanos(open.start), WIDTHS[0]) != window_start || nanos(slice.start) - nanos(open.end) > MAX_GAP
        };
        if self.open.as_ref().is_some_and(is_apart) {
            self.close_window();
        }
        let open = self.open.get_or_insert_with(|| {
            Profile::with_limit(self.options.profile_type, self.options.period, usize::MAX).with_times()
        });
        open.add(slice);
        if nanos(slice.end) >= window_start + WIDTHS[0]
            || open.bytes() > scaled(WINDOW_MEMORY)
            || open.timed().len() > scaled(WINDOW_SAMPLES)
        {
            self.close_window();
        }
        // A report waits for the samples of its last moments, unless the clock has stepped back since.
        let soon = nanos(slice.end) + 1..nanos(slice.end) + WIDTHS[0];
        let early = self.crashes.extract_if(.., |report| soon.contains(&nanos(report.time))).collect();
        self.write_crashes();
        self.crashes = early;
    }

    pub fn close_window(&mut self) {
        let Some(window) = self.open.take() else { return };
        self.write_window(&window, WIDTHS[0]);
        let now = nanos(window.end);
        self.recent.push_back(window.without_times());
        self.recent.retain(|old| (now - BEFORE_CRASH - WIDTHS[0]..=now).contains(&(nanos(old.end) - 1)));
        while self.recent.iter().map(Profile::bytes).sum::<usize>() > scaled(RECENT_MEMORY) {
            self.recent.pop_front();
        }
    }

    pub fn write_window(&mut self, window: &Profile, width: i64) {
        self.backend.reconnect_if_needed();
        self.backend.write(|db, appender| appender.append(db, window, width));
        metrics::of(self.options.profile_type).windows.inc();
        let deleted = self.backend.apply_retention();
        self.notify_followers(&deleted);
    }

    pub fn take(&mut self, tap: &Tap) -> Result<Profile> {
        let position = self.taps.iter().position(|(selector, _)| selector.as_ptr() == Arc::as_ptr(&tap.0));
        Ok(self.taps.swap_remove(position.ok_or(Error::Unavailable)?).1)
    }

    pub fn snapshot(&mut self) -> Result<Unfinished> {
        self.write_crashes();
        self.snapshot_of_written()
    }

    /// Opens the file for reading, and copies any history held in memory into an in-memory database.
    fn snapshot_of_written(&mut self) -> Result<Unfinished> {
        let _exempt = Exempt::begin();
        let (disk, file) = self.backend.reader()?.unzip();
        let rest = db::in_memory()?;
        if let Some(memory) = self.backend.memory() {
            copy::append_all(memory, &rest, &Appender::new(u64::MAX, true))?;
        }
        let mut snapshot =
            Snapshot::new(disk.into_iter().chain([rest]).collect(), self.options.profile_type, self.options.period);
        snapshot.file = file;
        Ok(Unfinished { snapshot, open: self.open.clone() })
    }

    pub fn found_corrupt(&mut self, file: FileId, error: Error) {
        self.backend.found_corrupt(file, error);
    }

    pub fn status(&self) -> Status {
        let Options { retention, period, .. } = self.options;
        Status { fault: self.backend.fault().map(str::to_owned), retention, period }
    }

    pub fn close(mut self) {
        self.close_window();
        self.write_crashes();
        self.backend.close();
    }
}
