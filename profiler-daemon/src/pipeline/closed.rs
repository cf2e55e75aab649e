//! Slices that have ended, on their way to the symbolization thread.
//!
//! A sample that has waited for a loader must still count in the window of its own time. So the last slice of a window
//! is held until no sample of that window waits, and later slices queue up behind it.

use std::collections::VecDeque;

use super::symbolization::{ClosedSlice, Work};
use crate::aggregate::Batch;

/// Past this, slices go on without the samples that are late. It is half of what the symbolization thread's queue takes.
const MAX_BYTES: usize = 16 << 20;

/// Oldest first.
#[derive(Default)]
pub struct ClosedSlices(VecDeque<ClosedSlice>);

impl ClosedSlices {
    pub fn push(&mut self, slice: ClosedSlice) {
        self.0.push_back(slice);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The batches for a sample of `time`, if its window has ended.
    pub fn batches_at(&mut self, time: u64) -> Option<&mut [Batch; 2]> {
        self.0.iter_mut().find(|slice| slice.window_end.is_some_and(|end| time < end)).map(|slice| &mut *slice.batches)
    }

    pub fn batches_mut(&mut self) -> impl Iterator<Item = &mut Batch> {
        self.0.iter_mut().flat_map(|slice| slice.batches.iter_mut())
    }

    /// Takes out the oldest slice, unless `waits_before` says that a sample from before its end is still to come.
    pub fn pop(&mut self, waits_before: impl Fn(u64) -> bool) -> Option<Work> {
        let bytes = || self.0.iter().flat_map(|slice| slice.batches.iter()).map(Batch::size).sum::<usize>();
        if self.0.front()?.window_end.is_some_and(waits_before)
            && bytes() <= profiler_support::capacity::scaled(MAX_BYTES)
        {
            return None;
        }
        self.0.pop_front().map(Work::Slice)
    }
}
