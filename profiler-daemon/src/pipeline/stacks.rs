//! What the sampling thread does to a sample, once the scheduler says that it is time: unwinding from the caches, adding
//! the runtimes' frames, and counting. None of it does I/O.

use std::sync::Arc;

use foldhash::HashMap;
use profiler_model::{Sample, Truncation};
use profiler_runtimes::{Interpreters, ProcessRuntimes, jit_hint, unnamed_jit_frame};
use profiler_unwind::{Advice, SnapshotHints, Trace, UnwindCache};

use super::jobs;
use super::output::Output;
use crate::aggregate::Unwound;
use crate::capture::UserFrames;
use crate::process::{Access, AddressSpace, Process, ProcessKey};

pub struct Stacks {
    pub output: Output,
    pub interpreters: Interpreters,
    /// Snapshot hints with their thread ids, which the sampling loop has yet to write to the BPF maps.
    pub new_hints: Vec<(u32, Advice)>,
    hints: SnapshotHints,
    runtimes: HashMap<ProcessKey, Arc<ProcessRuntimes>>,
    unwind_cache: Arc<UnwindCache>,
}

impl Stacks {
    pub fn new(unwind_cache: Arc<UnwindCache>, output: Output) -> Self {
        unnamed_jit_frame();
        let (interpreters, new_hints, hints, runtimes) = Default::default();
        Self { output, interpreters, new_hints, hints, runtimes, unwind_cache }
    }

    /// Returns whether the caches were enough.
    pub fn unwind_from_caches(
        &self,
        sample: &mut Sample,
        space: &AddressSpace,
        user_frames: &mut UserFrames<'_>,
        trace: &mut Trace,
    ) -> bool {
        let unwind =
            |sample: &Sample, trace: &mut Trace| jobs::unwind(&self.unwind_cache, space, sample, Access::Cached, trace);
        let is_unwound = unwind(sample, trace);
        // Where the snapshot falls short, the kernel's walk of the frame pointers may lead further.
        if is_unwound && trace.missing.is_some() && user_frames.fetch(sample) {
            unwind(sample, trace)
        } else {
            is_unwound
        }
    }

    /// Unwinds as far as the caches go.
    pub fn unwind_after_timeout(&self, sample: &Sample, space: &AddressSpace) -> Trace {
        let mut trace = Trace::default();
        jobs::unwind(&self.unwind_cache, space, sample, Access::GiveUp, &mut trace);
        trace.truncation = trace.truncation.map(|_| Truncation::Timeout);
        trace
    }

    /// Notes how the thread's next snapshots could be better.
    pub fn learn_hint(&mut self, sample: &Sample, trace: &Trace) {
        if let Some(hint) = self.hints.learn(sample, trace) {
            self.new_hints.push((sample.head.task.tid, hint));
            self.output.note_activity(sample.time);
        }
    }

    /// A process's runtimes, for a loader to fill in.
    pub fn runtimes(&mut self, key: ProcessKey) -> Arc<ProcessRuntimes> {
        self.runtimes.entry(key).or_default().clone()
    }

    /// Whether a loader has looked for the names of a process's generated code.
    pub fn has_loaded_runtimes(&self, key: ProcessKey) -> bool {
        self.runtimes.get(&key).is_some_and(|runtimes| runtimes.is_attached())
    }

    /// Adds a sample to the output.
    pub fn count(
        &mut self,
        key: ProcessKey,
        process: &mut Process,
        sample: &Sample,
        space: &AddressSpace,
        trace: &Trace,
    ) {
        let runtimes = self.runtimes.get(&key).filter(|_| trace.has_generated_code);
        let interpreted = self.interpreters.stack(sample, space, trace);
        let unwound = Unwound { sample, frames: &trace.frames, trace, space, runtimes, interpreted };
        let lacks_names = unwound.lacks_names();
        if lacks_names && !process.has_hint() && runtimes.is_some_and(|runtimes| !runtimes.has_names()) {
            process.set_hint(Some(jit_hint(space)));
        }
        self.output.add(process.describe(sample), unwound, lacks_names);
    }

    /// Acts on what a job has found out about a process: names, labels, and perhaps an interpreter in a new file.
    pub fn refresh(&mut self, key: ProcessKey, process: &mut Process, has_new_files: bool) {
        if process.has_hint() && self.runtimes.get(&key).is_some_and(|runtimes| runtimes.has_names()) {
            process.set_hint(None);
        }
        if has_new_files {
            self.interpreters.attach(process.pid, process.start_stack(), &*process.space);
        }
        process.latest_info().iter().for_each(|info| self.output.update_process(info));
    }

    /// Counts a second, and forgets the processes that are not `is_known` any more.
    pub fn tick(&mut self, mut is_known: impl FnMut(ProcessKey) -> bool) {
        self.interpreters.tick();
        self.runtimes.retain(|&key, _| is_known(key));
    }
}
