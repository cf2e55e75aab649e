//! The symbolization thread: names batches, and hands slices and crash reports to the sink.

mod frames;
mod queue;

use std::sync::Arc;
use std::thread::JoinHandle;

use foldhash::HashMap;
use profiler_model::{
    CrashFrame, CrashReport, Location, ProcessInfo, ProfileType, SampleTime, Slice, Stack, StackCount,
};
use profiler_support::cache::Cache;
use profiler_support::vital;
use profiler_symbolize as symbolize;

use self::frames::{FrameNames, named_stack};
pub use self::queue::{ClosedSlice, Queue, Work};
use super::waits::{DumpError, DumpReply, Ledger, NamedStack};
use crate::aggregate::{Batch, Timing, UnnamedDump};
use crate::capture::{Loss, count_kept, count_lost};
use crate::crash::Unnamed;
use crate::labels::{Labeler, UserNames};
use crate::process::{Files, task_name};

/// A crash loop gets a line in the log every so many seconds.
const CRASH_LOG_SECONDS: i64 = 10;

/// Takes slices and crash reports on the symbolization thread, and must not block. `cli/run.rs` implements it for the
/// `History`.
pub trait Sink: Send + 'static {
    /// The symbolized samples of up to 10 s.
    fn slice(&mut self, slice: Slice);
    /// A process has died of a fault, or of the OOM killer.
    fn crash(&mut self, report: CrashReport);
}

/// Starts the thread. It gives `retake` the waiting threads whose stacks it wants again.
pub fn start(
    options: symbolize::Options,
    labeler: Arc<Labeler>,
    files: Arc<Files>,
    mut sink: impl Sink,
    retake: impl Fn(Vec<u32>) + Send + 'static,
) -> std::io::Result<(Queue, JoinHandle<()>)> {
    let (queue, serve) = Queue::new();
    Ledger::register();
    let thread = vital::spawn("symbolization", move || {
        let mut symbolizer = BatchSymbolizer {
            names: FrameNames::new(options, files),
            labels: Labels { labeler, users: UserNames::default() },
            ledger: Ledger::default(),
            logged: Cache::new("crash-log", 256),
        };
        serve(&mut |work| match work {
            Work::Slice(slice) => symbolizer.slice(slice, &mut sink, &retake),
            Work::Crash(crash) => symbolizer.crash(*crash).into_iter().for_each(|report| sink.crash(report)),
            Work::Dump(dump, reply) => symbolizer.dump(*dump, reply),
            Work::Evict => symbolizer.names.evict(),
        });
    })?;
    Ok((queue, thread))
}

struct Labels {
    labeler: Arc<Labeler>,
    users: UserNames,
}

impl Labels {
    /// The process with all its labels, or `None` if it is excluded from profiles.
    fn enrich(&mut self, process: &Arc<ProcessInfo>) -> Option<Arc<ProcessInfo>> {
        Some(self.users.enrich(self.labeler.enrich(process)?))
    }
}

struct BatchSymbolizer {
    names: FrameNames,
    labels: Labels,
    ledger: Ledger,
    /// When each program's crash was last logged.
    logged: Cache<String, i64>,
}

impl BatchSymbolizer {
    fn slice(&mut self, slice: ClosedSlice, sink: &mut impl Sink, retake: impl Fn(Vec<u32>)) {
        let ClosedSlice { start, end, wall_offset, batches, swept, keeps_times, waiters, .. } = slice;
        let mut stacks = Vec::new();
        for batch in *batches {
            let names = self.names.of(&batch);
            self.add_samples(&batch, &names, wall_offset, &mut stacks);
            self.add_waits(&batch, &names);
        }
        sink.slice(Slice { profile_type: ProfileType::CPU, start, end, stacks });
        for swept in swept {
            let slices = self.ledger.close(swept, wall_offset, keeps_times, |process| self.labels.enrich(process));
            slices.into_iter().for_each(|slice| sink.slice(slice));
        }
        if !self.ledger.retakes.is_empty() {
            retake(std::mem::take(&mut self.ledger.retakes));
        }
        waiters.into_iter().for_each(|waiter| _ = waiter.send(()));
        self.names.maintain();
    }

