//! Gathers resolved samples into batches, and cuts those into slices on the wall clock's seconds.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use profiler_common::wait::{Wait, source};
use profiler_model::{ProcessInfo, WINDOW};
use profiler_support::clock::{monotonic_nanos, wall_time};
use tokio::sync::oneshot;

use super::closed::ClosedSlices;
use super::symbolization::{ClosedSlice, Queue, Work};
use super::waits::{DumpReply, Pieces, Swept};
use crate::aggregate::{Batch, Resolver, Timing, UnnamedDump, Unwound};
use crate::crash::Crashes;
use crate::process::Files;

/// A batch of this size is passed on before its second is over.
const MAX_BATCH_BYTES: usize = 4 << 20;
/// Past this size, the stacks that wait for JIT names are symbolized at once, with the names known so far.
const MAX_LATE_BYTES: usize = 16 << 20;
/// The host is steady after this long without a call of [`Output::note_activity`].
const STEADY_NANOS: u64 = 2_000_000_000;
/// A steady host's slice lasts to the end of its window. Unless it is empty, a second with fewer samples ends it early.
const BUSY_SAMPLES: usize = 20;
/// A greater difference between the two clocks is a step of the wall clock.
const CLOCK_STEP: SignedDuration = SignedDuration::from_millis(100);

/// The open slice.
pub struct Output {
    /// The thread dump that is being taken.
    pub dump: Option<UnnamedDump>,
    /// The pieces of waits so far.
    pub pieces: Pieces,
    resolver: Resolver,
    batch: Batch,
    /// Stacks with generated code that has no name yet. They wait for the end of their window, or of a recording.
    late: Batch,
    one_shot: bool,
    sample_times: bool,
    /// When something last happened that can't wait: see [`Self::note_activity`].
    last_activity: u64,
    /// The samples of the current second.
    fresh: usize,
    closed: ClosedSlices,
    crashes: Crashes,
    queue: Queue,
    start: Timestamp,
    /// When the slice is due to end, on both clocks.
    end: (Timestamp, u64),
}

/// The first whole second after `start`, which is `time` on the samples' clock.
fn next_second(start: Timestamp, time: u64) -> (Timestamp, u64) {
    let rest = 1_000_000_000 - start.subsec_nanosecond().unsigned_abs();
    (start.saturating_add(SignedDuration::from_nanos(rest.into())).unwrap_or(start), time + u64::from(rest))
}

impl Output {
    pub fn new(files: Arc<Files>, queue: Queue, one_shot: bool, sample_times: bool) -> Self {
        let (start, now) = (Timestamp::now(), monotonic_nanos());
        let (batch, late, crashes) = (Batch::default(), Batch::default(), Crashes::default());
        Self {
            dump: None,
            pieces: Pieces::default(),
            resolver: Resolver::new(files),
            batch,
            late,
            one_shot,
            sample_times,
            last_activity: now,
            fresh: 0,
            closed: ClosedSlices::default(),
            crashes,
            queue,
            start,
            end: next_second(start, now),
        }
    }

    /// Adds a sample of any kind.
    pub fn add(&mut self, process: &Arc<ProcessInfo>, unwound: Unwound<'_>, lacks_names: bool) {
        if unwound.sample.is_crash() || unwound.trace.has_generated_code {
            self.note_activity(unwound.sample.time);
        }
        self.fresh += 1;
        if unwound.sample.is_crash() {
            return self.crashes.add(&mut self.resolver, process, unwound);
        }
        if let Some(dump) = &mut self.dump {
            dump.add(&mut self.resolver, process, unwound);
        }
        let (head, wait) = (&unwound.sample.head, unwound.sample.wait);
        if wait.is_some_and(|wait| wait.source == source::DUMP) {
            return;
        }
        let [named, late] =
            self.closed.batches_at(unwound.sample.time).map_or([&mut self.batch, &mut self.late], |it| it.each_mut());
        // The further pieces of a wait need its stack.
        let batch = if lacks_names && wait.is_none_or(|wait| wait.source != source::SWEEP) { late } else { named };
        let stack = self.resolver.resolve(batch, unwound);
        if let Some(wait) = wait {
            let count = batch.intern_stack(process, head.thread_name, unwound.outcome(), stack);
            batch.waits.push((wait, Some(count)));
            self.pieces.add(&wait);
        } else {
            let count = batch.add(process, head.thread_name, unwound.outcome(), stack, head.period);
            if self.sample_times {
                batch.add_timing(Timing { count, tid: head.task.tid, time: unwound.sample.time, nanos: head.period });
            }
        }
        let is_late_full = self.late.size() > profiler_support::capacity::scaled(MAX_LATE_BYTES);
        if self.batch.size() > profiler_support::capacity::at_most(MAX_BATCH_BYTES) || is_late_full {
            let slice = self.cut(unwound.sample.time, is_late_full);
            self.closed.push(slice);
        }
    }

    /// Adds a piece of a wait whose stack came earlier.
    pub fn add_further_piece(&mut self, wait: Wait) {
        self.batch.waits.push((wait, None));
        self.pieces.add(&wait);
    }

    /// Passes a dump on to be named.
    pub fn report_dump(&self, dump: UnnamedDump, reply: DumpReply) {
        self.queue.push(Work::Dump(Box::new(dump), reply));
    }

