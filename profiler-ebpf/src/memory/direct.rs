//! Reads pages that `bpf_probe_read_user` can't: those of a task that is not running, and those that automatic NUMA
//! balancing has hidden.
//!
//! To learn which node uses a page, the kernel makes it fault at its next touch, and `bpf_probe_read_user` can't take
//! that fault. The page is resident all the while, so its page-table entry leads to it in the kernel's direct map.
//! Reading it there neither reveals it to the balancer nor moves it. `mprotect(PROT_NONE)` makes the same entries.

use core::ffi::c_void;

use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, PerCpuArray};
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::arch::PAGE;
use profiler_common::{CHUNK, slot};

use super::page_table::{DirectMap, TOUCHED};
use crate::kernel::{current, field, read_kernel_into, read_present_into};
use crate::maps::{entry, load};

#[map]
static DIRECT_MAP: Array<DirectMap> = Array::with_max_entries(1, 0);

#[map]
static GATHERED: PerCpuArray<Gathered> = PerCpuArray::with_max_entries(slot::COUNT, 0);

/// Where the pages of one read are put together.
#[repr(C)]
struct Gathered {
    /// The top page table of the process that is read.
    top_table: u64,
    /// The verifier adds the greatest offset to the greatest length, hence the spare page.
    bytes: [u8; CHUNK + PAGE as usize],
}

/// The daemon runs this at its start, with 0, 1, 2 and so on, until it returns 1. See [`DirectMap::guess`].
///
/// The kernel's own variable is in kallsyms only with `CONFIG_KALLSYMS_ALL`. aya's attribute would drop the result.
#[unsafe(no_mangle)]
#[unsafe(link_section = "raw_tp")]
extern "C" fn find_direct_map(ctx: *mut c_void) -> u32 {
    let mm: u64 = field!(current(), task_mm);
    let Some(found) = DirectMap::guess(field!(mm, mm_top_table), RawTracePointContext::new(ctx).arg(0)) else {
        return 0;
    };
    let Some(known) = entry(DIRECT_MAP.get_ptr_mut(0)) else { return 0 };
    *known = found;
    1
}

/// Has the slot's reads go to this `mm_struct`.
#[inline(always)]
pub fn set_address_space(slot: u32, mm: u64) {
    if let Some(gathered) = entry(GATHERED.get_ptr_mut(slot)) {
        gathered.top_table = field!(mm, mm_top_table);
    }
}

/// Fills `buffer`, of at most [`CHUNK`] bytes, if each of its pages is present or hidden. Otherwise it zeroes it.
#[inline(always)]
pub fn read_into(slot: u32, buffer: &mut [u8], address: u64) -> bool {
    let gathered = GATHERED.get(slot).filter(|_| gather_pages(slot, address, buffer.len() as u64) != 0);
    // A read from a null pointer fails without a page fault.
    read_kernel_into(buffer, gathered.map_or(0, |gathered| gathered.bytes.as_ptr() as u64)) && gathered.is_some()
}

/// The word at `address` if it lies within a page that is present or hidden, and otherwise 0.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn read_direct_word(slot: u32, address: u64) -> u64 {
    let mut word = 0u64;
    if address % PAGE <= PAGE - 8 && read_in_page(slot, bytemuck::bytes_of_mut(&mut word), address) { word } else { 0 }
}

/// Copies `length` bytes into [`GATHERED`]. It returns 0 if a page is absent.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn gather_pages(slot: u32, address: u64, length: u64) -> u32 {
    let Some(gathered) = entry(GATHERED.get_ptr_mut(slot)) else { return 0 };
    let mut done = 0;
    for _ in 0..CHUNK / PAGE as usize + 1 {
        let start = address.wrapping_add(done);
        // The remainders change nothing. Linux 6.1 would forget a comparison with a value that has been spilled.
        let piece = load(&(length - done).min(PAGE - start % PAGE).wrapping_sub(1)) % PAGE + 1;
        let offset = load(&done) as usize % CHUNK;
        if !read_in_page(slot, &mut gathered.bytes[offset..][..piece as usize], start) {
            return 0;
        }
        done += piece;
        if done >= length {
            return 1;
        }
    }
    0
}

#[inline(always)]
fn read_in_page(slot: u32, buffer: &mut [u8], address: u64) -> bool {
    let (Some(map), Some(gathered)) = (DIRECT_MAP.get(0), GATHERED.get(slot)) else { return false };
    let Some(leaf) = map.user_leaf(gathered.top_table, address) else { return false };
    // Another thread may touch the page at any time, which makes it present again, here or on another node.
    match map.resident_byte(&leaf, address) {
        Some(source) if read_kernel_into(buffer, source) && leaf.is_unchanged(TOUCHED) => true,
        None if !leaf.is_present() => false,
        _ => slot < slot::WAKING && read_present_into(buffer, address),
    }
}
