//! History: windows of samples and crash reports, in SQLite. `docs/storage.md` describes the file.
//!
//! One thread owns every write. A query asks it for a snapshot, and then reads on the caller's thread.

mod archive;
mod codec;
pub mod cursor;
mod db;
mod error;
mod file;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod history;
mod metrics;
mod options;
mod query;
mod signature;
#[cfg(any(test, feature = "bench"))]
mod synthetic;
#[cfg(test)]
mod tests;
mod time;
mod writer;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use profiler_model::{CrashReport, Slice};
use profiler_support::capacity;

pub use self::archive::{Archive, Saved};
pub use self::error::Error;
use self::error::Result;
pub use self::history::{History, Taps};
pub use self::options::Options;
pub use self::query::crashes::{CrashGroup, Crashes, StoredCrash};
pub use self::query::timeline::MIN_STEP;
pub use self::query::usage::{Group, Usage};
pub use self::query::{Cancel, Covering, Effort, Field, Query, Range, Selector, Snapshot};
pub use self::signature::script;
#[cfg(any(test, feature = "bench"))]
pub use self::synthetic::synthesize;
use self::writer::Tap;
use self::writer::Writer;
pub use self::writer::{Backlog, Status, Unsent};

/// The most stacks that are queued while the disk stalls: about a minute of a busy host. An empty slice counts as one.
const MAX_QUEUED_STACKS: usize = 100_000;
/// The times of this many samples take the memory of one stack.
const TIMES_PER_STACK: usize = 8;
const MAX_QUEUED_CRASHES: usize = 2_000;
/// How long a query waits for the store's thread, which a hung disk can hold up.
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);

type Job = Box<dyn FnOnce(&mut Writer) + Send>;

/// A handle on the history of one profile type.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    /// `None` ends the thread.
    jobs: mpsc::Sender<Option<Job>>,
    thread: Mutex<Option<std::thread::JoinHandle<()>>>,
    metrics: &'static metrics::Metrics,
    queued_stacks: Arc<AtomicUsize>,
    queued_crashes: Arc<AtomicUsize>,
}

impl Store {
    /// Fails if another daemon has the directory, or if a later release wrote it. With any other fault, history is
    /// kept in memory until the directory works.
    pub fn open(options: Options) -> anyhow::Result<Self> {
        let name = options.profile_type.name;
        anyhow::ensure!(
            !options.profile_type.is_level(),
            "history adds windows up, so it cannot hold the level {name}"
        );
        let metrics = metrics::of(options.profile_type);
        let mut writer = Writer::open(options)?;
        let (jobs, inbox) = mpsc::channel::<Option<Job>>();
        let work = move || {
            loop {
                match inbox.try_recv() {
                    Err(mpsc::TryRecvError::Empty) if writer.is_migrating() => writer.migrate(),
                    waiting => {
                        let Ok(Some(job)) = waiting.or_else(|_| inbox.recv()) else { break };
                        job(&mut writer);
                    }
                }
            }
            writer.close();
        };
        let thread = profiler_support::vital::spawn("store", work).context("cannot start a thread")?;
        let (queued_stacks, queued_crashes) = Default::default();
        Ok(Self(Arc::new(Shared { jobs, thread: Mutex::new(Some(thread)), metrics, queued_stacks, queued_crashes })))
    }

    /// Adds samples. It never waits.
    pub fn add_slice(&self, slice: Slice) {
        let times: usize = slice.stacks.iter().map(|seen| seen.times.len()).sum();
        let weight = slice.stacks.len() + 1 + times / TIMES_PER_STACK;
        let samples = slice.stacks.iter().map(|seen| seen.samples).sum();
        if !self.offer(&self.0.queued_stacks, weight, capacity::scaled(MAX_QUEUED_STACKS), move |writer| {
            writer.add_slice(&slice)
        }) {
            self.0.metrics.dropped_samples.inc_by(samples);
        }
    }

