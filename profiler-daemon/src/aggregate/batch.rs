//! The stacks of one slice, before symbolization. Frames are interned, and a stack is a run of [`FrameId`]s.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use profiler_common::wait::Wait;
use profiler_model::{ElfAddress, Location, Outcome, ProcessId, ProcessInfo};
use profiler_runtimes::ProcessRuntimes;

use crate::process::{Files, Handle, Loaded, Mapping, ProcessLocator};

/// Files that one batch keeps open until it is named. Further ones are opened again if they have been closed by then.
const MAX_PINS: usize = 32;
/// Room for the timings of a second of ten busy CPUs is made at once.
const FIRST_TIMINGS: usize = 1024;
/// The first half of an interning key, for frames that are in no file. A file's frames have its `name_id` there.
const KERNEL: u64 = 0;
const NAMED: u64 = 1;

/// An index into [`Batch::frames`].
pub type FrameId = u32;

/// A frame whose name no longer depends on the time.
pub enum RawFrame {
    /// An address in one of [`Batch::sources`].
    File(usize, ElfAddress),
    /// An address in the kernel.
    Kernel(u64),
    /// A frame that has its name.
    Named(Arc<Location>),
    /// Generated code whose runtime has not named it yet.
    Generated(Arc<ProcessRuntimes>, u64),
}

/// A file that frames are in, with a way to open it.
#[derive(Clone)]
pub struct Source {
    /// One of its mappings.
    pub mapping: Mapping,
    /// The process of that mapping.
    pub locator: ProcessLocator,
    /// Keeps the file open, if it was.
    _pin: Option<Arc<Handle>>,
}

/// How often a stack was seen.
pub struct Count {
    /// Whose it is.
    pub process: ProcessId,
    /// The threads' name.
    pub thread: [u8; 16],
    /// The verdict on it.
    pub outcome: Outcome,
    /// The number of samples. A stack of waits may have none.
    pub samples: u64,
    /// The CPU time that they stand for.
    pub nanos: u64,
    stack: Range<usize>,
    hash: u64,
}

/// When one of a count's samples was taken.
pub struct Timing {
    /// The count's position in [`Batch::counts`].
    pub count: u32,
    /// The thread.
    pub tid: u32,
    /// On the samples' clock.
    pub time: u64,
    /// The CPU time that the sample stands for.
    pub nanos: u64,
}

/// Frames, stacks and counts.
#[derive(Default)]
pub struct Batch {
    /// The distinct frames.
    pub frames: Vec<RawFrame>,
    /// The distinct files.
    pub sources: Vec<Source>,
    /// The newest description of each process.
    pub processes: HashMap<ProcessId, Arc<ProcessInfo>>,
    /// Pieces of waits, each with its stack's position in [`Self::counts`] if it came with one.
    pub waits: Vec<(Wait, Option<u32>)>,
    counts: Vec<Count>,
    timings: Vec<Timing>,
    stacks: Vec<FrameId>,
    frame_ids: HashMap<(u64, u64), FrameId>,
    source_ids: HashMap<u64, usize>,
    count_ids: HashTable<usize>,
    hasher: RandomState,
}

impl Batch {
    fn intern(&mut self, key: (u64, u64), make: impl FnOnce(&mut Self) -> RawFrame) -> FrameId {
        if let Some(&id) = self.frame_ids.get(&key) {
            return id;
        }
        let (frame, id) = (make(self), self.frames.len() as FrameId);
        self.frames.push(frame);
        self.frame_ids.insert(key, id);
        id
    }

    /// A frame in a file.
    pub fn file_frame(
        &mut self,
        mapping: &Mapping,
        loaded: &Loaded,
        address: ElfAddress,
        locator: ProcessLocator,
        files: &Files,
    ) -> FrameId {
        self.intern((loaded.name_id, address.0), |batch| {
            let source = *batch.source_ids.entry(loaded.name_id).or_insert_with(|| {
                let pin = if batch.sources.len() < MAX_PINS { files.pin(loaded) } else { None };
                batch.sources.push(Source { mapping: mapping.clone(), locator, _pin: pin });
                batch.sources.len() - 1
            });
            RawFrame::File(source, address)
        })
    }

