//! Named stacks with their counts, for a stretch of time.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::location::Location;
use super::outcome::Outcome;
use super::process::ProcessInfo;
use super::profile_type::ProfileType;
use super::timed::SampleTime;

/// Profiles are kept in windows of this length, which start at its multiples on the wall clock.
pub const WINDOW: Duration = Duration::from_secs(10);

/// Frames from the root to the leaf. Kernel frames follow the user's.
pub type Stack = Arc<[Arc<Location>]>;

/// How often the threads of one name in one process were seen with one stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StackCount {
    /// The process that was sampled.
    pub process: Arc<ProcessInfo>,
    /// The threads' name.
    pub thread: Arc<str>,
    /// A truncated stack starts with its `[truncated: reason]` marker.
    pub stack: Stack,
    /// The verdict on the stack.
    pub outcome: Outcome,
    /// The number of samples, or of pieces of waits.
    pub samples: u64,
    /// The amount that they stand for, in the unit of the slice's type.
    pub value: u64,
    /// One for each sample, or none if the times are not known.
    pub times: Vec<SampleTime>,
}

impl StackCount {
    /// The samples of the threads that `keep` accepts by their ids.
    pub fn of_threads(&self, keep: impl Fn(u32) -> bool) -> Self {
        let times: Vec<_> = self.times.iter().filter(|time| keep(time.tid)).copied().collect();
        Self { samples: times.len() as u64, value: times.iter().map(|time| time.value).sum(), times, ..self.clone() }
    }
}

/// The samples of a stretch of time.
///
/// The pipeline gives one every few seconds at most, even when it is empty. Each lies within the window of its `start`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slice {
    /// What its values measure.
    pub profile_type: ProfileType,
    /// When it begins.
    pub start: Timestamp,
    /// When it ends.
    pub end: Timestamp,
    /// In no order. Equal stacks may appear more than once.
    pub stacks: Vec<StackCount>,
}
