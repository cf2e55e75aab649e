//! What the stream of events is handed to.

use profiler_common::wait::Wait;
use profiler_model::Sample;

use super::event::Change;
use super::ring::Exec;
use super::stack_ids::StackIds;

/// Fetches the frames behind a sample's user stack id. That takes a system call, and few samples need them.
#[derive(Default)]
pub struct UserFrames<'a>(pub(super) Option<&'a mut StackIds>);

impl UserFrames<'_> {
    /// Fills in [`Sample::user_frames`], and says whether there are any beyond the first.
    pub fn fetch(&mut self, sample: &mut Sample) -> bool {
        if let Some(ids) = self.0.as_mut().filter(|_| sample.user_frames.is_empty())
            && let Some(callers) = ids.frames(sample.head.stack_epoch, sample.head.user_stack_id)
        {
            sample.user_frames.extend([sample.head.registers.pc].iter().chain(callers));
        }
        sample.user_frames.len() > 1
    }
}

/// Receives samples and process events in time order. The pipeline's `Scheduler` implements it.
pub trait Consumer {
    /// A process has changed.
    fn change(&mut self, time: u64, pid: u32, change: Change);
    /// A selected process has started a program.
    fn exec(&mut self, exec: &Exec);
    /// A thread was sampled.
    fn sample(&mut self, sample: &mut Sample, user_frames: UserFrames<'_>);
    /// A wait goes on, or has ended, whose stack came earlier.
    fn further_piece(&mut self, wait: Wait);
    /// Nothing could be sampled in this time.
    fn gap(&mut self, from: u64, until: u64);
    /// A thread is dying of a signal.
    fn crash(&mut self, sample: &mut Sample);
}