    /// A frame in the kernel.
    pub fn kernel_frame(&mut self, address: u64) -> FrameId {
        self.intern((KERNEL, address), |_| RawFrame::Kernel(address))
    }

    /// A frame that has its name. The same `Arc` gives the same id.
    pub fn named_frame(&mut self, location: &Arc<Location>) -> FrameId {
        self.intern((NAMED, Arc::as_ptr(location) as u64), |_| RawFrame::Named(location.clone()))
    }

    /// A frame of generated code that may get a name later.
    pub fn generated_frame(&mut self, runtimes: &Arc<ProcessRuntimes>, address: u64) -> FrameId {
        self.intern((Arc::as_ptr(runtimes) as u64, address), |_| RawFrame::Generated(runtimes.clone(), address))
    }

    /// Counts a sample, and returns the position of its count. `stack` runs from the root to the leaf.
    pub fn add(
        &mut self,
        process: &Arc<ProcessInfo>,
        thread: [u8; 16],
        outcome: Outcome,
        stack: &[FrameId],
        nanos: u64,
    ) -> u32 {
        let id = self.intern_stack(process, thread, outcome, stack);
        let count = &mut self.counts[id as usize];
        (count.samples, count.nanos) = (count.samples + 1, count.nanos + nanos);
        id
    }

    /// The position of a stack's count, to which no sample is added.
    pub fn intern_stack(
        &mut self,
        process: &Arc<ProcessInfo>,
        thread: [u8; 16],
        outcome: Outcome,
        stack: &[FrameId],
    ) -> u32 {
        if self.processes.get(&process.id).is_none_or(|known| !Arc::ptr_eq(known, process)) {
            self.processes.insert(process.id, process.clone());
        }
        let (counts, stacks) = (&mut self.counts, &mut self.stacks);
        let hash = self.hasher.hash_one((process.id, thread, stack));
        let is_same = |&id: &usize| {
            let count = &counts[id];
            (count.process, count.thread, count.outcome) == (process.id, thread, outcome)
                && stacks[count.stack.clone()] == *stack
        };
        let id = self.count_ids.find(hash, is_same).copied().unwrap_or_else(|| {
            let start = stacks.len();
            stacks.extend_from_slice(stack);
            counts.push(Count {
                process: process.id,
                thread,
                outcome,
                samples: 0,
                nanos: 0,
                stack: start..stacks.len(),
                hash,
            });
            *self.count_ids.insert_unique(hash, counts.len() - 1, |&id| counts[id].hash).get()
        });
        id as u32
    }

    /// Notes when a sample that has been counted was taken.
    pub fn add_timing(&mut self, timing: Timing) {
        if self.timings.capacity() == 0 {
            self.timings.reserve(FIRST_TIMINGS);
        }
        self.timings.push(timing);
    }

    /// The timings that were noted.
    pub fn timings(&self) -> &[Timing] {
        &self.timings
    }

    /// Replaces a process's description, if the process is here.
    pub fn update_process(&mut self, process: &Arc<ProcessInfo>) {
        self.processes.entry(process.id).and_modify(|known| *known = process.clone());
    }

    /// Each count with its stack.
    pub fn counts(&self) -> impl Iterator<Item = (&Count, &[FrameId])> {
        self.counts.iter().map(|count| (count, &self.stacks[count.stack.clone()]))
    }

    /// About how much memory it takes.
    pub fn size(&self) -> usize {
        size_of::<Self>()
            + 4 * self.stacks.len()
            + size_of_val(&*self.timings)
            + size_of_val(&*self.waits)
            + 96 * self.counts.len()
            + 64 * self.frames.len()
            + 256 * self.processes.len()
    }
}