    /// Adds a report, which is written once the slice of its time has arrived. It never waits.
    pub fn add_crash(&self, report: CrashReport) {
        self.offer_crash(report, false);
    }

    fn offer_crash(&self, report: CrashReport, is_alone: bool) {
        let add = move |writer: &mut Writer| writer.add_crash(report, is_alone);
        if !self.offer(&self.0.queued_crashes, 1, MAX_QUEUED_CRASHES, add) {
            metrics::DROPPED_CRASHES.inc();
        }
    }

    fn offer(
        &self,
        queued: &Arc<AtomicUsize>,
        weight: usize,
        limit: usize,
        job: impl FnOnce(&mut Writer) + Send + 'static,
    ) -> bool {
        if queued.load(Ordering::Relaxed) >= limit {
            return false;
        }
        queued.fetch_add(weight, Ordering::Relaxed);
        let (queued, metrics) = (queued.clone(), self.0.metrics);
        metrics.queue.inc();
        let job = move |writer: &mut Writer| {
            job(writer);
            queued.fetch_sub(weight, Ordering::Relaxed);
            metrics.queue.dec();
        };
        self.0.jobs.send(Some(Box::new(job))).is_ok()
    }

    /// Runs `job` on the store's thread, after all that was added before.
    fn ask<T: Send + 'static>(&self, job: impl FnOnce(&mut Writer) -> Result<T> + Send + 'static) -> Result<T> {
        let (reply, answer) = mpsc::sync_channel(1);
        let job = move |writer: &mut Writer| drop(reply.send(job(writer)));
        self.0.jobs.send(Some(Box::new(job))).map_err(|_| Error::Unavailable)?;
        answer.recv_timeout(REPLY_TIMEOUT).map_err(|_| Error::Unavailable)?
    }

    /// Runs `query` on a snapshot that holds the open window too. It blocks.
    ///
    /// If the query finds the file corrupt, that is salvaged and the query runs again.
    pub fn read<T>(&self, query: impl Fn(&Snapshot) -> Result<T>) -> Result<T> {
        self.read_until(&Cancel::default(), query)
    }

    /// The same, but it fails soon after `cancel` is set.
    pub fn read_until<T>(&self, cancel: &Cancel, query: impl Fn(&Snapshot) -> Result<T>) -> Result<T> {
        let snapshot = self.snapshot(cancel)?;
        match (query(&snapshot), snapshot.file) {
            (Err(error), Some(file)) if error.is_corruption() => {
                drop(snapshot);
                let salvaged = self.ask(move |writer| {
                    writer.found_corrupt(file, error);
                    writer.snapshot()
                });
                query(&salvaged?.finish()?.until(cancel))
            }
            (answer, _) => answer,
        }
    }

    fn snapshot(&self, cancel: &Cancel) -> Result<Snapshot> {
        Ok(self.ask(Writer::snapshot)?.finish()?.until(cancel))
    }

    /// Collects the selected samples of every slice that is added from now until the tap is dropped or taken.
    fn tap(&self, selector: Selector, with_times: bool) -> Result<Tap> {
        let (tap, job) = Tap::new(selector, with_times);
        self.0.jobs.send(Some(Box::new(job))).map_err(|_| Error::Unavailable)?;
        Ok(tap)
    }

    /// Waits for the slices that were added before, and returns what a tap has collected. It blocks.
    fn take(&self, tap: Tap) -> Result<profiler_model::Profile> {
        self.ask(move |writer| writer.take(&tap))
    }

    /// Says where history is kept. It blocks.
    pub fn status(&self) -> Result<Status> {
        self.ask(|writer| Ok(writer.status()))
    }

    /// Writes the open window, and waits until it is on the disk.
    pub fn close(&self) {
        if let (Ok(()), Some(thread)) = (self.0.jobs.send(None), self.0.thread.lock().take())
            && thread.join().is_err()
        {
            tracing::error!("the store's thread ended early");
        }
    }
}
