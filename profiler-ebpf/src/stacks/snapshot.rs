//! Copies the planned ranges of the user's stacks into the ring.

use profiler_common::arch::PAGE;
use profiler_common::{CHUNK, MAX_SNAPSHOT, flag, part};

use super::plan::plan;
use crate::maps::load;
use crate::memory::read_user_into;
use crate::work::{MAX_RANGES, Work};

/// Every page may be absent, every chunk may fail once, and ranges and skips take a step each.
const MAX_STEPS: u64 = MAX_SNAPSHOT / PAGE + MAX_SNAPSHOT / CHUNK as u64 + 2 * MAX_RANGES as u64 + 32;
/// A snapshot that takes more steps than this, plus two for each range, is expensive. It wakes the daemon, which may
/// give the thread a snapshot hint.
const URGENT_STEPS: u64 = 32;

/// Sends the user's stacks, of at most `most` bytes, and notes the code at the program counter.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn snapshot(slot: u32, most: u64) -> u32 {
    let Some(work) = Work::get(slot) else { return 0 };
    if work.sample.registers.is_32_bit() {
        return 0;
    }
    read_code(work, slot);
    work.set_budget(most);
    plan(slot);
    for step in 0..MAX_STEPS {
        if copy_step(slot) == 0 {
            work.urgent |= u32::from(step > URGENT_STEPS + 2 * work.progress.planned);
            return 1;
        }
    }
    work.sample.flags |= work.progress.cut;
    1
}

#[inline(always)]
fn read_code(work: &mut Work, slot: u32) {
    let (pc, code) = (work.sample.registers.pc, &mut work.sample.code);
    let rest_of_page = load(&((PAGE - pc % PAGE) as usize));
    if read_user_into(slot, code, pc) {
        work.sample.code_length = code.len() as u64;
    } else if code.get_mut(..rest_of_page).is_some_and(|code| read_user_into(slot, code, pc)) {
        work.sample.code_length = rest_of_page as u64;
    }
}

/// Copies one chunk, or moves on. It returns 0 when there is no more to do.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn copy_step(slot: u32) -> u32 {
    let Some(work) = Work::get(slot) else { return 0 };
    let limit = pass_skips(slot);
    let progress = &mut work.progress;
    if progress.done >= progress.planned {
        return 0;
    }
    let range = &mut progress.ranges[load(&progress.done) as usize % MAX_RANGES];
    if range.start >= range.end {
        progress.done += 1;
        return 1;
    }
    if progress.budget == 0 {
        work.sample.flags |= progress.cut;
        return 0;
    }
    // When a stack is too large, one huge frame is the usual cause, and its callers lie at the very top.
    if progress.budget <= progress.reserve && range.end - range.start > progress.budget && range.open_ended == 0 {
        range.start = range.end - progress.budget;
        work.sample.flags |= progress.cut;
        return 1;
    }

    let (start, rest_of_page) = (range.start, PAGE - range.start % PAGE);
    let most = if progress.by_page != 0 { rest_of_page } else { CHUNK as u64 };
    let length = (limit.min(range.end) - start).min(most).min(progress.budget);
    let is_open_ended = range.open_ended != 0;
    let sent = if length == CHUNK as u64 { work.send_chunk(start) } else { send_rest(work, slot, start, length) };
    let Some(present) = sent else {
        work.sample.flags |= flag::BUDGET;
        return 0;
    };
    let progress = &mut work.progress;
    progress.by_page = u32::from(!present);
    if present || length <= rest_of_page {
        let range = &mut progress.ranges[load(&progress.done) as usize % MAX_RANGES];
        range.start = if !present && is_open_ended { range.end } else { start + length };
        progress.budget -= length;
    }
    1
}

/// Like [`Work::send_chunk`], for a length that is not known until now and so can't be reserved.
#[inline(always)]
fn send_rest(work: &mut Work, slot: u32, start: u64, length: u64) -> Option<bool> {
    let present = read_user_into(slot, work.payload.get_mut(..load(&length) as usize)?, start);
    (!present || work.send(part::STACK, start, length as usize)).then_some(present)
}

/// Moves the current range past the skips that it starts in, and returns where the next one begins.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn pass_skips(slot: u32) -> u64 {
    let Some(work) = Work::get(slot) else { return 0 };
    if work.sample.flags & flag::SKIPPED != 0 {
        let range = &mut work.progress.ranges[load(&work.progress.done) as usize % MAX_RANGES];
        for skip in &work.hint.skips {
            if range.start < skip.end {
                if range.start < skip.start {
                    return skip.start;
                }
                range.start = skip.end;
            }
        }
    }
    u64::MAX
}
