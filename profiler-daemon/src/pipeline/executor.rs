//! Runs the scheduler's jobs on the loader threads, and looks after the files and caches that those jobs fill.

use std::sync::Arc;

use profiler_unwind::UnwindCache;

use super::handle::{Handle, Message};
use super::jobs::Job;
use super::loaders::Loaders;
use crate::process::{Files, ProcessLocator};

/// Every so many seconds the unwinder's short-lived caches age.
const AGE_TICKS: u64 = 10;
/// Roots are let go of within this many seconds of the last job or exit. From then on, no loader is woken for them.
const SETTLING_TICKS: u64 = 7;
/// Jobs that close idle files. One that hangs has taken its file out first, so a few more may follow it.
const MAX_CLOSING_JOBS: usize = 4;

pub struct Executor {
    loaders: Loaders,
    files: Arc<Files>,
    unwind_cache: Arc<UnwindCache>,
    /// Where results are sent.
    handle: Handle,
    ticks: u64,
    /// The last tick before a job was started or a process ended.
    last_change: u64,
    /// Each job that closes idle files holds a clone.
    closing: Arc<()>,
}

impl Executor {
    pub fn new(files: Arc<Files>, unwind_cache: Arc<UnwindCache>, handle: Handle) -> Self {
        Self {
            loaders: Loaders::default(),
            files,
            unwind_cache,
            handle,
            ticks: 0,
            last_change: 0,
            closing: Arc::default(),
        }
    }

    /// Starts jobs, whose results come back as [`Message::Finished`]. It returns whether any job waits for a thread.
    pub fn submit(&mut self, jobs: Vec<Job>) -> bool {
        for job in jobs {
            self.last_change = self.ticks;
            let (files, unwind_cache, handle) = (self.files.clone(), self.unwind_cache.clone(), self.handle.clone());
            self.loaders.submit(move || handle.send(Message::Finished(Box::new(job.run(&files, &unwind_cache)))));
        }
        self.loaders.grow_if_needed()
    }

    /// Counts a second, in which a process may have ended. `live_roots` are kept open.
    pub fn tick(&mut self, has_ended: bool, live_roots: impl FnOnce() -> Vec<ProcessLocator>) {
        if has_ended {
            self.last_change = self.ticks;
        }
        self.ticks += 1;
        let ages = self.ticks.is_multiple_of(AGE_TICKS);
        if ages {
            self.unwind_cache.age();
            self.files.pages.age();
        }
        let is_due = ages || self.ticks <= self.last_change + SETTLING_TICKS || self.files.holds_files();
        if is_due && Arc::strong_count(&self.closing) <= MAX_CLOSING_JOBS {
            let live_roots = live_roots();
            let (files, ticks, token) = (self.files.clone(), self.ticks, self.closing.clone());
            self.loaders.submit(move || {
                files.evict_idle(ticks, &live_roots);
                drop(token);
            });
        }
    }

    /// Empties the caches.
    pub fn evict(&self) {
        self.unwind_cache.clear();
        self.files.evict();
    }
}
