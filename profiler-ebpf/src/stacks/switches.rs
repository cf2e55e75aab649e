//! Finds the frames at which a thread changed stacks, by their return addresses, and the stacks that it came from.

use profiler_common::arch::{PAGE, RED_ZONE, address_mask, untagged};
use profiler_common::slot::CRASHING;
use profiler_common::{StackSwitch, StackSwitches, switch_base};

use super::ranges::{add_word, is_planned, queue_stack};
use crate::arch::{CALLEE_SAVED, SAVED_ABOVE_RETURN, callee_saved, follows_call, is_pointer, link_register};
use crate::kernel::copy;
use crate::maps::{STACK_SWITCHES, entry, load};
use crate::memory::{read_user, read_user_into};
use crate::work::{MAX_RANGES, Work};

const WORD: u64 = 8;
/// How much is scanned of a stack whose end is known. Few programs leave such a stack by way of a switch.
const KNOWN_STACK_SCAN: u64 = 64 * 1024;
/// A callee is looked for within this many words to have saved the register that leads to the next stack.
const SPILL_WORDS: u64 = 512;
/// The nearest word that looks like that register may be a dead one, so one more is taken.
const MAX_CANDIDATES: u32 = 2;

/// Fetches the switches of the sampled process, and follows the one that it is interrupted at, if any.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn load_switches(slot: u32) -> u32 {
    let Some(work) = Work::get(slot) else { return 0 };
    let task = &work.sample.task;
    let is_own = |known: &&mut StackSwitches| known.start_time == task.start_time && known.exec_id == task.exec_id;
    work.switches.highest = 0;
    let Some(known) = entry(STACK_SWITCHES.get_ptr_mut(task.pid)).filter(is_own) else { return 0 };
    copy(&mut work.switches, known);
    let registers = &work.sample.registers;
    // The callee may have lowered the stack pointer by any amount, so this says nothing of where the stack ends.
    if let Some(link) = link_register(registers) {
        follow_switch(slot, link & address_mask(task.start_stack), registers.sp, 0);
    }
    follow_switch(slot, registers.pc, registers.sp, 1)
}

/// Looks for switches in one more page of the first range that is not scanned yet.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn scan_page(slot: u32) -> u32 {
    let Some(work) = Work::get(slot) else { return 0 };
    let progress = &mut work.progress;
    let range = &mut progress.ranges[load(&progress.scanned) as usize % MAX_RANGES];
    let start = progress.next_to_scan.max((range.start + RED_ZONE).next_multiple_of(WORD));
    let end = if range.is_guessed != 0 { range.end } else { range.end.min(range.start + KNOWN_STACK_SCAN) };
    if start + WORD > end {
        (progress.scanned, progress.next_to_scan) = (progress.scanned + 1, 0);
        return 0;
    }
    let length = (PAGE - start % PAGE).min(end - start);
    progress.next_to_scan = start + length;
    if !work.payload.get_mut(..load(&length) as usize).is_some_and(|page| read_user_into(slot, page, start)) {
        if range.open_ended != 0 {
            range.end = start;
        }
        return 0;
    }
    let (lowest, span) = (work.switches.lowest, work.switches.highest - work.switches.lowest);
    let mask = address_mask(work.sample.task.start_stack);
    for index in 0..PAGE / WORD {
        let word = work.payload_word(index as usize) & mask;
        // In Boost.Context a fiber starts with its return address in the frame pointer too, which it saves just below.
        let is_copy = || work.payload_word(index as usize + 1) == word;
        if index >= load(&length) / WORD
            || word.wrapping_sub(lowest) <= span
                && !is_copy()
                && follow_switch(slot, word, start + WORD * (index + 1), 1) != 0
        {
            break;
        }
    }
    0
}

/// If a frame at `pc` is a switch, queues the stack that its caller is on. It returns 1 if the frame ends its own.
///
/// `sp` is the frame's stack pointer if it is the innermost, and otherwise the address above its `pc` on the stack.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn follow_switch(slot: u32, pc: u64, sp: u64, may_end: u32) -> u32 {
    let Some(work) = Work::get(slot) else { return 0 };
    let Some(switch) = work.switches.switches.get(find_switch(slot, pc) as usize) else { return 0 };
    work.switch = *switch;
    let progress = &mut work.progress;
    let range = &mut progress.ranges[load(&progress.scanned) as usize % MAX_RANGES];
    // A crash has no next sample in which to make up for a stack that was cut short.
    let ends_stack = may_end != 0 && range.is_guessed != 0 && work.switches.ends_stacks != 0 && slot != CRASHING;
    if ends_stack {
        (range.end, range.is_guessed) = (sp + work.switch.extent(), 0);
        progress.next_to_scan = range.end;
    }
    progress.candidates = 0;
    match work.switch.base {
        switch_base::STACK_POINTER => _ = follow_base(slot, sp),
        switch_base::SAVED_REGISTER => _ = follow_register(slot, range.start, sp),
        _ => {}
    }
    ends_stack.into()
}

/// The index of the switch at `pc`, or one that is out of range.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn find_switch(slot: u32, pc: u64) -> u32 {
    let Some(work) = Work::get(slot) else { return u32::MAX };
    work.switches.switches.iter().position(|switch| switch.pc == pc).map_or(u32::MAX, |index| index as u32)
}

/// The register's value in the switch's frame is where the outermost callee to use it has saved it, or else still in
/// the register. Only unwinding could tell which, so any word will do that leads to a return address.
#[inline(always)]
fn follow_register(slot: u32, lowest: u64, sp: u64) -> u32 {
    let Some(work) = Work::get(slot) else { return 0 };
    for index in 2..SPILL_WORDS {
        let address = sp.wrapping_sub(WORD * index);
        if address < load(&lowest) || follow_base(slot, read_user(slot, address)) >= MAX_CANDIDATES {
            break;
        }
    }
    for index in (0..SAVED_ABOVE_RETURN).rev() {
        follow_base(slot, read_user(slot, sp + WORD * index));
    }
    for index in 0..CALLEE_SAVED {
        follow_base(slot, callee_saved(&work.sample.registers, index));
    }
    0
}

/// Computes the current switch's CFA from `base`, and queues the stack there. It returns the candidates so far.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn follow_base(slot: u32, base: u64) -> u32 {
    let Some(work) = Work::get(slot) else { return 0 };
    let StackSwitch { offsets, loads, base: kind, .. } = work.switch;
    let plus = |address: u64, offset: i16| {
        if is_pointer(address) { untagged(address).wrapping_add_signed(offset.into()) } else { 0 }
    };
    let load_plus = |address: u64, offset: i16| if address == 0 { 0 } else { plus(read_user(slot, address), offset) };
    let first = plus(base, offsets[0]);
    let second = if loads > 0 { load_plus(first, offsets[1]) } else { first };
    let cfa = if loads > 1 { load_plus(second, offsets[2]) } else { second };
    let return_slot = cfa.wrapping_sub(WORD);
    let return_address = || read_user(slot, return_slot) & address_mask(work.sample.task.start_stack);
    let is_sound = || kind == switch_base::STACK_POINTER || follows_call(slot, return_address());
    if cfa != 0 && is_planned(slot, return_slot) == 0 && is_sound() {
        queue_stack(slot, return_slot);
        // The daemon reads the same words on its way there.
        if loads > 0 {
            add_word(slot, first);
        }
        if loads > 1 {
            add_word(slot, second);
        }
        work.progress.candidates += 1;
    }
    work.progress.candidates
}
