//! Finds code that the JIT has compiled.
//!
//! A heap's nibble map has 4 bits for each 32 bytes of code, in words of 32 bits, the first nibble highest. A nibble `n`
//! from 1 to 8 says that a block starts at byte `4 * (n - 1)` of the 32. Since .NET 10, a word that one block covers
//! holds that block's offset instead, with 9 to 12 as its lowest nibble.
//!
//! The word before a block points at its header, or is the kind of its stubs.

use super::body::{Body, DebugInfo, Found, RuntimeFunction};
use super::bytes::{Bytes, number};
use super::layout::Layout;

const BYTES_PER_WORD: u64 = 256;
/// The map is searched backwards in reads of so many words, so often. That covers a method of 1 MiB.
const WORDS_PER_READ: u64 = 64;
const MAX_READS: usize = 64;
const MAX_ORIGIN: u64 = 64 << 10;
const LAST_STUB_KIND: u64 = 0xf;
/// A method has one function, and one more for each handler.
const MAX_FUNCTIONS: u64 = 4096;

/// The last start that the word at `index` of a map has, up to `offset`.
fn start_in_word(word: u64, index: u64, offset: u64) -> Option<u64> {
    if word & 0xf > 8 {
        return Some((word & !0xf) + 4 * ((word & 0xf) - 9));
    }
    let start = |bucket: u64| {
        Some(index * BYTES_PER_WORD + 32 * bucket + 4 * (word >> (28 - 4 * bucket) & 0xf).checked_sub(1)?)
    };
    (0..8).rev().filter_map(start).find(|&start| start <= offset)
}

/// The offset of the last block that starts no later than `offset`.
pub fn block_start(memory: Bytes<'_>, map: u64, offset: u64) -> Option<u64> {
    let mut end = offset / BYTES_PER_WORD + 1;
    for _ in 0..MAX_READS {
        let first = end.saturating_sub(WORDS_PER_READ);
        let words = memory.vec(map + 4 * first, 4 * (end - first))?;
        let mut words = words.chunks(4).enumerate().rev();
        let start = words.find_map(|(index, word)| start_in_word(number(word), first + index as u64, offset));
        if start.is_some() || first == 0 {
            return start;
        }
        end = first;
    }
    None
}

pub fn find(layout: &Layout, memory: Bytes<'_>, heap: u64, address: u64) -> Option<Found> {
    let base = memory.pointer(heap, layout.heap_base)?;
    let start = base + block_start(memory, memory.pointer(heap, layout.heap_nibbles)?, address.checked_sub(base)?)?;
    let header = memory.pointer(start.checked_sub(8)?, 0)?;
    if header <= LAST_STUB_KIND {
        return Some(Found::Stub);
    }
    let count = memory.u32(header, layout.header_count).filter(|&count| count <= MAX_FUNCTIONS)?;
    let table = memory.vec(header + layout.header_functions, count * RuntimeFunction::SIZE)?;
    // The table's addresses count from near the heap's base, and its first function starts the block.
    let origin = start.checked_sub(number(table.get(..4)?)).filter(|origin| origin.abs_diff(base) < MAX_ORIGIN)?;
    let entry = table.chunks(RuntimeFunction::SIZE as usize).rfind(|entry| origin + number(&entry[..4]) <= address)?;
    Some(Found::Method(Body {
        start,
        function: RuntimeFunction::read(memory, entry, origin)
            .filter(|function| function.addresses.contains(&address))?,
        method: memory.pointer(header, layout.header_method),
        debug_info: DebugInfo::InHeader(header),
    }))
}
