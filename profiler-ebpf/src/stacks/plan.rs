//! Works out which addresses hold the thread's live stack.

use profiler_common::arch::{PAGE, RED_ZONE, untagged};
use profiler_common::{MAX_SNAPSHOT, SnapshotHint, flag};

use super::ranges::{add_range, is_planned, queue_stack};
use super::switches::{load_switches, scan_page};
use crate::arch::{ABOVE_CONTROL_BLOCK, control_block, interrupted_stack};
use crate::kernel::{copy, field};
use crate::maps::{SNAPSHOT_HINTS, entry, load, setting};
use crate::memory::{read_user, read_user_into};
use crate::runtimes::go::{find_goroutine, go_system_top, note_parked, top_of_g};
use crate::work::{MAX_RANGES, Range, Work};

/// What is copied of a stack whose end is unknown, such as a fiber's, until a hint says more.
const GUESS: u64 = 64 * 1024;
/// A new frame may reach this far below the pages that the main stack has so far.
const MAIN_STACK_SLACK: u64 = 64 * 1024 * 1024;
/// Every thread's own stack reaches this far below its control block.
const MIN_THREAD_STACK: u64 = 12 * 1024;
/// The part of a control block that is searched. glibc's has its stack's bounds at about 1,700.
const CONTROL_BLOCK: usize = 2048;
/// As many pages are scanned as can be copied. Each range takes a step to plan and one to leave.
const MAX_STEPS: u64 = MAX_SNAPSHOT / PAGE + 2 * MAX_RANGES as u64;

/// What told [`add_stack`] where a stack ends.
const UNKNOWN: u32 = 0;
const MAIN: u32 = 1;
const THREAD: u32 = 2;
const ALTERNATE: u32 = 3;
const GOROUTINE: u32 = 4;
const LEARNED: u32 = 5;

/// Fills in the ranges to copy, and leaves in the hint only the skips that apply.
///
/// Linux 6.1 lets calls nest 8 deep. From a crash down to a hidden word of a stack switch, that leaves none for this.
#[inline(always)]
pub fn plan(slot: u32) {
    let Some(work) = Work::get(slot) else { return };
    let progress = &mut work.progress;
    (progress.planned, progress.done, progress.by_page) = (0, 0, 0);
    (progress.queued, progress.dequeued, progress.scanned, progress.next_to_scan) = (0, 0, 0, 0);
    load_hint(slot);
    work.goroutine = find_goroutine(slot);

    let kind = add_stack(slot, work.sample.registers.sp);
    match kind {
        UNKNOWN => work.sample.flags |= flag::GUESSED_TOP,
        LEARNED => work.sample.flags |= flag::LEARNED_TOP,
        ALTERNATE => _ = queue_stack(slot, interrupted_stack(slot, work.progress.ranges[0].end)),
        _ => {}
    }
    if kind != GOROUTINE && work.goroutine != 0 {
        note_parked(slot, work.goroutine, &mut work.sample);
        queue_stack(slot, work.sample.parked_sp);
    }
    load_switches(slot);
    if kind != MAIN || work.switches.highest != 0 {
        for link in &work.hint.links {
            queue_stack(slot, *link);
        }
    }
    for _ in 0..MAX_STEPS {
        if plan_step(slot) == 0 {
            break;
        }
    }
    work.sample.stack_top = work.progress.ranges[0].end;
}

/// Scans a page for stack switches, or else plans the next stack in the queue. It returns 0 when there is no more to do.
///
/// Scanning goes first, since it finds the real ends of ranges, beyond which that stack may lie.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn plan_step(slot: u32) -> u32 {
    let Some(work) = Work::get(slot) else { return 0 };
    let progress = &mut work.progress;
    if work.switches.highest != 0 && progress.scanned < progress.planned {
        scan_page(slot);
    } else if progress.dequeued < progress.queued {
        let sp = progress.queue[load(&progress.dequeued) as usize % MAX_RANGES];
        progress.dequeued += 1;
        add_stack(slot, sp);
    } else {
        return 0;
    }
    1
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn load_hint(slot: u32) -> u32 {
    let Some(work) = Work::get(slot) else { return 0 };
    let task = &work.sample.task;
    let is_own = |hint: &&mut SnapshotHint| hint.start_time == task.start_time && hint.exec_id == task.exec_id;
    let Some(hint) = entry(SNAPSHOT_HINTS.get_ptr_mut(task.tid)).filter(is_own) else {
        copy(&mut work.hint, core::ptr::null());
        return 0;
    };
    copy(&mut work.hint, hint);
    for index in 0..hint.skips.len() {
        check_skip(slot, index as u32);
    }
    1
}

