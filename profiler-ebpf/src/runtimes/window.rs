//! Reads an interpreter's own stack a block at a time. A read costs about the same whether it is of a frame or of ten.

use super::Walk;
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
}

/// The word at an aligned address, by way of the window `index`. It is 0 if it can't be read.
#[inline(always)]
pub fn word(slot: u32, windows: &[Window; WINDOWS], index: usize, address: u64) -> u64 {
    let window = &windows[index];
    if load(&window.start) != address & !(BLOCK - 1) {
        move_window(slot, index as u32, address & !(BLOCK - 1));
    }
    load(&window.words[(address % BLOCK / 8) as usize])
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn move_window(slot: u32, index: u32, start: u64) -> u32 {
    let Some(window) = Walk::get(slot).and_then(|walk| walk.windows.get_mut(load(&index) as usize)) else { return 0 };
    window.start = start;
    read_user_into(slot, bytemuck::cast_slice_mut(&mut window.words), start).into()
}
