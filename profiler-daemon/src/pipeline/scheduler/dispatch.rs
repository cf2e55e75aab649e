//! The life of a job: its start, its result, and its timeout.

use profiler_runtimes::is_runtime_library;
use profiler_support::footprint;

use super::Scheduler;
use super::pending::{PendingSample, Stage};
use super::slots::{Cause, Requests, State};
use crate::capture::Change;
use crate::pipeline::jobs::{Job, JobId, JobResult, RuntimeLoad};
use crate::process::{ProcSnapshot, ProcessKey, ProcessLocator, Scope};

/// The scan has this many jobs running at once, so that sampled processes come first.
pub const MAX_SCAN_JOBS: usize = 4;
/// It goes on past jobs that have timed out, until they hold this many of the loaders.
const MAX_TIMED_OUT_SCAN_JOBS: usize = 16;

impl Scheduler {
    /// A job for each process that needs one and has none. Each must come back to [`Self::finish`], or it times out.
    pub fn next_jobs(&mut self) -> Vec<Job> {
        self.continue_scan();
        let ready = self.slots.iter().filter(|(_, slot)| matches!(slot.state, State::Ready));
        let (mut jobs, now) = (Vec::new(), (self.clock)());
        for key in ready.map(|(key, _)| key).collect::<Vec<_>>() {
            if self.is_held_back(key, now) {
                continue;
            }
            match self.start_job(key) {
                Some(job) => jobs.push(job),
                None => self.slots.remove(key),
            }
        }
        jobs
    }

    /// Whether [`super::pacing`] puts off the process's job.
    fn is_held_back(&mut self, key: ProcessKey, now: u64) -> bool {
        let (Some(slot), Some(process)) = (self.slots.get(key), self.processes.get(key)) else { return false };
        let is_needed = slot.requests != Requests::default() || process.incomplete || process.has_unopened();
        let is_hurried = is_needed || self.is_awaited || self.holds_window || self.slots.is_crowded();
        self.pacing.is_on_probation(key, &slot.pending, now)
            || !is_hurried && self.pacing.is_paused(key, &slot.pending, now)
    }

    /// Whether a job is put off until a time that is nearer than a round may be.
    pub fn has_probation(&self) -> bool {
        let now = (self.clock)();
        self.slots.iter().any(|(key, slot)| self.pacing.is_on_probation(key, &slot.pending, now))
    }

    /// Gives slots to the next processes of the scan. It has its own share of the loaders, however busy the rest are.
    fn continue_scan(&mut self) {
        let states = || self.slots.iter().filter(|(_, slot)| slot.cause == Cause::Scan).map(|(_, slot)| &slot.state);
        let mut running = states().filter(|state| matches!(state, State::Running { .. })).count();
        let timed_out = states().filter(|state| matches!(state, State::TimedOut(_))).count();
        while running < MAX_SCAN_JOBS
            && timed_out < MAX_TIMED_OUT_SCAN_JOBS
            && let Some(pid) = self.scan.next_pid()
        {
            let key = self.processes.by_pid(pid);
            let Some(process) = self.processes.get(key) else { continue };
            process.verify_if_due((self.clock)());
            if process.incomplete && self.slots.get(key).is_none() {
                self.slots.entry(key).cause = Cause::Scan;
                running += 1;
            }
        }
    }

    /// The process's job, unless it needs nothing.
    fn start_job(&mut self, key: ProcessKey) -> Option<Job> {
        let (slot, process) = (self.slots.get(key)?, self.processes.get(key)?);
        let (pending, requests) = (slot.pending.all(), slot.requests);
        if pending.is_empty() && requests == Requests::default() && !process.incomplete && !process.has_unopened() {
            return None;
        }
        // Mappings from `/proc` are checked against the side-band records before any sample is unwound with them.
        let (scope, covered) = match (process.incomplete, requests.cgroups) {
            (true, _) => (Some(Scope::CgroupsAndMappings), &[][..]),
            (false, cgroups) => (cgroups.then_some(Scope::Cgroups), pending),
        };
        let not_unwound = covered.iter().filter(|pending| pending.trace().is_none());
        let samples = not_unwound.map(|pending| (pending.sample.clone(), pending.space.clone())).collect();
        let runtime_load = process.task.map(|task| RuntimeLoad {
            runtimes: self.stacks.runtimes(key),
            task,
            space: process.space.clone(),
            waiting: covered.iter().filter_map(PendingSample::trace).cloned().collect(),
            is_required: requests.jit_names,
        });
        let locator = process.task.as_ref().map_or(ProcessLocator::of_pid(process.pid), ProcessLocator::from);
        let (unopened, covered) = (process.take_unopened(), covered.len());
        Some(Job { id: self.slots.start(key, covered), locator, scope, unopened, samples, runtime_load })
    }

