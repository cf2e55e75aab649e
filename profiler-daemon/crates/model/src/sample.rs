//! A sample, put together from its parts.

use std::ops::Range;

use bytemuck::Zeroable;
use profiler_common::FaultLog;
use profiler_common::oom::Kill;
use profiler_common::wait::Wait;

use super::interpreted::Interpreted;

#[derive(Clone, Copy, Debug)]
struct Segment {
    address: u64,
    /// Where its bytes are in [`Snapshot::bytes`].
    start: usize,
    end: usize,
}

/// Pieces of a thread's stacks, all from one instant. What is not here is unknown, not zero.
#[derive(Clone, Default)]
pub struct Snapshot {
    segments: Vec<Segment>,
    bytes: Vec<u8>,
}

impl Snapshot {
    /// Adds the bytes that were at `address`.
    pub fn push(&mut self, address: u64, bytes: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        match self.segments.last_mut() {
            Some(last) if address.checked_sub(last.address) == Some((start - last.start) as u64) => {
                last.end = self.bytes.len()
            }
            _ => self.segments.push(Segment { address, start, end: self.bytes.len() }),
        }
    }

    /// Each unbroken piece, with its address, in the order in which they were copied.
    pub fn segments(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.segments.iter().map(|segment| (segment.address, &self.bytes[segment.start..segment.end]))
    }

    /// The word at `address`.
    #[inline]
    pub fn word(&self, address: u64) -> Option<u64> {
        self.segments().find_map(|(start, bytes)| {
            Some(u64::from_ne_bytes(*bytes.get(usize::try_from(address.checked_sub(start)?).ok()?..)?.first_chunk()?))
        })
    }

    /// Puts `new` in place of the word at `address`, wherever that is `old`.
    pub fn replace(&mut self, address: u64, old: u64, new: u64) {
        for segment in &self.segments {
            let offset = address.checked_sub(segment.address).and_then(|offset| usize::try_from(offset).ok());
            let bytes = offset.and_then(|offset| self.bytes[segment.start..segment.end].get_mut(offset..));
            if let Some(word) = bytes.and_then(<[u8]>::first_chunk_mut).filter(|word| **word == old.to_ne_bytes()) {
                *word = new.to_ne_bytes();
            }
        }
    }

    /// The addresses of the unbroken piece that holds `address`.
    pub fn extent_at(&self, address: u64) -> Option<Range<u64>> {
        let mut extents = self.segments().map(|(start, bytes)| start..start.saturating_add(bytes.len() as u64));
        extents.find(|extent| extent.contains(&address))
    }

    /// The number of bytes.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Empties it, and keeps its memory unless that is more than ordinary stacks need.
    pub fn clear(&mut self, keep: usize) {
        self.segments.clear();
        self.bytes.clear();
        self.bytes.shrink_to(keep);
    }
}

/// A thread at one instant. It has no `Debug`, since raw stack bytes must never reach a log.
#[derive(Clone)]
pub struct Sample {
    /// On `CLOCK_MONOTONIC`.
    pub time: u64,
    /// Who it is, and its registers.
    pub head: profiler_common::SampleHead,
    /// Its user stacks.
    pub stack: Snapshot,
    /// Its kernel stack, innermost first.
    pub kernel_frames: Vec<u64>,
    /// The kernel's walk of its frame pointers, innermost first. It is empty until it is asked for.
    pub user_frames: Vec<u64>,
    /// In a crash, the signals that its handlers were given before.
    pub faults: FaultLog,
    /// The frames of its interpreter.
    pub interpreted: Interpreted,
    /// Its wait, if it was not taken on a CPU.
    pub wait: Option<Wait>,
    /// Its memory, if the OOM killer has just chosen it.
    pub kill: Option<Box<Kill>>,
}

impl Default for Sample {
    fn default() -> Self {
        Self {
            time: 0,
            head: Zeroable::zeroed(),
            stack: Snapshot::default(),
            kernel_frames: Vec::new(),
            user_frames: Vec::new(),
            faults: FaultLog::default(),
            interpreted: Interpreted::default(),
            wait: None,
            kill: None,
        }
    }
}

impl Sample {
    /// Whether one of these bits of [`profiler_common::flag`] is set.
    pub fn has(&self, flags: u32) -> bool {
        self.head.flags & flags != 0
    }

    /// Whether the thread is dying of a signal.
    pub fn is_crash(&self) -> bool {
        self.head.fault.signal != 0
    }

    /// A copy for when it has been unwound.
    pub fn without_stack(&self) -> Self {
        Self {
            stack: Snapshot::default(),
            user_frames: Vec::new(),
            kernel_frames: self.kernel_frames.clone(),
            interpreted: self.interpreted.clone(),
            kill: self.kill.clone(),
            ..*self
        }
    }

    /// The instructions at the program counter, as they were at that instant.
    pub fn code(&self) -> &[u8] {
        self.head.code.get(..self.head.code_length as usize).unwrap_or_default()
    }

    /// About how much memory a copy takes.
    pub fn size(&self) -> usize {
        size_of::<Self>()
            + self.stack.size()
            + 8 * (self.kernel_frames.len() + self.user_frames.len())
            + size_of_val(&*self.interpreted.steps)
    }

    /// Makes it a copy of `other` that was taken at `time`, in the memory that it has.
    pub fn refill(&mut self, other: &Self, time: u64) {
        self.restart(time, usize::MAX);
        self.head = other.head;
        other.stack.segments().for_each(|(address, bytes)| self.stack.push(address, bytes));
        self.kernel_frames.extend(&other.kernel_frames);
        self.user_frames.extend(&other.user_frames);
        self.interpreted.report = other.interpreted.report;
        self.interpreted.steps.extend(&other.interpreted.steps);
    }

    /// Makes it ready for the parts of the sample at `time`.
    pub fn restart(&mut self, time: u64, keep: usize) {
        self.time = time;
        self.stack.clear(keep);
        self.kernel_frames.clear();
        self.user_frames.clear();
        (self.faults.count, self.wait, self.kill) = (0, None, None);
        self.interpreted.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_may_span_two_parts_but_not_a_hole() {
        let mut snapshot = Snapshot::default();
        snapshot.push(100, &[1, 0, 0, 0]);
        snapshot.push(104, &[2, 0, 0, 0, 9, 9]);
        snapshot.push(112, &[3, 0, 0, 0, 0, 0, 0, 0]);
        assert_eq!(snapshot.word(100), Some(0x2_0000_0001));
        assert_eq!(snapshot.word(108), None);
        assert_eq!(snapshot.word(112), Some(3));
        assert_eq!(snapshot.word(u64::MAX), None);
    }
}