/// Voids a skip whose frame is not on the stack now.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn check_skip(slot: u32, index: u32) -> u32 {
    let Some(work) = Work::get(slot) else { return 0 };
    let Some(skip) = work.hint.skips.get_mut(load(&(index as usize))) else { return 0 };
    let within = (skip.start..skip.end).contains(&work.sample.registers.sp);
    if skip.end == 0 || within || read_user(slot, skip.guard_address) != skip.guard_value {
        skip.end = 0;
        return 0;
    }
    work.sample.flags |= flag::SKIPPED;
    1
}

/// Plans the copy of the stack that `sp` is in, unless that is planned already. It returns the stack's kind.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn add_stack(slot: u32, sp: u64) -> u32 {
    let Some(work) = Work::get(slot) else { return UNKNOWN };
    if sp < PAGE || is_planned(slot, sp) != 0 {
        return UNKNOWN;
    }
    let (end, kind) = find_top(work, slot, sp);
    let (is_guessed, open_ended) = (u32::from(kind == UNKNOWN), u32::from(kind == UNKNOWN && work.hint.reach == 0));
    add_range(work, Range { start: sp - RED_ZONE, end, is_guessed, open_ended });
    kind
}

#[inline(always)]
fn find_top(work: &Work, slot: u32, sp: u64) -> (u64, u32) {
    let task = work.task;
    let (alternate, alternate_size): (u64, u64) =
        (untagged(field!(task, task_altstack)), field!(task, task_altstack_size));
    if sp.wrapping_sub(alternate) < alternate_size {
        return (alternate + alternate_size, ALTERNATE);
    }
    let mm: u64 = field!(task, task_mm);
    let (start_stack, stack_pages): (u64, u64) = (work.sample.task.start_stack, field!(mm, mm_stack_pages));
    if start_stack.wrapping_sub(sp) <= (stack_pages << setting!(page_shift)) + MAIN_STACK_SLACK {
        return (start_stack, MAIN);
    }
    let top = top_of_g(slot, work.goroutine, sp);
    if top != 0 {
        return (top, GOROUTINE);
    }
    let top = learned_top(slot, sp);
    if top != 0 {
        return (top, LEARNED);
    }
    // The main thread's control block is in the heap, unless the thread is the child of a fork by another thread.
    let (block, is_main) = (control_block(slot, task), work.sample.task.pid == work.sample.task.tid);
    if !is_main && block.wrapping_sub(sp) <= MIN_THREAD_STACK || sp < block && is_thread_stack(slot, block, sp) != 0 {
        return (block, THREAD);
    }
    let top = if block == 0 { go_system_top(slot, sp) } else { 0 };
    if top != 0 {
        return (top, THREAD);
    }
    (sp.saturating_add(work.hint.reach.max(GUESS)), UNKNOWN)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn learned_top(slot: u32, sp: u64) -> u64 {
    let Some(work) = Work::get(slot) else { return 0 };
    work.hint.stacks.iter().find(|stack| (stack.low..stack.top).contains(&sp)).map_or(0, |stack| stack.top)
}

/// Whether `sp` is on the stack that the C library put below the thread's control block.
///
/// glibc and musl both note the start and the size of that memory side by side in the block, at an offset that varies
/// by version. The pair is known by where it ends: above the block.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn is_thread_stack(slot: u32, block: u64, sp: u64) -> u32 {
    let Some(work) = Work::get(slot) else { return 0 };
    // musl's block is small, and may be the last thing in its page.
    let rest_of_page = load(&((PAGE - block % PAGE) as usize));
    if !read_user_into(slot, &mut work.payload[..CONTROL_BLOCK], block)
        && !work.payload.get_mut(..rest_of_page).is_some_and(|page| read_user_into(slot, page, block))
    {
        return 0;
    }
    for index in 0..CONTROL_BLOCK / 8 - 1 {
        let (start, size) = (work.payload_word(index), work.payload_word(index + 1));
        // A small number and then a pointer into the block would add up too.
        let is_pair = size < start && start.wrapping_add(size).wrapping_sub(block) < ABOVE_CONTROL_BLOCK;
        if is_pair && start <= sp {
            return 1;
        }
    }
    0
}
