//! The samples of one process that wait for a loader.

use std::sync::Arc;

use profiler_common::wait::source;
use profiler_model::Sample;
use profiler_unwind::Trace;

use crate::process::AddressSpace;

/// What a sample waits for. It only ever moves down this list, so it waits twice at most.
pub enum Stage {
    /// Code that the caches don't have, or its process's mappings.
    Unwind,
    /// A second attempt: after another read of `/proc` if it has met unknown code, or after a while if it is provisional.
    Retry,
    /// The names of its generated code. It has been unwound from the caches.
    JitNames(Arc<Trace>),
}

pub struct PendingSample {
    pub sample: Arc<Sample>,
    /// Its process's code at its time.
    pub space: Arc<AddressSpace>,
    pub stage: Stage,
    /// Whether it may wait for others to share its job: see [`super::pacing`].
    pub may_be_batched: bool,
    /// The memory that it was charged with.
    bytes: usize,
}

impl PendingSample {
    pub fn new(sample: &Sample, space: &Arc<AddressSpace>, stage: Stage) -> Self {
        let (sample, frames) = match &stage {
            Stage::JitNames(trace) => (sample.without_stack(), size_of_val(&*trace.frames)),
            Stage::Unwind | Stage::Retry => (sample.clone(), 0),
        };
        let is_routine = !sample.is_crash() && sample.wait.is_none_or(|wait| wait.source == source::WAKE);
        let (bytes, may_be_batched) = (sample.size() + frames, is_routine && matches!(stage, Stage::Unwind));
        Self { bytes, sample: Arc::new(sample), space: space.clone(), stage, may_be_batched }
    }

    /// Its trace, if it has been unwound.
    pub fn trace(&self) -> Option<&Arc<Trace>> {
        if let Stage::JitNames(trace) = &self.stage { Some(trace) } else { None }
    }
}

/// In the order of their arrival.
#[derive(Default)]
pub struct PendingSamples {
    samples: Vec<PendingSample>,
    bytes: usize,
}

impl PendingSamples {
    pub fn all(&self) -> &[PendingSample] {
        &self.samples
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Adds a sample. It also pays for the part of its address space that the sample before it does not share.
    pub fn push(&mut self, mut new: PendingSample) {
        new.bytes += self.samples.last().map_or(0, |last| new.space.unshared_bytes(&last.space));
        self.bytes += new.bytes;
        self.samples.push(new);
    }

    /// Takes out the first `count`.
    pub fn take(&mut self, count: usize) -> Vec<PendingSample> {
        let taken: Vec<_> = self.samples.drain(..count.min(self.samples.len())).collect();
        self.bytes -= taken.iter().map(|pending| pending.bytes).sum::<usize>();
        taken
    }

    /// Each one's time and address space, oldest first.
    pub fn spaces_by_time(&mut self) -> Vec<(u64, &mut Arc<AddressSpace>)> {
        let mut spaces: Vec<_> = self.samples.iter_mut().map(|it| (it.sample.time, &mut it.space)).collect();
        spaces.sort_by_key(|(time, _)| *time);
        spaces
    }
}
