//! arm64's page tables as Linux fills them, and the kernel's direct map of physical memory, through which they are read.

use core::mem::offset_of;

use aya_ebpf::helpers::generated as helpers;
use profiler_common::aarch64::{PAGE, PtRegs, address_mask, untagged};

use super::leaf::{Leaf, PRESENT};
use crate::kernel::{TypedTask, current, field, read, read_present_into};
use crate::maps::setting;

const MAX_LEVELS: u64 = 5;
/// The direct map's base is a multiple of 512 MiB, whatever the size of a page.
const DIRECT_MAP_SHIFT: u64 = 29;

/// In the last level, the entry maps a page. Above that, it points at a table, and without this bit maps a huge page.
const TABLE_OR_PAGE: u64 = 1 << 1;
/// The upper bits of the memory type. Only `MT_NORMAL` and `MT_NORMAL_TAGGED` have neither.
const UNCACHED: u64 = 3 << 3;
/// `PTE_RDONLY`, `PTE_AF`, `PTE_CONT` and `PTE_DIRTY`, which another thread's touch may change at any time.
pub const TOUCHED: u64 = 1 << 7 | 1 << 10 | 1 << 52 | 1 << 55;
/// `PTE_NG`, `PTE_PXN` and `PTE_UXN`, as `PAGE_NONE` has them in every version. A swap or migration entry never has all.
const PROT_NONE: u64 = 1 << 11 | 1 << 53 | 1 << 54;
/// `PTE_SPECIAL`: a driver has mapped the frame, which need not be ordinary memory.
const SPECIAL: u64 = 1 << 56;
/// The bits of a physical address below 256 TiB. Memory beyond that is not read.
const FRAME: u64 = (1 << 48) - PAGE;
const ABOVE_FRAME: u64 = 3 << 48;

/// How to get from one table to the next. It is all zeroes until it has been found.
#[repr(C)]
pub struct DirectMap {
    /// The virtual address of physical address 0, `PAGE_OFFSET - memstart_addr`.
    base: u64,
    /// The lowest bit of an address that indexes the top table.
    top_shift: u64,
    /// The highest address of a process.
    address_mask: u64,
}

#[inline(always)]
fn page_shift() -> u64 {
    setting!(page_shift).into()
}

/// Each level translates this many bits of an address.
#[inline(always)]
fn level_bits() -> u64 {
    page_shift() - 3
}

#[inline(always)]
fn entry_place(table: u64, address: u64, shift: u64) -> u64 {
    table.wrapping_add(8 * (address >> shift & ((1 << level_bits()) - 1)))
}

impl DirectMap {
    /// The direct map, if this guess is right. `top` is the virtual address of the running process's top table.
    ///
    /// Its physical address is unknown, but that of a table below it is in an entry, and the two are seldom far apart.
    /// So the guesses go outward from there. The right one translates the program counter to the code that is there.
    /// With 52-bit addresses there may be a level more than the process needs, so each is made twice.
    #[inline(always)]
    pub fn guess(top: u64, number: u64) -> Option<Self> {
        // SAFETY: the verifier knows the pointer for a task.
        let registers = unsafe { helpers::bpf_task_pt_regs(TypedTask::current().0 as *mut _) } as u64;
        let pc: u64 = read(registers + offset_of!(PtRegs, pc) as u64);
        let (address, mut code, mm): (_, _, u64) = (pc & !7, 0u64, field!(current(), task_mm));
        read_present_into(bytemuck::bytes_of_mut(&mut code), address);

        let address_mask = address_mask(field!(mm, mm_start_stack));
        let mut shifts = (1..MAX_LEVELS).map(|level| page_shift() + level * level_bits());
        let least_shift = shifts.find(|shift| address_mask >> (shift + level_bits()) == 0)?;
        let top_shift = least_shift + number % 2 * level_bits();
        let child = read::<u64>(entry_place(top, address, top_shift)) & FRAME;
        let distance = if number & 2 == 0 { number / 4 } else { !(number / 4) };
        let base = ((top >> DIRECT_MAP_SHIFT).wrapping_sub(child >> DIRECT_MAP_SHIFT).wrapping_add(distance))
            << DIRECT_MAP_SHIFT;
        let map = Self { base, top_shift, address_mask };
        let found = map.resident_byte(&map.walk(top, address), address)?;
        (code != 0 && read::<u64>(found) == code).then_some(map)
    }

    /// Translates an address of the process whose top table is `top`. It gives nothing for one of the kernel's.
    #[inline(always)]
    pub fn user_leaf(&self, top: u64, address: u64) -> Option<Leaf> {
        (self.base != 0 && untagged(address) <= self.address_mask).then(|| self.walk(top, untagged(address)))
    }

    /// Where the direct map has the byte at `address`, if its `leaf` maps or hides a page of ordinary memory.
    #[inline(always)]
    pub fn resident_byte(&self, leaf: &Leaf, address: u64) -> Option<u64> {
        let is_resident = leaf.is_present() || leaf.entry & PROT_NONE == PROT_NONE;
        let wanted = if leaf.shift == page_shift() { TABLE_OR_PAGE } else { 0 };
        // With 64 KiB pages, these hold the top of a 52-bit address.
        let below_frame = FRAME & ((1 << page_shift()) - 1);
        let is_ordinary = leaf.entry & (TABLE_OR_PAGE | UNCACHED | SPECIAL | ABOVE_FRAME | below_frame) == wanted;
        self.virtual_address(leaf.locate(leaf.entry & FRAME, address)).filter(|_| is_resident && is_ordinary)
    }

    /// The direct map lies in the lower half of the kernel's addresses. The upper half has the registers of devices,
    /// which a wrong guess or a freed table must not lead to.
    #[inline(always)]
    fn virtual_address(&self, physical: u64) -> Option<u64> {
        Some(self.base.wrapping_add(physical)).filter(|&address| address < !(self.address_mask >> 1))
    }

    #[inline(always)]
    fn walk(&self, top: u64, address: u64) -> Leaf {
        let (mut place, mut shift) = (entry_place(top, address, self.top_shift), self.top_shift);
        let mut entry: u64 = read(place);
        for _ in 1..MAX_LEVELS {
            let is_table = entry & (PRESENT | TABLE_OR_PAGE | ABOVE_FRAME) == PRESENT | TABLE_OR_PAGE;
            let table = self.virtual_address(entry & FRAME).filter(|_| is_table && shift != page_shift());
            let Some(table) = table else { break };
            shift -= level_bits();
            place = entry_place(table, address, shift);
            entry = read(place);
        }
        Leaf { place, entry, shift }
    }
}
