//! A report before its frames have names.

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use profiler_common::Fault;
use profiler_model::{Allocation, CrashFrame, CrashReport, FrameKind, Location, ProcessInfo};
use profiler_support::clock::wall_time;
use profiler_support::metrics;
use prometheus::{IntCounter, IntCounterVec};

use super::fold::{Step, fold};
use super::signal;
use crate::aggregate::{Batch, FrameId, Resolver, Unwound};
use crate::process::task_name;

static CRASHES: LazyLock<IntCounterVec> = LazyLock::new(|| {
    metrics::counters("crashes_total", "Processes that died of a fault.", "signal", &signal::all_names())
});
static OOM_KILLS: LazyLock<IntCounter> =
    LazyLock::new(|| metrics::counter("oom_kills_total", "Processes that the OOM killer took."));

/// Makes the metrics appear.
pub(super) fn register() {
    LazyLock::force(&CRASHES);
    LazyLock::force(&OOM_KILLS);
}

/// A stack in `batch`, innermost first.
pub(super) fn resolve(resolver: &mut Resolver, batch: &mut Batch, unwound: Unwound<'_>) -> Vec<FrameId> {
    resolver.resolve(batch, unwound).iter().rev().copied().collect()
}

/// What a report says of a thread that took `fault`, apart from its frames.
pub(super) fn outline(process: &Arc<ProcessInfo>, unwound: Unwound<'_>, fault: &Fault) -> CrashReport {
    let ((signal, code), head) = (signal::names(fault), &unwound.sample.head);
    CrashReport {
        time: wall_time(fault.time).min(Timestamp::now()),
        signal: signal.to_owned(),
        code,
        fault_address: None,
        process: process.clone(),
        tid: head.task.tid,
        thread: task_name(&head.thread_name),
        outcome: unwound.outcome(),
        frames: Vec::new(),
        oom: None,
    }
}

/// The thread that set off the OOM killer.
pub struct Allocator {
    /// Its process.
    pub process: Arc<ProcessInfo>,
    pub(super) tid: u32,
    pub(super) thread: String,
    pub(super) stack: Vec<FrameId>,
}

/// A report whose frames have no names yet.
pub struct Unnamed {
    /// The frames.
    pub batch: Batch,
    /// For an OOM kill, unless its process is not profiled.
    pub allocator: Option<Allocator>,
    pub(super) stack: Vec<FrameId>,
    pub(super) report: CrashReport,
}

impl Unnamed {
    /// Whose crash it is.
    pub fn process(&self) -> &Arc<ProcessInfo> {
        &self.report.process
    }

    /// Counts the crash, whether or not there will be a report.
    pub fn count(&self) {
        match self.report.oom {
            Some(_) => OOM_KILLS.inc(),
            None => CRASHES.with_label_values(&[&self.report.signal]).inc(),
        }
    }

    /// The report, given the name of each of the batch's frames.
    pub fn named(mut self, process: Arc<ProcessInfo>, names: &[Arc<Location>]) -> CrashReport {
        let frame = |step| match step {
            Step::At(id) => CrashFrame::At(names[id as usize].clone()),
            Step::Repeat { cycle, times } => CrashFrame::Repeat { cycle, times },
            Step::Omitted(count) => {
                CrashFrame::At(Arc::new(Location::named(FrameKind::Marker, format!("[{count} frames left out]"))))
            }
        };
        let frames = |stack: &[FrameId]| fold(stack).into_iter().map(frame).collect();
        if let (Some(kill), Some(Allocator { process, tid, thread, stack })) = (&mut self.report.oom, self.allocator) {
            let is_tracing = |&id: &FrameId| is_tracing(&names[id as usize]);
            let frames = frames(&stack[stack.iter().rposition(is_tracing).map_or(0, |last| last + 1)..]);
            kill.allocation = Some(Allocation { pid: process.pid, comm: process.comm.clone(), tid, thread, frames });
        }
        CrashReport { process, frames: frames(&self.stack), ..self.report }
    }
}

/// Whether it is one of the kernel's frames between a tracepoint and our program.
fn is_tracing(frame: &Location) -> bool {
    let is_named = |prefix| frame.lines[0].function.starts_with(prefix);
    frame.kind == FrameKind::Kernel && ["bpf_trace_run", "__bpf_trace_", "__traceiter_"].into_iter().any(is_named)
}
