//! What Go's frames are like on an architecture. Its table gives only their sizes.

use profiler_model::Sample;

use crate::registers::Registers;
use crate::rule::Rule;

/// A rule to try, and the stack pointer at which to apply it, unless that is the frame's own.
pub(crate) type Candidate = (Option<u64>, Rule);

/// See the methods of [`Arch`](crate::Arch) that call these.
pub(crate) struct GoFrames {
    pub fixed: fn(u32) -> Option<Rule>,
    pub injected: fn(u32) -> Option<Rule>,
    pub morestack: fn() -> Option<Rule>,
    /// Where the frame of a function that switches stacks may be, other than where its goroutine is parked.
    pub switched: fn(&Sample, &Registers, &Rule) -> Vec<Candidate>,
}
