//! What a loader thread does for a process: all the I/O that its waiting samples need, in one go.

use std::cell::LazyCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use profiler_common::Task;
use profiler_model::Sample;
use profiler_runtimes::ProcessRuntimes;
use profiler_unwind::{JitUnwinder, Trace, UnwindCache};

use crate::process::{
    Access, AddressSpace, Files, Handle, LiveProcess, Mapping, ProcSnapshot, ProcessKey, ProcessLocator, ProcessTarget,
    Scope,
};

/// Goes up with every job, so that a result can't be taken for that of another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Generation(u64);

impl Generation {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// Which job a result is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobId {
    pub process: ProcessKey,
    pub generation: Generation,
}

/// What a process's runtimes need to read the names of its generated code.
pub struct RuntimeLoad {
    pub runtimes: Arc<ProcessRuntimes>,
    pub task: Task,
    pub space: Arc<AddressSpace>,
    /// The traces of samples that were unwound from the caches, and wait only for these names.
    pub waiting: Vec<Arc<Trace>>,
    /// Whether to read even if no sample has generated code.
    pub is_required: bool,
}

impl RuntimeLoad {
    fn unwinders<'a>(&'a self, process: &'a LiveProcess<'_>) -> Vec<Box<dyn JitUnwinder + 'a>> {
        process.open_runtime_libraries();
        self.runtimes.unwinders(process, &*self.space)
    }

    /// `fresh` are the traces that the job has just made.
    fn run(&self, process: &LiveProcess<'_>, fresh: &[Trace]) {
        let traces = || self.waiting.iter().map(|trace| &**trace).chain(fresh).filter(|it| it.has_generated_code);
        if self.is_required || traces().next().is_some() {
            self.runtimes.load(process, &*self.space, traces().flat_map(|trace| &trace.frames));
        }
    }
}

/// What the scheduler asks a loader to do for one process.
pub struct Job {
    pub id: JobId,
    pub locator: ProcessLocator,
    /// What to read from `/proc`.
    pub scope: Option<Scope>,
    /// Files to open while the process lives.
    pub unopened: Vec<Mapping>,
    /// Samples to unwind, each with the address space of its time.
    pub samples: Vec<(Arc<Sample>, Arc<AddressSpace>)>,
    /// Set for a process that has been sampled.
    pub runtime_load: Option<RuntimeLoad>,
}

/// What the loader sends back.
pub struct JobResult {
    pub id: JobId,
    pub proc_snapshot: Option<ProcSnapshot>,
    /// One for each of the job's samples, unless it has panicked.
    pub traces: Vec<Trace>,
    /// Whether it may have opened a file of the process for the first time.
    pub has_new_files: bool,
    /// Keeps the files open until the samples are in a batch.
    pub _pins: Vec<Arc<Handle>>,
}

/// Unwinds a sample. With any access but [`Access::Cached`] it always succeeds.
pub fn unwind(
    unwind_cache: &UnwindCache,
    space: &AddressSpace,
    sample: &Sample,
    access: Access<'_>,
    trace: &mut Trace,
) -> bool {
    profiler_unwind::unwind(sample, unwind_cache, ProcessTarget::new(space, &sample.head.task, access), trace).is_ok()
}

impl Job {
    /// Always gives a result, since the process gets no other job until it has.
    pub fn run(self, files: &Files, unwind_cache: &UnwindCache) -> JobResult {
        self.run_guarded(|job| job.perform(files, unwind_cache))
    }

    /// Turns a panic into a result in which nothing could be read.
    pub(super) fn run_guarded(self, perform: impl FnOnce(Self) -> JobResult) -> JobResult {
        let (id, scope) = (self.id, self.scope);
        catch_unwind(AssertUnwindSafe(|| perform(self))).unwrap_or_else(|_| {
            let proc_snapshot = scope.map(ProcSnapshot::failed);
            JobResult { id, proc_snapshot, traces: Vec::new(), has_new_files: false, _pins: Vec::new() }
        })
    }

    /// Reads `/proc` and opens files before it unwinds, since those steps fail once the process has exited.
    fn perform(self, files: &Files, unwind_cache: &UnwindCache) -> JobResult {
        let identified = files.identified();
        if self.scope.is_some() {
            files.hold_root(&self.locator);
        }
        let proc_snapshot = self.scope.map(|scope| ProcSnapshot::take(&self.locator, scope));
        let pins = self.unopened.iter().filter_map(|mapping| files.open(mapping, &self.locator)).collect();
        let load = self.runtime_load.as_ref().map(|load| (load, LiveProcess::new(&load.task, &load.space, files)));
        let jits = LazyCell::new(|| load.as_ref().map(|(load, process)| load.unwinders(process)).unwrap_or_default());
        let mut scratch = Trace::default();
        let traces: Vec<_> = (self.samples.iter())
            .map(|(sample, space)| {
                unwind(unwind_cache, space, sample, Access::Read(files, &jits), &mut scratch);
                scratch.take()
            })
            .collect();
        if let Some((load, process)) = &load {
            load.run(process, &traces);
        }
        let has_new_files = proc_snapshot.is_some() || !self.unopened.is_empty() || files.identified() != identified;
        JobResult { id: self.id, proc_snapshot, traces, has_new_files, _pins: pins }
    }
}
