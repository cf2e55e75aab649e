//! The list of address ranges that a snapshot will copy, and the queue of stacks that are not yet in it.

use profiler_common::arch::untagged;

use crate::maps::load;
use crate::work::{Range, Work};

/// Notes that the stack from `sp` on is to be copied too.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn queue_stack(slot: u32, sp: u64) -> u32 {
    let Some(work) = Work::get(slot) else { return 0 };
    let progress = &mut work.progress;
    if let Some(place) = progress.queue.get_mut(load(&progress.queued) as usize).filter(|_| sp != 0) {
        *place = untagged(sp);
        progress.queued += 1;
    }
    0
}

/// Plans the copy of a single word, unless that is planned already.
#[inline(always)]
pub fn add_word(slot: u32, address: u64) {
    if let Some(work) = Work::get(slot).filter(|_| is_planned(slot, address) == 0) {
        add_range(work, Range { start: address, end: address + 8, is_guessed: 0, open_ended: 0 });
    }
}

/// Adds `range` to the list, if there is room.
#[inline(always)]
pub fn add_range(work: &mut Work, range: Range) {
    let progress = &mut work.progress;
    if let Some(place) = progress.ranges.get_mut(load(&progress.planned) as usize) {
        *place = range;
        progress.planned += 1;
    }
}

/// Whether some range holds `address`.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn is_planned(slot: u32, address: u64) -> u32 {
    let Some(work) = Work::get(slot) else { return 0 };
    let progress = &work.progress;
    for (index, range) in progress.ranges.iter().enumerate() {
        if index as u64 >= load(&progress.planned) {
            break;
        }
        if (range.start..range.end).contains(&address) {
            return 1;
        }
    }
    0
}
