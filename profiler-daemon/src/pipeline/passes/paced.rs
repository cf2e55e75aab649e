//! One pass of the iterator over tasks, at the pace at which its samples can be unwound.

use anyhow::Result;
use profiler_support::clock::monotonic_nanos;

use crate::capture::{Capture, Pass};
use crate::pipeline::scheduler::Scheduler;

/// The pass stands still while this much of its samples waits for loaders.
const MAX_WAITING_BYTES: usize = 4 << 20;

pub enum PacedPass {
    Reading(Pass),
    /// The last task was visited at this time.
    Ended(u64),
}

/// How far a pass has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    /// It needs another round at once.
    Busy,
    /// It waits for loaders.
    Blocked,
    /// All of its samples have been counted.
    Done,
}

impl PacedPass {
    /// Takes a step. Samples up to `read_until` have been handed to the scheduler.
    pub fn advance(&mut self, capture: &mut Capture, scheduler: &Scheduler, read_until: u64) -> Result<Progress> {
        Ok(match self {
            Self::Reading(_) if scheduler.iterated_bytes() > MAX_WAITING_BYTES => Progress::Blocked,
            Self::Reading(pass) => {
                if capture.waits().continue_pass(pass)? {
                    *self = Self::Ended(monotonic_nanos());
                }
                Progress::Busy
            }
            Self::Ended(time) if *time > read_until => Progress::Busy,
            Self::Ended(time) if scheduler.has_work_until(*time) => Progress::Blocked,
            Self::Ended(_) => Progress::Done,
        })
    }
}
