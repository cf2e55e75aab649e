//! The range section map, a radix tree that leads from an address to the code heap or the image that holds it.
//!
//! ```text
//!   bits 56-49   48-41   40-33   32-25   24-17     a list of fragments, each of which points at its section
//!     level 5      4       3       2       1   ->  The lowest bit of each pointer marks what can be unloaded.
//! ```

use std::ops::Range;

use super::bytes::{Bytes, number};
use super::layout::Layout;

const SHIFTS: [u32; 5] = [49, 41, 33, 25, 17];
/// A leaf of the tree covers 128 KiB, and no section is smaller than a page.
const MAX_FRAGMENTS: usize = 64;
const COLLECTIBLE: u64 = 1;
const CODE_HEAP: u64 = 2;
const RANGE_LIST: u64 = 4;

#[derive(Clone, Copy)]
pub enum Content {
    /// What the JIT has compiled, and some stubs, with the address of the heap's `HeapList`.
    Heap(u64),
    /// A ReadyToRun image, with the address of its `Module`.
    Image(u64),
    Stubs,
}

pub struct Section {
    pub addresses: Range<u64>,
    pub content: Content,
    /// Whether its code can be freed, as that of dynamic methods and unloadable assemblies is. No other code ever is.
    pub is_collectible: bool,
}

impl Section {
    pub fn find(layout: &Layout, memory: Bytes<'_>, address: u64) -> Option<Self> {
        let follow = |object, offset| memory.pointer(object, offset).map(|pointer| pointer & !1);
        let first =
            SHIFTS.iter().try_fold(layout.range_map, |level, shift| follow(level, 8 * (address >> shift & 0xff)));
        let fragments = std::iter::successors(first, |&fragment| follow(fragment, layout.fragment_next));
        let mut sections = fragments.take(MAX_FRAGMENTS).filter_map(|it| memory.pointer(it, layout.fragment_section));
        sections.find_map(|section| Self::read(layout, memory, section, address))
    }

    fn read(layout: &Layout, memory: Bytes<'_>, section: u64, address: u64) -> Option<Self> {
        let addresses = memory.pointer(section, layout.section_start)?..memory.pointer(section, layout.section_end)?;
        let flags = addresses.contains(&address).then(|| memory.u32(section, layout.section_flags))??;
        let content = match flags & !COLLECTIBLE {
            0 => Content::Image(memory.pointer(section, layout.section_module)?),
            CODE_HEAP => Content::Heap(memory.pointer(section, layout.section_heap)?),
            RANGE_LIST => Content::Stubs,
            _ => return None,
        };
        Some(Self { addresses, content, is_collectible: flags & COLLECTIBLE != 0 })
    }

    /// A lasting section near the lowest address, if the tree also finds it by its start.
    pub fn first(layout: &Layout, memory: Bytes<'_>) -> Option<Self> {
        let first_in = |level, _| {
            let entries = memory.vec(level, 8 * 256)?;
            entries.chunks(8).map(number).find(|entry| *entry != 0 && entry & 1 == 0)
        };
        let fragment = SHIFTS.iter().try_fold(layout.range_map, first_in);
        let start = fragment.and_then(|it| memory.follow(it, &[layout.fragment_section, layout.section_start]));
        Self::find(layout, memory, start?)
    }
}
