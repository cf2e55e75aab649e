//! The sampling thread's loop. Nothing in it waits for anything but the next round.

use std::os::fd::AsFd;
use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;
use profiler_model::ProfileType;
use profiler_support::clock::monotonic_nanos;
use profiler_support::footprint;

use super::budget::{CpuBudget, MemoryBudget, Shares};
use super::executor::Executor;
use super::handle::{Handle, Message};
use super::options::Options;
use super::passes::{Dumps, FlushRequest, Progress, Sweeps};
use super::scheduler::Scheduler;
use super::self_sampling::SelfSampling;
use crate::capture::{Activity, Capture, Selection};

/// The time between rounds while samples are coming. It bounds how late a hint or a look at generated code can be.
const BUSY_NANOS: u64 = 100_000_000;
/// The poll interval while pending work has no event to wake us.
const HURRIED_NANOS: u64 = 20_000_000;
/// A snapshot hint often shows the need for the next, so a quick round follows it, up to this many times in a row.
const MAX_HINT_ROUNDS: u32 = 8;
/// The interval of [`Sampling::tick`], and the poll interval on a steady or idle host. A new process, new code or a
/// filling ring wakes the thread sooner.
const TICK_NANOS: u64 = 1_000_000_000;
/// How long the timers' start waits for the first scan of `/proc`. With `--pid` the limit is [`CHOSEN_SCAN_NANOS`].
const SCAN_NANOS: u64 = 1_000_000_000;
const CHOSEN_SCAN_NANOS: u64 = 5_000_000_000;

/// Connects the kernel's rings, the scheduler, the loaders and the budgets.
pub struct Sampling {
    capture: Capture,
    scheduler: Scheduler,
    executor: Executor,
    handle: Handle,
    inbox: mpsc::Receiver<Message>,
    flushes: Vec<FlushRequest>,
    sweeps: Sweeps,
    dumps: Dumps,
    is_stopping: bool,
    cpu_budget: CpuBudget,
    memory_budget: MemoryBudget,
    self_sampling: SelfSampling,
    /// Whether every round is a quick one. In a short recording, the samples before a hint are a large share.
    is_one_shot: bool,
    /// How many rounds in a row have given a snapshot hint.
    hint_rounds: u32,
    last_tick: u64,
    /// The daemon's CPU time by then, and what it had done.
    spent: (u64, Activity),
}

impl Sampling {
    pub fn new(
        options: &Options,
        capture: Capture,
        scheduler: Scheduler,
        executor: Executor,
        handle: Handle,
        inbox: mpsc::Receiver<Message>,
    ) -> Self {
        Self {
            capture,
            scheduler,
            executor,
            handle,
            inbox,
            flushes: Vec::new(),
            sweeps: Sweeps::new(options.off_cpu, options.one_shot),
            dumps: Dumps::default(),
            is_stopping: false,
            cpu_budget: CpuBudget::new(options.cpu_budget, options.frequency),
            memory_budget: MemoryBudget::new(options.memory_budget),
            self_sampling: SelfSampling::new(monotonic_nanos(), footprint::all_cpu_nanos()),
            is_one_shot: options.one_shot,
            hint_rounds: 0,
            last_tick: monotonic_nanos(),
            spent: Default::default(),
        }
    }

    /// Reads the processes that are running already, and then starts the timers. The kernel must have been told of an
    /// interpreter before a sample can have its frames.
    pub fn start(&mut self, selection: &Selection) -> Result<()> {
        let deadline = monotonic_nanos() + if selection.pids.is_empty() { SCAN_NANOS } else { CHOSEN_SCAN_NANOS };
        loop {
            self.read_messages();
            self.capture.drain(&mut self.scheduler);
            self.update_kernel();
            self.executor.submit(self.scheduler.next_jobs());
            if self.scheduler.is_idle() || monotonic_nanos() >= deadline {
                break;
            }
            self.wait(HURRIED_NANOS);
        }
        self.capture.start_sampling()?;
        (self.last_tick, self.spent.0) = (monotonic_nanos(), footprint::cpu_nanos());
        self.scheduler.stacks.output.begin_at(self.last_tick);
        self.sweeps.start(&mut self.capture, self.last_tick)
    }

    /// Runs until it is stopped and every sample is on its way to be named. The eBPF programs are still loaded then.
    pub fn run(self) -> Capture {
        self.run_with(|capture, scheduler| capture.drain(scheduler))
    }

    /// The same, where `feed` hands over each round's samples and returns the time up to which it has done so.
    pub fn run_with(mut self, mut feed: impl FnMut(&mut Capture, &mut Scheduler) -> u64) -> Capture {
        loop {
            self.handle.heartbeat.store(monotonic_nanos(), Ordering::Relaxed);
            self.read_messages();
            let read_until = feed(&mut self.capture, &mut self.scheduler);
            let now = monotonic_nanos();
            // Ticks keep to the slices' seconds, so that an idle daemon wakes once for both.
            let since_tick = now - self.last_tick;
            if now >= self.scheduler.stacks.output.due() && since_tick > TICK_NANOS / 2
                || since_tick > TICK_NANOS + BUSY_NANOS
            {
                self.tick(now, read_until);
            }
            self.scheduler.end_slices(read_until);
            self.update_kernel();
            let passes = [
                self.sweeps.advance(&mut self.capture, &self.scheduler, read_until, &mut self.flushes),
                self.dumps.advance(&mut self.capture, &mut self.scheduler, read_until),
            ];
            self.scheduler.is_awaited =
                self.is_one_shot || !self.flushes.is_empty() || passes.contains(&Progress::Blocked);
            let is_hurried = self.executor.submit(self.scheduler.next_jobs())
                | self.scheduler.has_probation()
                | self.scheduler.stacks.output.report_crashes(now, false)
                | passes.contains(&Progress::Blocked);
            if self.flush(read_until) {
                return self.capture;
            }
            if !passes.contains(&Progress::Busy) {
                self.pause(now, read_until, is_hurried);
            }
        }
    }

