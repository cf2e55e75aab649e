//! Takes thread dumps, one at a time.
//!
//! The first pass lists every thread, and has the stacks of those that wait. A thread that is on a CPU gets its stack
//! from the timer's next sample, or from a further pass if it has stopped by then. Further passes also take the stacks
//! again that a hint or a newly found interpreter may complete.

use std::collections::VecDeque;

use anyhow::Result;
use profiler_common::wait::source;
use profiler_support::clock::monotonic_nanos;

use super::paced::{PacedPass, Progress};
use crate::aggregate::UnnamedDump;
use crate::capture::{Capture, MAX_RETAKES, Purpose};
use crate::pipeline::scheduler::Scheduler;
use crate::pipeline::waits::{DumpError, DumpReply};

/// The pause between passes, and how long they go on. At the lowest rate, a running thread has a sample in that time.
const PAUSE_NANOS: u64 = 20_000_000;
const PATIENCE_NANOS: u64 = 1_000_000_000;

#[derive(Default)]
pub struct Dumps {
    /// The first is being taken.
    queue: VecDeque<(u32, DumpReply)>,
    pass: Option<PacedPass>,
    /// Once the first pass is over: when the next may begin, and when the last must have.
    times: Option<(u64, u64)>,
}

impl Dumps {
    pub fn request(&mut self, pid: u32, reply: DumpReply) {
        // The first may have been begun.
        let mut is_first = true;
        self.queue.retain(|(_, reply)| std::mem::take(&mut is_first) || !reply.is_closed());
        self.queue.push_back((pid, reply));
    }

    /// Does a round's share of the work.
    pub fn advance(&mut self, capture: &mut Capture, scheduler: &mut Scheduler, read_until: u64) -> Progress {
        let Some(&(pid, _)) = self.queue.front() else { return Progress::Done };
        let result = match self.step(pid, capture, scheduler, read_until) {
            Ok(Progress::Done) => Ok(()),
            Ok(progress) => return progress,
            Err(error) => Err(DumpError::Kernel(error)),
        };
        (self.pass, self.times) = (None, None);
        if let Some((_, reply)) = self.queue.pop_front() {
            let output = &mut scheduler.stacks.output;
            match (result, output.dump.take()) {
                (Ok(()), Some(dump)) => output.report_dump(dump, reply),
                (result, _) => drop(reply.send(Err(result.err().unwrap_or(DumpError::NotSelected(pid))))),
            }
        }
        if self.queue.is_empty() { Progress::Done } else { Progress::Busy }
    }

    fn step(
        &mut self,
        pid: u32,
        capture: &mut Capture,
        scheduler: &mut Scheduler,
        read_until: u64,
    ) -> Result<Progress> {
        if let Some(pass) = &mut self.pass {
            let progress = pass.advance(capture, scheduler, read_until)?;
            if progress != Progress::Done {
                return Ok(progress);
            }
            scheduler.stacks.output.dump.iter_mut().for_each(UnnamedDump::end_pass);
            let now = monotonic_nanos();
            self.times = Some((now + PAUSE_NANOS, self.times.map_or(now + PATIENCE_NANOS, |(_, last)| last)));
            self.pass = None;
        }
        let dump = scheduler.stacks.output.dump.get_or_insert_with(|| UnnamedDump::new(pid));
        let mut only_retakes = false;
        if let Some((next, last)) = self.times {
            let (lacking, now) = (dump.lacking(), monotonic_nanos());
            if lacking.is_empty() || next > last {
                return Ok(Progress::Done);
            } else if now < next {
                return Ok(Progress::Blocked);
            }
            only_retakes = lacking.len() <= MAX_RETAKES as usize / 2;
            lacking.iter().filter(|_| only_retakes).for_each(|&tid| capture.waits().retake(tid, source::DUMP));
            dump.begin_pass();
        }
        self.pass = Some(PacedPass::Reading(capture.waits().begin_pass(Purpose::Dump { pid, only_retakes })?));
        Ok(Progress::Busy)
    }
}
