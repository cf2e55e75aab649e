//! The page-table entry at which the translation of an address ends.

use crate::kernel::read;

/// The bit of an entry that lets the CPU use it.
pub const PRESENT: u64 = 1 << 0;

pub struct Leaf {
    /// Where the entry is.
    pub place: u64,
    pub entry: u64,
    /// It covers `1 << shift` bytes.
    pub shift: u64,
}

impl Leaf {
    /// Whether the CPU can use the entry as it is.
    #[inline(always)]
    pub fn is_present(&self) -> bool {
        self.entry & PRESENT != 0
    }

    /// Whether the entry still is what it was but for the bits `touched`, so that its frame has been the process's all
    /// along.
    #[inline(always)]
    pub fn is_unchanged(&self, touched: u64) -> bool {
        (read::<u64>(self.place) ^ self.entry) & !touched == 0
    }

    /// The physical address of the byte at `address`, where the entry has `frame` in its address field.
    #[inline(always)]
    pub fn locate(&self, frame: u64, address: u64) -> u64 {
        let within = (1 << self.shift) - 1;
        frame & !within | address & within
    }
}
