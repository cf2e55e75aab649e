//! x86-64's page tables as Linux fills them, and the kernel's direct map of physical memory, through which they are read.

use profiler_common::x86_64::PAGE;

use super::leaf::{Leaf, PRESENT};
use crate::kernel::read;

const PAGE_SHIFT: u64 = PAGE.trailing_zeros() as u64;
/// Each level translates this many bits of an address.
const LEVEL_BITS: u64 = 9;
const MAX_LEVELS: u64 = 5;
/// With four levels the kernel's addresses start here. With five, its direct map lies below.
const FOUR_LEVEL_KERNEL: u64 = 0xffff_8000_0000_0000;
/// KASLR moves the direct map in steps of 1 GiB.
const DIRECT_MAP_SHIFT: u64 = 30;

const WRITABLE: u64 = 1 << 1;
/// `_PAGE_ACCESSED` and `_PAGE_DIRTY`, which another thread's touch may set at any time.
pub const TOUCHED: u64 = 3 << 5;
/// `_PAGE_PWT` and `_PAGE_PCD`, which a device's memory has.
const UNCACHED: u64 = 3 << 3;
/// Above the last level, the entry maps a huge page. In the last, it is a further bit of the cache mode.
const HUGE: u64 = 1 << 7;
/// `_PAGE_PROTNONE`: the page is resident, though not present. Swap and migration entries never have it.
const PROT_NONE: u64 = 1 << 8;
/// `_PAGE_SPECIAL`: a driver has mapped the frame, which need not be ordinary memory.
const SPECIAL: u64 = 1 << 9;
/// What every entry of the direct map has that maps a page table: also `_PAGE_NX`.
const KERNEL_DATA: u64 = PRESENT | WRITABLE | TOUCHED | 1 << 63;
/// The bits of a physical address below 128 TiB. Memory beyond that is not read.
const FRAME: u64 = (1 << 47) - PAGE;
/// The rest of the address field, where AMD's CPUs keep their memory-encryption bit.
const ABOVE_FRAME: u64 = (1 << 52) - (1 << 47);

/// How to get from one table to the next. It is all zeroes until it has been found.
#[repr(C)]
pub struct DirectMap {
    /// The virtual address of physical address 0, `page_offset_base`.
    base: u64,
    /// The lowest bit of an address that indexes the top table.
    top_shift: u64,
    /// What the entries that point at tables have in [`ABOVE_FRAME`].
    encryption: u64,
}

#[inline(always)]
fn entry_place(table: u64, address: u64, shift: u64) -> u64 {
    table + 8 * ((address >> shift) % (1 << LEVEL_BITS))
}

impl DirectMap {
    /// The direct map, if the top table at the virtual address `top` lies in this gibibyte of physical memory.
    ///
    /// That table is itself in the direct map, so the right guess translates its address to its own frame.
    #[inline(always)]
    pub fn guess(top: u64, gibibyte: u64) -> Option<Self> {
        let levels = if top >= FOUR_LEVEL_KERNEL { 4 } else { MAX_LEVELS };
        let top_shift = PAGE_SHIFT + LEVEL_BITS * (levels - 1);
        let base = (top >> DIRECT_MAP_SHIFT).wrapping_sub(gibibyte) << DIRECT_MAP_SHIFT;
        let map = Self { base, top_shift, encryption: read::<u64>(entry_place(top, top, top_shift)) & ABOVE_FRAME };
        let leaf = map.walk(top, top);
        // A wrong guess reads any data as entries, and a small odd number would pass for a present page at address 0.
        let flags = KERNEL_DATA | map.encryption | if leaf.shift > PAGE_SHIFT { HUGE } else { 0 };
        let stray_bits = ABOVE_FRAME | HUGE | FRAME & ((1 << leaf.shift) - 1);
        let is_entry = leaf.entry & (KERNEL_DATA | stray_bits) == flags;
        (is_entry && base.wrapping_add(leaf.locate(leaf.entry & FRAME, top)) == top).then_some(map)
    }

    /// Translates an address of the process whose top table is `top`. It gives nothing for one of the kernel's.
    #[inline(always)]
    pub fn user_leaf(&self, top: u64, address: u64) -> Option<Leaf> {
        // The lower half of the top table is the user's.
        (self.base != 0 && address >> (self.top_shift + LEVEL_BITS - 1) == 0).then(|| self.walk(top, address))
    }

    /// Where the direct map has the byte at `address`, if its `leaf` maps or hides a page of ordinary memory.
    #[inline(always)]
    pub fn resident_byte(&self, leaf: &Leaf, address: u64) -> Option<u64> {
        // Against L1TF, the address in a hidden entry is inverted. The encryption bit is not, so it too reads as 1.
        let (kind, entry) = if leaf.is_present() {
            (PRESENT | self.encryption, leaf.entry)
        } else {
            (PROT_NONE | ABOVE_FRAME, !leaf.entry)
        };
        let wanted = kind | if leaf.shift > PAGE_SHIFT { HUGE } else { 0 };
        let is_ordinary = leaf.entry & (PRESENT | UNCACHED | HUGE | PROT_NONE | SPECIAL | ABOVE_FRAME) == wanted;
        is_ordinary.then(|| self.base.wrapping_add(leaf.locate(entry & FRAME, address)))
    }

    #[inline(always)]
    fn walk(&self, top: u64, address: u64) -> Leaf {
        let (mut place, mut shift) = (entry_place(top, address, self.top_shift), self.top_shift);
        let mut entry: u64 = read(place);
        for _ in 1..MAX_LEVELS {
            let kind = entry & (PRESENT | WRITABLE | UNCACHED | HUGE | ABOVE_FRAME);
            if shift == PAGE_SHIFT || kind != PRESENT | WRITABLE | self.encryption {
                break;
            }
            shift -= LEVEL_BITS;
            place = entry_place(self.base.wrapping_add(entry & FRAME), address, shift);
            entry = read(place);
        }
        Leaf { place, entry, shift }
    }
}