    /// Replaces a process's description in the samples that are still here.
    pub fn update_process(&mut self, process: &Arc<ProcessInfo>) {
        self.batch.update_process(process);
        self.late.update_process(process);
        self.closed.batches_mut().for_each(|batch| batch.update_process(process));
    }

    /// Has the symbolization thread give back what memory it can.
    pub fn evict(&self) {
        self.queue.push(Work::Evict);
    }

    /// The samples of the open slice.
    #[cfg(test)]
    pub fn batch(&self) -> &Batch {
        &self.batch
    }

    /// The end of the current second, when the open slice may end.
    pub fn due(&self) -> u64 {
        self.end.1
    }

    /// When the current window began, on the samples' clock.
    pub fn window_start(&self) -> u64 {
        let seconds = (self.end.0.as_second() - 1).unsigned_abs() % WINDOW.as_secs() + 1;
        self.end.1.saturating_sub(seconds * 1_000_000_000)
    }

    /// Notes that a sampled process has started, exited, mapped code or run JIT code, or needs a snapshot hint. Rounds
    /// and slices then stay short for [`STEADY_NANOS`], so that its files are read before they can disappear.
    pub fn note_activity(&mut self, time: u64) {
        self.last_activity = self.last_activity.max(time);
    }

    /// Whether the same processes have been running the same code for a while. Work is then done in fewer, larger
    /// steps, since most of a small step's cost is in waking threads and warming the CPU's caches.
    pub fn is_steady(&self, time: u64) -> bool {
        !self.one_shot && time > self.last_activity + STEADY_NANOS
    }

    /// Advances to `time`, and closes the slices that end by then. [`Self::release`] sends them to symbolization.
    pub fn advance_to(&mut self, time: u64) {
        while time >= self.end.1 {
            let ends_window = self.end.0.as_second().unsigned_abs().is_multiple_of(WINDOW.as_secs());
            let may_go_on = std::mem::take(&mut self.fresh) >= BUSY_SAMPLES || self.batch.processes.is_empty();
            if may_go_on && self.is_steady(self.end.1) && !ends_window {
                self.end = next_second(self.end.0, self.end.1);
            } else {
                self.close(self.end.1, ends_window);
            }
        }
    }

    /// Leaves the time from `from` to `until` out of all slices, since nothing was sampled in it.
    pub fn skip(&mut self, from: u64, until: u64) {
        self.advance_to(from);
        self.close(from, true);
        self.begin_at(until);
    }

    /// Moves the start of the open slice, which is empty, to `time`.
    pub fn begin_at(&mut self, time: u64) {
        self.start = wall_time(time);
        self.end = next_second(self.start, time);
    }

    fn close(&mut self, time: u64, ends_window: bool) {
        let window_end = (ends_window && !self.one_shot).then_some(time);
        let slice = self.cut(time, window_end.is_some());
        self.closed.push(ClosedSlice { window_end, ..slice });
    }

    /// Passes on the slices that have ended. `waits_before` says whether a sample from before a time is still to come.
    /// It returns whether any is held back for that.
    pub fn release(&mut self, waits_before: impl Fn(u64) -> bool) -> bool {
        while let Some(slice) = self.closed.pop(&waits_before) {
            self.queue.push(slice);
        }
        !self.closed.is_empty()
    }

    /// Passes on the crashes that are due at `now`, and returns whether others wait.
    pub fn report_crashes(&mut self, now: u64, is_waiting: bool) -> bool {
        self.crashes
            .take_due(now, is_waiting)
            .into_iter()
            .for_each(|crash| self.queue.push(Work::Crash(Box::new(crash))));
        !self.crashes.is_empty()
    }

    /// Ends the slice at `time`, and answers `waiters` once it has reached the sink.
    pub fn flush(&mut self, time: u64, is_last: bool, waiters: Vec<oneshot::Sender<()>>, swept: Vec<Swept>) {
        self.advance_to(time);
        self.report_crashes(if is_last { u64::MAX } else { time }, is_last || !waiters.is_empty());
        let slice = self.cut(time, is_last || !self.one_shot);
        self.closed.push(ClosedSlice { waiters, swept, ..slice });
        self.release(|_| false);
    }

    fn cut(&mut self, time: u64, with_late: bool) -> ClosedSlice {
        let early = SignedDuration::from_nanos(self.end.1.saturating_sub(time) as i64);
        let end = self.end.0.saturating_sub(early).unwrap_or(self.start).max(self.start);
        let batches = [
            std::mem::take(&mut self.batch),
            if with_late { std::mem::take(&mut self.late) } else { Batch::default() },
        ];
        let wall_offset = (self.end.0.as_nanosecond() - i128::from(self.end.1)) as i64;
        let slice = ClosedSlice {
            start: self.start,
            end,
            wall_offset,
            batches: Box::new(batches),
            keeps_times: self.sample_times,
            ..ClosedSlice::default()
        };
        if time >= self.end.1 {
            let wall = wall_time(time);
            self.start = if wall.duration_since(end).abs() > CLOCK_STEP { wall } else { end };
            self.end = next_second(self.start, time);
        } else {
            self.start = end;
        }
        slice
    }
}