    fn add_samples(&mut self, batch: &Batch, names: &[Arc<Location>], wall_offset: i64, stacks: &mut Vec<StackCount>) {
        let processes: HashMap<_, _> =
            batch.processes.iter().filter_map(|(id, info)| Some((*id, self.labels.enrich(info)?))).collect();
        let mut threads = HashMap::<_, Arc<str>>::default();
        let mut times: Vec<_> = batch.counts().map(|_| Vec::new()).collect();
        for &Timing { count, tid, time, nanos } in batch.timings() {
            times[count as usize].push(SampleTime {
                nanos: wall_offset.saturating_add_unsigned(time),
                tid,
                value: nanos,
            });
        }
        for ((count, ids), times) in batch.counts().zip(times).filter(|((count, _), _)| count.samples > 0) {
            let Some(process) = processes.get(&count.process) else {
                count_lost(Loss::Excluded, count.samples);
                continue;
            };
            count_kept(count.outcome, count.samples);
            stacks.push(StackCount {
                process: process.clone(),
                thread: threads.entry(count.thread).or_insert_with(|| task_name(&count.thread).into()).clone(),
                stack: named_stack(ids, names).into(),
                outcome: count.outcome,
                samples: count.samples,
                value: count.nanos,
                times,
            });
        }
    }

    fn add_waits(&mut self, batch: &Batch, names: &[Arc<Location>]) {
        let mut stacks: Vec<_> =
            batch.counts().take(if batch.waits.is_empty() { 0 } else { usize::MAX }).map(|it| (it, None)).collect();
        for &(wait, position) in &batch.waits {
            let stack = position.map(|position| {
                let ((count, ids), named) = &mut stacks[position as usize];
                let name = || {
                    let (process, thread) = (batch.processes[&count.process].clone(), task_name(&count.thread).into());
                    Arc::new(NamedStack { process, thread, frames: named_stack(ids, names), outcome: count.outcome })
                };
                named.get_or_insert_with(name).clone()
            });
            self.ledger.add(wait, stack);
        }
    }

    fn dump(&mut self, dump: UnnamedDump, reply: DumpReply) {
        let process = dump.process.as_ref().and_then(|process| self.labels.enrich(process));
        let named = process.ok_or(DumpError::NotSelected(dump.pid)).map(|process| {
            let names = self.names.of(&dump.batch);
            let stacks: Vec<Stack> = dump.batch.counts().map(|(_, ids)| named_stack(ids, &names).into()).collect();
            dump.named(process, &stacks)
        });
        let _ = reply.send(named);
    }

    fn crash(&mut self, mut crash: Unnamed) -> Option<CrashReport> {
        let process = self.labels.enrich(crash.process())?;
        crash.allocator.take_if(|allocator| self.labels.enrich(&allocator.process).is_none());
        let names = self.names.of(&crash.batch);
        crash.count();
        let report = crash.named(process, &names);
        let (second, process) = (report.time.as_second(), &report.process);
        if self.logged.get(&process.exe).is_none_or(|last| second.abs_diff(last) >= CRASH_LOG_SECONDS as u64) {
            self.logged.insert(process.exe.clone(), second);
            let place = report
                .frames
                .first()
                .and_then(|frame| if let CrashFrame::At(at) = frame { at.lines.last() } else { None });
            let end =
                if report.oom.is_some() { "was OOM-killed".into() } else { format!("crashed with {}", report.signal) };
            let function = place.map_or("", |line| &line.function);
            tracing::warn!("process {} ({:?}) {end} in {function:?}", process.pid, process.comm);
        }
        Some(report)
    }
}
