//! Decides when the hook is attached, and when the waits that are going on are accounted for: at the ends of windows,
//! and whenever somebody asks for off-CPU time up to now.

use anyhow::Result;
use profiler_common::wait::source;
use profiler_support::clock::monotonic_nanos;
use tokio::sync::oneshot;

use super::paced::{PacedPass, Progress};
use crate::capture::{Capture, Purpose};
use crate::pipeline::budget::{WaitBudget, WaitOrder};
use crate::pipeline::options::OffCpu;
use crate::pipeline::scheduler::Scheduler;
use crate::pipeline::waits::{Cadence, Swept};

/// A recording sweeps this often, so that a stack which needs a hint is taken again before the recording ends.
const RECORDING_NANOS: u64 = 1_000_000_000;
/// After a longer time without a sweep the daemon has been stopped, and that time counts as not sampled.
const MAX_UNSWEPT_NANOS: u64 = 60_000_000_000;

/// Asks for the open slice to end.
pub struct FlushRequest {
    /// Once the samples up to this time have been counted.
    pub time: u64,
    /// They are answered when the slice has reached the sink.
    pub waiters: Vec<oneshot::Sender<()>>,
    /// The off-CPU time that is complete with it.
    pub swept: Option<Swept>,
    /// Whether it is the pipeline's last.
    pub is_last: bool,
}

struct Sweep {
    pass: PacedPass,
    /// The end of the last one. It is `None` if the hook was detached, and `until` if this one has failed.
    from: Option<u64>,
    until: u64,
    waiters: Vec<oneshot::Sender<()>>,
    is_last: bool,
}

pub struct Sweeps {
    budget: Option<WaitBudget>,
    is_one_shot: bool,
    /// The time up to which slices have been made, while the hook is attached.
    swept_until: Option<u64>,
    cadence: Cadence,
    /// Whether the next round is to sweep up to now.
    is_due: bool,
    detaches: bool,
    is_stopping: bool,
    /// Those who wait for the next sweep.
    waiters: Vec<oneshot::Sender<()>>,
    sweep: Option<Sweep>,
}

impl Sweeps {
    /// Without `off_cpu` it only passes requests on.
    pub fn new(off_cpu: Option<OffCpu>, is_one_shot: bool) -> Self {
        Self {
            budget: off_cpu.map(WaitBudget::new),
            is_one_shot,
            swept_until: None,
            cadence: Cadence::default(),
            is_due: false,
            detaches: false,
            is_stopping: false,
            waiters: Vec::new(),
            sweep: None,
        }
    }

    /// Attaches the hook, if off-CPU time is collected. A first sweep learns the states of the threads that wait.
    pub fn start(&mut self, capture: &mut Capture, now: u64) -> Result<()> {
        if let Some(budget) = &self.budget {
            capture.waits().set_period(budget.period())?;
            capture.waits().attach(now)?;
            (self.swept_until, self.is_due) = (Some(now), true);
        }
        Ok(())
    }

    /// Asks for all time up to now to reach the sink.
    pub fn flush(&mut self, waiter: oneshot::Sender<()>) {
        self.waiters.push(waiter);
        self.is_due = true;
    }

    /// Asks for the last sweep.
    pub fn stop(&mut self) {
        (self.is_stopping, self.is_due) = (true, true);
    }

    /// Has the next sweep send these threads' stacks again.
    pub fn retake(&mut self, capture: &mut Capture, tids: &[u32]) {
        tids.iter().for_each(|&tid| capture.waits().retake(tid, source::SWEEP));
    }

    /// Books `seconds` in which off-CPU time took the share `used` of the host, and the hook alone the share `hook`.
    pub fn spend(&mut self, capture: &mut Capture, used: f64, hook: f64, seconds: f64) -> Result<()> {
        match self.budget.as_mut().and_then(|budget| budget.spend(used, hook, seconds)) {
            Some(WaitOrder::SetPeriod(period)) => capture.waits().set_period(period)?,
            Some(WaitOrder::Detach) => (self.detaches, self.is_due) = (true, true),
            Some(WaitOrder::Attach) if self.swept_until.is_none() => self.start(capture, monotonic_nanos())?,
            Some(WaitOrder::Attach) | None => {}
        }
        Ok(())
    }

    /// Does a round's share of the work. When a sweep is over, it adds to `flushes`.
    pub fn advance(
        &mut self,
        capture: &mut Capture,
        scheduler: &Scheduler,
        read_until: u64,
        flushes: &mut Vec<FlushRequest>,
    ) -> Progress {
        if self.sweep.is_none() {
            self.sweep = self.begin(capture, scheduler);
        }
        let Some(sweep) = &mut self.sweep else { return Progress::Done };
        let progress = sweep.pass.advance(capture, scheduler, read_until).unwrap_or_else(|error| {
            tracing::warn!("{error:#}");
            sweep.from = Some(sweep.until);
            Progress::Done
        });
        let Some(Sweep { from, until, waiters, is_last, .. }) = self.sweep.take_if(|_| progress == Progress::Done)
        else {
            return progress;
        };
        self.cadence.note_sweep(scheduler.stacks.output.pieces);
        let swept = from.and_then(|from| self.end(capture, from, until, is_last));
        flushes.push(FlushRequest { time: until, waiters, swept, is_last });
        if self.is_due { Progress::Busy } else { Progress::Done }
    }

    fn begin(&mut self, capture: &mut Capture, scheduler: &Scheduler) -> Option<Sweep> {
        let (now, window) = (monotonic_nanos(), scheduler.stacks.output.window_start());
        let pause = self.cadence.pause(scheduler.stacks.output.pieces);
        let until = match self.swept_until {
            _ if std::mem::take(&mut self.is_due) => now,
            Some(swept) if self.is_one_shot && now >= swept + RECORDING_NANOS => now,
            Some(swept) if !self.is_one_shot && window > swept + pause => window,
            _ => return None,
        };
        let pass = self.swept_until.map(|_| capture.waits().begin_pass(Purpose::Sweep(until)));
        let pass = pass.and_then(|pass| pass.inspect_err(|error| tracing::warn!("{error:#}")).ok());
        let from = self.swept_until.map(|from| if pass.is_some() { from } else { until });
        let pass = pass.map_or(PacedPass::Ended(until), PacedPass::Reading);
        Some(Sweep { pass, from, until, waiters: std::mem::take(&mut self.waiters), is_last: self.is_stopping })
    }

    fn end(&mut self, capture: &mut Capture, from: u64, until: u64, is_last: bool) -> Option<Swept> {
        let period = self.budget.as_ref()?.period();
        let from = if self.is_one_shot || until - from <= MAX_UNSWEPT_NANOS { from } else { until - RECORDING_NANOS };
        self.swept_until = Some(until);
        if is_last || std::mem::take(&mut self.detaches) {
            capture.waits().detach();
            self.swept_until = None;
        } else if let Err(error) = capture.waits().set_earliest(until.saturating_sub(period).max(from)) {
            tracing::warn!("{error:#}");
        }
        // A sampled short wait stands for up to 1.25 periods. A recording's stacks may wait for names until its end.
        let earliest = if self.is_one_shot && from < until { 0 } else { from.saturating_sub(2 * period) };
        Some(Swept { earliest, from, until })
    }
}
