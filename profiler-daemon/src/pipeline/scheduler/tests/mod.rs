//! The scheduler, driven by lists of events. The test plays the kernel, the clock and the loaders.

mod orders;
mod pauses;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use profiler_model::Outcome;

use self::Event::*;
use super::*;
use crate::pipeline::jobs::{Job, JobResult};
use crate::process::{ProcSnapshot, Scope};

/// Above the kernel's limit on PIDs, so `/proc` has none of these.
const A: u32 = 1 << 30;
const B: u32 = A + 1;
const CODE: u64 = 0x1000;
const SECOND: u64 = 1_000_000_000;

#[derive(Clone, Copy)]
enum Event {
    /// The process starts a program, and the records of that arrive.
    Execs(u32),
    /// It is sampled in code that no cache knows.
    Sampled(u32),
    /// It faults in such code.
    Crashes(u32),
    /// It is sampled in generated code, and the caches unwind that.
    SampledInJit(u32),
    /// A new process gets this PID.
    Forks(u32),
    /// It is put in another cgroup.
    Moves(u32),
    Exits(u32),
    Seconds(u32),
    /// The process's oldest job comes back. It has found `CODE` mapped, and the root of each stack.
    Finishes(u32),
    /// The same, but each stack has met unknown code.
    FindsUnknownCode(u32),
    /// The same, but a runtime has named each stack's frame.
    Names(u32),
    /// The same, but the code was gone by then.
    Loses(u32),
    /// The same, but the code is new and may not last.
    NamesProvisionally(u32),
    Panics(u32),
}

struct Host {
    scheduler: Scheduler,
    now: Arc<AtomicU64>,
    exec_ids: HashMap<u32, u64>,
    cgroups: HashMap<u32, u64>,
    /// The size of each sample's snapshot.
    stack_bytes: usize,
    /// The jobs that loaders have, oldest first.
    jobs: Vec<Job>,
}

impl Host {
    /// A host on which the processes `old` are from before the daemon.
    fn new(old: impl IntoIterator<Item = u32>) -> Self {
        let now = Arc::new(AtomicU64::new(0));
        // With no PID at all, the selection would be the real host.
        let selection =
            Selection { pids: old.into_iter().collect(), cgroups: vec!["/none".into()], ..Selection::default() };
        let clock = now.clone();
        let stacks = crate::pipeline::tests::stacks(Arc::default(), Arc::default());
        let scheduler = Scheduler::new(selection, stacks, Box::new(move || clock.load(Ordering::Relaxed)));
        Self { scheduler, now, exec_ids: HashMap::new(), cgroups: HashMap::new(), stack_bytes: 0, jobs: Vec::new() }
    }

    fn after(events: &[Event]) -> Self {
        let mut host = Self::new([]);
        host.play(events);
        host
    }

    /// Gives each event a round of its own.
    fn play(&mut self, events: &[Event]) {
        for &event in events {
            self.apply(event);
            self.jobs.extend(self.scheduler.next_jobs());
        }
    }

    fn task(&self, pid: u32) -> Task {
        let [exec_id, cgroup] = [&self.exec_ids, &self.cgroups].map(|ids| ids.get(&pid).copied().unwrap_or(0));
        Task { pid, tid: pid, exec_id, cgroup, start_stack: 0x7000 + exec_id, root: 1, ..Task::default() }
    }

