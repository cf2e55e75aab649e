//! Copies of an interpreter's structures. A byte as an offset can't leave one, which the verifier sees without a check.

use profiler_common::interpreter::MAX_OBJECT;

use crate::maps::load;
use crate::memory::read_user_into;

/// The start of a structure.
#[repr(C)]
pub struct Object([u64; MAX_OBJECT / 8]);

impl Object {
    /// Reads `size` bytes. A failed read costs a page fault, so what is plainly no pointer is not followed.
    #[inline(always)]
    pub fn read(&mut self, slot: u32, address: u64, size: usize) -> bool {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut self.0);
        address != 0
            && address.is_multiple_of(8)
            && bytes.get_mut(..load(&size)).is_some_and(|bytes| read_user_into(slot, bytes, address))
    }

    /// Reads `size` bytes from any address, and fills their last word up with zeroes.
    #[inline(always)]
    pub fn read_padded(&mut self, slot: u32, address: u64, size: usize) {
        let size = usize::from(load(&(size as u8)));
        self.0[size / 8] = 0;
        read_user_into(slot, &mut bytemuck::cast_slice_mut(&mut self.0)[..size], address);
    }

    /// It is read afresh, since a global function may have filled the object by way of its own reference.
    #[inline(always)]
    pub fn word(&self, offset: u8) -> u64 {
        load(&self.0[usize::from(offset / 8)])
    }

    #[inline(always)]
    pub fn int(&self, offset: u8) -> u32 {
        (self.word(offset) >> (offset % 8 * 8)) as u32
    }

    #[inline(always)]
    pub fn byte(&self, offset: u8) -> u8 {
        self.int(offset) as u8
    }
}

/// Reads some words, or zeroes them.
#[inline(always)]
pub fn read_words(slot: u32, words: &mut [u64], address: u64) -> bool {
    read_user_into(slot, bytemuck::cast_slice_mut(words), address)
}

/// Reads a word, and tells a failure from 0.
#[inline(always)]
pub fn read_word(slot: u32, address: u64) -> Option<u64> {
    let mut word = [0];
    read_words(slot, &mut word, address).then_some(word[0])
}
