//! Wires the stages together, for `run` and `record` alike.
//!
//! The sampling thread drains the rings and unwinds from caches. What would need I/O goes to loader threads. Every
//! 1 to 10 s it hands a batch to the symbolization thread, which gives a slice to the [`Sink`].
//!
//! A sample passes through `sampling`, `scheduler` (and `jobs`, on a cache miss), `stacks`, `output`, `closed` and
//! `symbolization`, in that order. `passes` and `waits` have what only off-CPU time and thread dumps need.

mod budget;
mod closed;
mod executor;
#[cfg(any(test, feature = "bench"))]
mod fixtures;
mod handle;
mod jobs;
mod loaders;
mod options;
mod output;
mod passes;
#[cfg(any(test, feature = "bench"))]
mod replay;
mod sampling;
mod scheduler;
mod self_sampling;
mod stacks;
mod symbolization;
#[cfg(test)]
mod tests;
mod waits;

use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::Result;
use profiler_support::clock::monotonic_nanos;
use profiler_support::vital;
use profiler_unwind::UnwindCache;

use self::executor::Executor;
#[cfg(any(test, feature = "bench"))]
pub use self::fixtures::record_fixture;
pub use self::handle::Handle;
use self::handle::Message;
pub use self::options::{OffCpu, Options};
use self::output::Output;
#[cfg(any(test, feature = "bench"))]
pub use self::replay::replay;
use self::sampling::Sampling;
use self::scheduler::Scheduler;
use self::stacks::Stacks;
pub use self::symbolization::Sink;
pub use self::waits::DumpError;
pub use crate::capture::Totals;
use crate::capture::{Capture, Rings};
use crate::process::Files;

/// The running threads.
pub struct Pipeline {
    handle: Handle,
    sampling: JoinHandle<Capture>,
    symbolization: JoinHandle<()>,
}

impl Pipeline {
    /// Starts to sample.
    pub fn start(options: Options, sink: impl Sink) -> Result<Self> {
        Self::start_with(options, sink, Sampling::run)
    }

    /// `run` is the body of the sampling thread.
    fn start_with(
        options: Options,
        sink: impl Sink,
        run: impl FnOnce(Sampling) -> Capture + Send + 'static,
    ) -> Result<Self> {
        let rings = Rings { crashes: options.crashes, waits: options.off_cpu.is_some(), one_shot: options.one_shot };
        let mut capture = Capture::open(options.frequency, &options.selection, &options.cgroup_filter, rings)?;
        options.expected_runtimes.iter().try_for_each(|&runtime| capture.load_walkers(runtime))?;
        if let Some(shortage) = capture.shortage() {
            tracing::warn!("{shortage}");
        }
        let (handle, inbox) = Handle::new()?;
        let files = Arc::new(Files::new(options.symbols.debug_dirs.clone()));
        let retake = {
            let handle = handle.clone();
            move |tids| handle.send(Message::Retake(tids))
        };
        let (queue, symbolization) =
            symbolization::start(options.symbols.clone(), options.labeler.clone(), files.clone(), sink, retake)?;
        let unwind_cache = Arc::new(UnwindCache::default());
        let stacks = Stacks::new(
            unwind_cache.clone(),
            Output::new(files.clone(), queue, options.one_shot, options.sample_times),
        );
        let scheduler = Scheduler::new(options.selection.clone(), stacks, Box::new(monotonic_nanos));
        let executor = Executor::new(files, unwind_cache, handle.clone());
        let mut sampling = Sampling::new(&options, capture, scheduler, executor, handle.clone(), inbox);
        sampling.start(&options.selection)?;
        let sampling = vital::spawn("sampling", || run(sampling))?;
        Ok(Self { handle, sampling, symbolization })
    }

    /// A way to reach it.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Stops sampling, and blocks until every sample has reached the sink.
    pub fn stop(self) {
        self.handle.send(Message::Stop);
        // The eBPF programs are in some kernel stacks, and `/proc/kallsyms` lists them only until the capture is dropped.
        let (capture, named) = (self.sampling.join(), self.symbolization.join());
        if capture.is_err() || named.is_err() {
            tracing::error!("a thread of the pipeline has panicked, and samples are missing");
        }
    }
}