    fn apply(&mut self, event: Event) {
        let time = self.now.fetch_add(1, Ordering::Relaxed) + 1;
        match event {
            Execs(pid) => {
                *self.exec_ids.entry(pid).or_default() += 1;
                self.scheduler.change(time, pid, Change::Executed);
                self.scheduler.exec(&Exec { time, task: self.task(pid), is_urgent: false });
            }
            Sampled(pid) | Crashes(pid) => {
                let mut sample = Sample { time, ..Sample::default() };
                sample.head.fault.signal = if matches!(event, Crashes(_)) { libc::SIGSEGV as _ } else { 0 };
                (sample.head.task, sample.head.flags, sample.head.registers.pc) = (self.task(pid), flag::USER, CODE);
                sample.stack.push(0, &vec![0; self.stack_bytes]);
                self.scheduler.sample(&mut sample, UserFrames::default());
            }
            SampledInJit(pid) => {
                let mut sample = Sample { time, ..Sample::default() };
                sample.head.task = self.task(pid);
                let (key, trace) =
                    (self.scheduler.processes.by_pid(pid), Trace { has_generated_code: true, ..Trace::default() });
                self.scheduler.advance(key, &sample, &Arc::default(), &trace, None);
            }
            Forks(pid) => self.scheduler.change(time, pid, Change::Forked(0)),
            Moves(pid) => *self.cgroups.entry(pid).or_default() += 1,
            Exits(pid) => self.scheduler.change(time, pid, Change::ThreadExited(pid)),
            Seconds(count) => {
                (0..count).for_each(|_| _ = self.scheduler.tick(self.now.fetch_add(SECOND, Ordering::Relaxed) + SECOND))
            }
            Finishes(pid) => self.finish(pid, |job| result(job, time, Trace::default())),
            FindsUnknownCode(pid) => {
                self.finish(pid, |job| result(job, time, Trace { has_unknown_code: true, ..Trace::default() }))
            }
            Names(pid) | Loses(pid) | NamesProvisionally(pid) => {
                let (has_lost_frame, is_provisional) =
                    (matches!(event, Loses(_)), matches!(event, NamesProvisionally(_)));
                let names = vec![profiler_runtimes::unnamed_jit_frame().clone()];
                self.finish(pid, |job| {
                    result(job, time, Trace { names, has_lost_frame, is_provisional, ..Trace::default() })
                })
            }
            Panics(pid) => self.finish(pid, |_| panic!("a bug on a loader thread")),
        }
    }

    fn finish(&mut self, pid: u32, perform: impl FnOnce(Job) -> JobResult) {
        let job = self.jobs.remove(self.jobs.iter().position(|job| job.locator.pid == pid).expect("it has a job"));
        self.scheduler.finish(job.run_guarded(perform), |_| Vec::new());
    }

    /// The samples that have been counted as complete and as truncated, and those that wait.
    fn tally(&self) -> (u64, u64, usize) {
        let counts = || self.scheduler.stacks.output.batch().counts().map(|(count, _)| count);
        let sum = |outcome| counts().filter(|count| count.outcome == outcome).map(|count| count.samples).sum();
        let waiting = self.scheduler.slots.iter().map(|(_, slot)| slot.pending.all().len()).sum();
        (sum(Outcome::Complete), sum(Outcome::Truncated), waiting)
    }

    /// What each job reads from `/proc`, and how many samples it has.
    fn jobs(&self) -> Vec<(Option<Scope>, usize)> {
        self.jobs.iter().map(|job| (job.scope, job.samples.len())).collect()
    }

    fn is_idle(&self) -> bool {
        self.jobs.is_empty() && self.scheduler.is_idle()
    }

    /// Whether the present program of `pid` has `CODE` mapped. It is `None` if the process has been forgotten.
    fn has_code(&mut self, pid: u32) -> Option<bool> {
        let key = self.scheduler.processes.current(pid)?;
        Some(self.scheduler.processes.get(key)?.space.find(CODE).is_some())
    }
}

fn result(job: Job, time: u64, trace: Trace) -> JobResult {
    let proc_snapshot = job.scope.map(|scope| match scope {
        Scope::Cgroups => ProcSnapshot::failed(scope),
        Scope::CgroupsAndMappings => ProcSnapshot::example(time, job.locator.start_stack, [(CODE..CODE + 1, 1)]),
    });
    JobResult {
        id: job.id,
        proc_snapshot,
        traces: vec![trace; job.samples.len()],
        has_new_files: false,
        _pins: Vec::new(),
    }
}