    /// Writes what has been learned into the kernel's maps.
    fn update_kernel(&mut self) {
        let has_hints = !self.scheduler.stacks.new_hints.is_empty();
        self.hint_rounds = if has_hints { self.hint_rounds.saturating_add(1) } else { 0 };
        for (tid, hint) in self.scheduler.stacks.new_hints.drain(..) {
            self.capture.control().hint(tid, &hint);
        }
        for (scope, attachment) in self.scheduler.stacks.interpreters.take_new_attachments() {
            self.capture.attach(scope, attachment);
        }
        if let Err(error) = self.capture.control().set_own_pids(footprint::pids(), self.self_sampling.is_on) {
            tracing::debug!("cannot tell the kernel whether to sample the daemon: {error}");
        }
    }

    fn pause(&mut self, now: u64, read_until: u64, is_hurried: bool) {
        let is_idle = now.saturating_sub(self.capture.last_sample()) > TICK_NANOS;
        let pause = match () {
            () if self.flushes.iter().any(|flush| flush.time > read_until) => 0,
            () if is_hurried || (1..=MAX_HINT_ROUNDS).contains(&self.hint_rounds) => HURRIED_NANOS,
            () if self.is_one_shot && !is_idle => HURRIED_NANOS,
            () if is_idle || self.scheduler.stacks.output.is_steady(now) => TICK_NANOS,
            () => BUSY_NANOS,
        };
        self.wait(pause.min(self.scheduler.stacks.output.due().saturating_sub(monotonic_nanos())));
    }

    /// Sleeps until a ring or a message needs attention, for `nanos` at most.
    fn wait(&mut self, nanos: u64) {
        if self.capture.wait(self.handle.wakeup.as_fd(), Duration::from_nanos(nanos)) {
            let _ = rustix::io::read(&self.handle.wakeup, &mut [0; 8]);
        }
    }

    /// The duties of each second.
    fn tick(&mut self, now: u64, read_until: u64) {
        let elapsed = now - std::mem::replace(&mut self.last_tick, now);
        self.capture.read_counters();
        let has_ended = self.scheduler.tick(read_until);
        self.executor.tick(has_ended, || self.scheduler.live_roots());
        self.keep_memory_budget();
        self.self_sampling.update(now, footprint::all_cpu_nanos);
        if !self.is_stopping {
            self.capture.follow_hotplug();
            if let Err(error) = self.keep_cpu_budgets(elapsed as f64) {
                tracing::warn!("{error:#}");
            }
        }
    }

    fn keep_memory_budget(&mut self) {
        let pressure = self.memory_budget.check(footprint::anonymous_bytes);
        self.scheduler.is_shedding = pressure.shed;
        if pressure.evict {
            self.executor.evict();
            self.scheduler.stacks.output.evict();
        }
    }

    fn keep_cpu_budgets(&mut self, elapsed: f64) -> Result<()> {
        let now = (footprint::cpu_nanos(), self.capture.activity());
        let before = std::mem::replace(&mut self.spent, now);
        // A running query is counted until it is exempted, and then refunded.
        let Shares { cpu, off_cpu, hook } = Shares::between(before.1, now.1, now.0 as f64 - before.0 as f64);
        let (host, seconds) = (elapsed * self.capture.cpus().max(1) as f64, elapsed / 1e9);
        if let Some(rate) = self.cpu_budget.spend(cpu / host, seconds) {
            self.capture.set_rate(rate)?;
        }
        self.sweeps.spend(&mut self.capture, off_cpu / host, hook / host, seconds)
    }

    fn read_messages(&mut self) {
        while let Ok(message) = self.inbox.try_recv() {
            match message {
                Message::Flush(ProfileType::CPU, waiter) => {
                    let (time, waiters) = (monotonic_nanos(), vec![waiter]);
                    self.flushes.push(FlushRequest { time, waiters, swept: None, is_last: false });
                }
                Message::Flush(_, waiter) => self.sweeps.flush(waiter),
                Message::Dump(pid, reply) => self.dumps.request(pid, reply),
                Message::Retake(tids) => self.sweeps.retake(&mut self.capture, &tids),
                Message::Finished(result) => {
                    self.scheduler.finish(*result, |pid| self.capture.upcoming(pid).cloned().collect());
                }
                Message::Filter(filter) => {
                    if let Err(error) = self.capture.control().set_cgroup_filter(&filter) {
                        tracing::error!("cannot change the filter of cgroups: {error:#}");
                    }
                }
                Message::Stop => {
                    self.capture.stop_sampling();
                    self.sweeps.stop();
                    self.is_stopping = true;
                }
            }
        }
    }

    /// Ends the slice early if all samples from before a flush request or the stop have been counted. It returns true
    /// after the final slice, when the thread should exit.
    fn flush(&mut self, read_until: u64) -> bool {
        let is_ready = |time: u64| time <= read_until && !self.scheduler.has_work_until(time);
        let is_last = self.flushes.iter().any(|flush| flush.is_last && is_ready(flush.time));
        let ready: Vec<_> = self.flushes.extract_if(.., |flush| is_last || is_ready(flush.time)).collect();
        if !ready.is_empty() {
            let swept = ready.iter().filter_map(|flush| flush.swept).collect();
            let waiters = ready.into_iter().flat_map(|flush| flush.waiters).collect();
            self.capture.read_counters();
            self.scheduler.stacks.output.flush(read_until, is_last, waiters, swept);
        }
        is_last
    }
}