    /// Takes in a job's result. `upcoming` gives the changes to a PID that have happened but have not been handed over.
    ///
    /// A result belongs to the program for which its job began. So after an exec or an exit it still serves that
    /// program's samples, and says nothing of the next program. After a timeout its samples have been counted already.
    pub fn finish(&mut self, result: JobResult, upcoming: impl FnOnce(u32) -> Vec<Change>) {
        let JobId { process: key, .. } = result.id;
        let Some(covered) = self.slots.finish(result.id) else { return };
        if let Some(proc_snapshot) = result.proc_snapshot {
            self.absorb(key, proc_snapshot, upcoming);
        }
        if let Some(process) = self.processes.get(key) {
            self.stacks.refresh(key, process, result.has_new_files);
        }
        self.pacing.note(key, &result.traces, (self.clock)());
        let mut traces = result.traces.into_iter();
        for PendingSample { sample, space, stage, .. } in self.slots.take(key, covered) {
            match stage {
                Stage::JitNames(trace) => self.count(key, &sample, &space, &trace),
                Stage::Unwind | Stage::Retry => match traces.next() {
                    Some(trace) => self.advance(key, &sample, &space, &trace, Some(&stage)),
                    // The job has panicked.
                    None => self.give_up(key, &sample, &space, stage),
                },
            }
        }
    }

    /// Gives what `/proc` said to a process and to its pending samples.
    fn absorb(&mut self, key: ProcessKey, proc_snapshot: ProcSnapshot, upcoming: impl FnOnce(u32) -> Vec<Change>) {
        let Some(upcoming) = self.processes.get(key).map(|process| upcoming(process.pid)) else { return };
        let spaces = self.slots.entry(key).pending.spaces_by_time();
        let oldest = spaces.first().map_or(self.stream_time, |(time, _)| *time);
        self.processes.absorb(key, proc_snapshot, &upcoming, oldest, spaces.into_iter().map(|(_, space)| space));
        if let Some(process) = self.processes.get(key).filter(|process| process.task.is_none()) {
            process.open_early(is_runtime_library);
        }
    }

    /// Called once a second: times out jobs and drops ended processes. All samples up to `read_until` have arrived.
    /// It returns whether it has dropped any.
    pub fn tick(&mut self, read_until: u64) -> bool {
        self.stream_time = read_until;
        for key in self.slots.tick() {
            let pid = self.processes.get(key).map_or(0, |process| process.pid);
            tracing::warn!("a file or the memory of process {pid} does not answer");
            for PendingSample { sample, space, stage, .. } in self.slots.take(key, usize::MAX) {
                self.give_up(key, &sample, &space, stage);
            }
        }
        let known = self.processes.count();
        self.forget_ended(read_until);
        self.stacks.tick(|key| self.processes.get(key).is_some());
        self.pacing.retain(|key| self.processes.get(key).is_some());
        self.scan.tick();
        self.processes.count() < known
    }

    /// Drops the processes that have ended. A job that has timed out may never come back, so it keeps none of them.
    fn forget_ended(&mut self, read_until: u64) {
        // The cost grows with the host's forks, and not with the rate.
        let _exempt = footprint::Exempt::begin();
        let is_in_use = |key| self.slots.get(key).is_some_and(|slot| !matches!(slot.state, State::TimedOut(_)));
        self.processes.sweep((self.clock)(), read_until, is_in_use);
        let keys: Vec<_> = self.slots.iter().map(|(key, _)| key).collect();
        for key in keys.into_iter().filter(|&key| self.processes.get(key).is_none()) {
            self.slots.remove(key);
        }
    }
}
