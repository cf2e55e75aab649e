//! The snapshot as a rule reads it.

use profiler_model::Snapshot;

/// Why a value could not be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The snapshot lacks the word at this address.
    Memory(u64),
    /// It needs a register that is lost, or the rule makes no sense.
    Unknowable,
}

/// The snapshot, with a note of the lowest and the highest word at or above `floor` that were asked for.
pub struct Memory<'a> {
    snapshot: &'a Snapshot,
    floor: u64,
    pub lowest: u64,
    pub highest: u64,
}

impl<'a> Memory<'a> {
    pub fn new(snapshot: &'a Snapshot, floor: u64) -> Self {
        Self { snapshot, floor, lowest: u64::MAX, highest: 0 }
    }

    #[inline]
    pub fn word(&mut self, address: u64) -> Result<u64, Fault> {
        if address >= self.floor {
            (self.lowest, self.highest) = (self.lowest.min(address), self.highest.max(address));
        }
        self.snapshot.word(address).ok_or(Fault::Memory(address))
    }
}
