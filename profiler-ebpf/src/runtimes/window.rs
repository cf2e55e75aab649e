//! Reads an interpreter's own stack a block at a time. A read costs about the same whether it is of a frame or of ten.

use crate::maps::load;
use crate::memory::read_user_into;

/// A block is aligned to its size, so it lies within one page.
const BLOCK: u64 = 1024;

/// A copy of the block that was asked for last.
#[repr(C)]
pub struct Window {
    start: u64,
    words: [u64; BLOCK as usize / 8],
}

/// How many windows a walk has. Ruby's stack has its frames at one end, and their variables at the other.
pub const WINDOWS: usize = 2;

impl Window {
    /// Forgets the last walk's block.
    #[inline(always)]
    pub fn close(&mut self) {
        self.start = u64::MAX;
    }

    #[inline(always)]
    pub fn holds(&self, address: u64) -> bool {
        load(&self.start) == address & !(BLOCK - 1)
    }

    /// Copies the block that has `address`, or else zeroes.
    #[inline(always)]
    pub fn read(&mut self, slot: u32, address: u64) -> bool {
        self.start = address & !(BLOCK - 1);
        read_user_into(slot, bytemuck::cast_slice_mut(&mut self.words), address & !(BLOCK - 1))
    }

    /// The word at an aligned address that it holds.
    #[inline(always)]
    pub fn word(&self, address: u64) -> u64 {
        load(&self.words[(address % BLOCK / 8) as usize])
    }
}
