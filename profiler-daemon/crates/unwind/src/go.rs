//! What Go's frames are like on an architecture. Its table gives only their sizes.

use crate::arch::Arch;
use crate::registers::Registers;
use crate::rule::Rule;
use crate::thread::Thread;

/// A rule to try, and the stack pointer at which to apply it, unless that is the frame's own.
pub(crate) type Candidate = (Option<u64>, Rule);

/// See the methods of [`Arch`] that call these.
pub(crate) struct GoFrames {
    pub fixed: fn(u32) -> Option<Rule>,
    pub injected: fn(u32) -> Option<Rule>,
    pub morestack: fn() -> Option<Rule>,
    /// Where the frame of a function that switches stacks may be, other than where its goroutine is parked.
    pub switched: fn(&Thread<'_>, &Registers, &Rule) -> Vec<Candidate>,
}

impl Arch {
    /// The rule of a frame that has lowered the stack pointer by `size` since its function's entry.
    pub fn fixed_frame_rule(&self, size: u32) -> Option<Rule> {
        (self.go.fixed)(size)
    }

    /// The same, for a function that Go's signal handler has made the interrupted code seem to call.
    pub fn injected_frame_rule(&self, size: u32) -> Option<Rule> {
        (self.go.injected)(size)
    }

    /// The rule of Go's `morestack`, until it leaves the goroutine's stack.
    pub fn morestack_rule(&self) -> Option<Rule> {
        (self.go.morestack)()
    }
}
