//! Decides when each sample is unwound: at once if the caches suffice, and otherwise by a loader's job.
//!
//! The scheduler starts no thread and reads no clock of its own. Events come in through [`Consumer`], [`Scheduler::tick`]
//! and [`Scheduler::finish`], and jobs go out through [`Scheduler::next_jobs`].

mod dispatch;
mod pacing;
mod pending;
mod scan;
mod slots;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use profiler_common::wait::{Wait, source};
use profiler_common::{Task, flag};
use profiler_model::Sample;
use profiler_unwind::Trace;

use self::pacing::Pacing;
use self::pending::{PendingSample, Stage};
use self::scan::Scan;
use self::slots::Slots;
use super::stacks::Stacks;
use crate::capture::{Change, Consumer, Exec, Loss, Selection, UserFrames, count_lost, count_lost_waits};
use crate::process::{AddressSpace, ProcessKey, ProcessLocator, Processes};

/// Gives the time on the samples' clock.
pub type Clock = Box<dyn Fn() -> u64 + Send>;

pub struct Scheduler {
    /// Where each sample ends up.
    pub stacks: Stacks,
    /// Whether samples that would need a loader are dropped, to keep the memory budget.
    pub is_shedding: bool,
    /// Whether something waits for the pending samples, which then do not wait for others to share their jobs.
    pub is_awaited: bool,
    /// Whether a window that has ended waits for them, likewise.
    holds_window: bool,
    pacing: Pacing,
    processes: Processes,
    slots: Slots,
    scan: Scan,
    clock: Clock,
    /// The time of the last event that was handed over.
    stream_time: u64,
    /// Kept from one sample to the next, for its memory.
    scratch: Trace,
}

impl Scheduler {
    pub fn new(selection: Selection, stacks: Stacks, clock: Clock) -> Self {
        let (pacing, processes, slots, scratch) = Default::default();
        Self {
            stacks,
            is_shedding: false,
            is_awaited: false,
            holds_window: false,
            pacing,
            processes,
            slots,
            scan: Scan::new(selection),
            clock,
            stream_time: 0,
            scratch,
        }
    }

    /// The present mappings of the process that has `pid`.
    #[cfg(any(test, feature = "bench"))]
    pub fn space_of(&mut self, pid: u32) -> Option<Arc<AddressSpace>> {
        Some(self.processes.get(self.processes.current(pid)?)?.space.clone())
    }

    /// Passes on the slices that are over, and that no sample is still to join. Samples up to `read_until` are here.
    pub fn end_slices(&mut self, read_until: u64) {
        self.stacks.output.advance_to(read_until);
        self.holds_window = self.stacks.output.release(|time| self.slots.has_sample_before(time));
    }

    /// Whether anything from `time` or before is still to be counted.
    pub fn has_work_until(&self, time: u64) -> bool {
        self.slots.has_sample_before(time.saturating_add(1)) || self.slots.awaits_jit_names()
    }

    /// The memory of the iterator's samples that wait for loaders.
    pub fn iterated_bytes(&self) -> usize {
        let pending = self.slots.iter().flat_map(|(_, slot)| slot.pending.all()).map(|pending| &pending.sample);
        pending.filter(|sample| sample.wait.is_some_and(|wait| wait.source != source::WAKE)).map(|it| it.size()).sum()
    }

    /// Whether the scan has ended and no process needs a loader.
    pub fn is_idle(&self) -> bool {
        self.scan.is_done() && self.slots.iter().next().is_none()
    }

    /// The live processes that have been sampled, by mount namespace and root, and then oldest first.
    pub fn live_roots(&self) -> Vec<ProcessLocator> {
        let mut live: Vec<_> =
            self.processes.live_tasks().map(|task| (ProcessLocator::from(task), task.start_time)).collect();
        live.sort_unstable_by_key(|(locator, start_time)| (locator.mount_namespace, locator.root, *start_time));
        live.into_iter().map(|(locator, _)| locator).collect()
    }

    /// Finds the process of a task in user code, and notes what a loader should do for it. It also returns whether the
    /// task's samples must wait for that.
    fn observe(&mut self, task: &Task, time: u64) -> (ProcessKey, bool) {
        let key = self.processes.identify(task);
        let Some(process) = self.processes.get(key) else { return (key, false) };
        process.verify_if_due(time);
        let has_moved = process.note_task(task);
        if has_moved || process.incomplete || process.has_unopened() {
            self.slots.entry(key).requests.cgroups |= has_moved;
            self.stacks.output.note_activity((self.clock)());
        }
        (key, process.incomplete || self.slots.get(key).is_some_and(|slot| slot.unanswered().cgroups))
    }

