//! Single samples, with their times and threads.

use super::count_list::Counted;
use super::prefix_tree::StackId;
use super::series::Count;

/// The most samples whose times one profile keeps. They take 64 MiB.
pub const MAX_TIMED_SAMPLES: usize = 2 << 20;

/// What tells a sample from the others of its stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SampleTime {
    /// In nanoseconds since 1970. For a piece of a wait it is the start, and `value` is the length.
    pub nanos: i64,
    /// The thread, as the daemon's `/proc` shows it.
    pub tid: u32,
    /// The amount that the sample stands for.
    pub value: u64,
}

/// One sample, whose series and stack are numbers in some table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimedSample {
    /// When it was taken, and of which thread.
    pub at: SampleTime,
    /// Its series.
    pub series: u32,
    /// Its stack.
    pub stack: StackId,
}

impl TimedSample {
    /// The same sample as a count of one.
    pub fn counted(&self) -> Counted {
        Counted { series: self.series, stack: self.stack, count: Count { samples: 1, value: self.at.value } }
    }
}