    /// Takes a sample or a crash that has just come out of its ring.
    fn accept(&mut self, sample: &mut Sample, mut user_frames: UserFrames<'_>) {
        self.stream_time = sample.time;
        self.stacks.interpreters.define(sample);
        let current = self.processes.by_pid(sample.head.task.pid);
        if self.processes.get(current).is_some_and(|process| process.has_old_registers(&sample.head)) {
            (sample.head.flags, sample.interpreted.report) = (sample.head.flags & !flag::USER, None);
        }
        let (key, must_wait) =
            if sample.has(flag::USER) { self.observe(&sample.head.task, sample.time) } else { (current, false) };
        let Some(process) = self.processes.get(key) else { return };
        process.repair_identity(&mut sample.head);
        let space = process.space.clone();
        let mut trace = std::mem::take(&mut self.scratch);
        if !must_wait && self.stacks.unwind_from_caches(sample, &space, &mut user_frames, &mut trace) {
            self.advance(key, sample, &space, &trace, None);
        } else if self.is_shedding && !sample.is_crash() && sample.wait.is_none_or(|wait| wait.source != source::DUMP) {
            let lost = (!sample.has(flag::ADVANCE)).into();
            if sample.wait.is_some() { count_lost_waits(Loss::Memory, 1) } else { count_lost(Loss::Memory, lost) }
        } else {
            user_frames.fetch(sample);
            self.enqueue(key, sample, &space, Stage::Unwind);
        }
        self.scratch = trace;
    }

    /// Counts an unwound sample, or queues it: for another read of `/proc` if it has unknown code, for a second look
    /// if it is provisional, or for the names of its JIT code.
    ///
    /// `done` is the stage in which a loader's job unwound it; that job has read the JIT names too.
    /// It is `None` for a sample that was unwound from the caches.
    fn advance(
        &mut self,
        key: ProcessKey,
        sample: &Sample,
        space: &Arc<AddressSpace>,
        trace: &Trace,
        done: Option<&Stage>,
    ) {
        if trace.has_unknown_code
            && !matches!(done, Some(Stage::Retry))
            && self.processes.get(key).is_some_and(|process| process.request_reread((self.clock)(), sample.time))
        {
            return self.enqueue(key, sample, space, Stage::Retry);
        }
        if trace.is_provisional && !matches!(done, Some(Stage::Retry)) && !sample.is_crash() {
            self.pacing.put_on_probation(key, sample.time, (self.clock)());
            return self.enqueue(key, sample, space, Stage::Retry);
        }
        self.stacks.learn_hint(sample, trace);
        if trace.has_generated_code && done.is_none() {
            return self.enqueue(key, sample, space, Stage::JitNames(Arc::new(trace.clone())));
        }
        self.count(key, sample, space, trace);
    }

    /// Makes a sample wait for a loader, unless its process's job has timed out or too many wait already.
    fn enqueue(&mut self, key: ProcessKey, sample: &Sample, space: &Arc<AddressSpace>, stage: Stage) {
        let bytes = if matches!(stage, Stage::JitNames(_)) { 0 } else { sample.size() };
        if self.slots.admits(key, bytes, sample.is_crash()) {
            self.slots.push(key, PendingSample::new(sample, space, stage));
        } else {
            self.give_up(key, sample, space, stage);
        }
    }

    /// Counts a sample with what is known without a loader.
    fn give_up(&mut self, key: ProcessKey, sample: &Sample, space: &AddressSpace, stage: Stage) {
        let trace = match stage {
            Stage::JitNames(trace) => Arc::unwrap_or_clone(trace),
            Stage::Unwind | Stage::Retry => self.stacks.unwind_after_timeout(sample, space),
        };
        self.count(key, sample, space, &trace);
    }

    fn count(&mut self, key: ProcessKey, sample: &Sample, space: &AddressSpace, trace: &Trace) {
        if let Some(process) = self.processes.get(key).filter(|_| !sample.has(flag::ADVANCE)) {
            self.stacks.count(key, process, sample, space, trace);
        }
    }
}

impl Consumer for Scheduler {
    fn change(&mut self, time: u64, pid: u32, change: Change) {
        self.stream_time = time;
        let is_exit = change == Change::ThreadExited(pid);
        if matches!(change, Change::Lost(_)) {
            self.scan.request();
        } else if (is_exit || change == Change::Executed)
            && let Some(key) = self.processes.current(pid)
        {
            if self.processes.get(key).is_some_and(|process| process.task.is_some()) {
                self.stacks.output.note_activity(time);
            }
            // A runtime may write its perf map only as it exits.
            if is_exit && self.stacks.has_loaded_runtimes(key) {
                self.slots.entry(key).requests.jit_names = true;
            }
        }
        self.processes.change(time, pid, change);
    }

    fn exec(&mut self, exec: &Exec) {
        self.processes.note_exec(exec.time, &exec.task);
        if exec.is_urgent {
            self.observe(&exec.task, exec.time);
        } else if let Some(key) = self.processes.current(exec.task.pid)
            && self.processes.get(key).is_some_and(|process| process.incomplete)
        {
            // perf's record of the exec was lost, and so may be those of its mappings.
            self.slots.entry(key);
        }
    }

    fn sample(&mut self, sample: &mut Sample, user_frames: UserFrames<'_>) {
        self.stacks.output.advance_to(sample.time);
        self.accept(sample, user_frames);
    }

    fn further_piece(&mut self, wait: Wait) {
        self.stacks.output.add_further_piece(wait);
    }

    fn gap(&mut self, from: u64, until: u64) {
        self.stacks.output.skip(from, until);
    }

    fn crash(&mut self, sample: &mut Sample) {
        self.accept(sample, UserFrames::default());
    }
}
