//! Works out which addresses hold the thread's live stack.

use profiler_common::x86_64::{PAGE, RED_ZONE};
use profiler_common::{Guide, flag};

use crate::kernel::{copy, current, field, read_user};
use crate::maps::{GUIDES, entry, load};
use crate::work::{MAX_RANGES, Range, Work};
use crate::x86_64::{control_block, find_goroutine, go_system_top, interrupted_stack, parked_at, top_of_g};

/// What is copied of a stack whose end is unknown, such as a fiber's, until a guide says more.
const GUESS: u64 = 64 * 1024;
/// A new frame may reach this far below the pages that the main stack has so far.
const MAIN_STACK_SLACK: u64 = 64 * 1024 * 1024;
/// A stack pointer further below the thread pointer is not taken to be on that thread's own stack.
const MAX_THREAD_STACK: u64 = 1024 * 1024 * 1024;

/// What told [`add_stack`] where a stack ends.
const UNKNOWN: u32 = 0;
const MAIN: u32 = 1;
const THREAD: u32 = 2;
const ALTERNATE: u32 = 3;
const GOROUTINE: u32 = 4;
const LEARNED: u32 = 5;

/// Fills in the ranges to copy, and leaves in the guide only the skips that apply.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn plan(slot: u32) -> u32 {
    let Some(work) = Work::get(slot) else { return 0 };
    (work.progress.planned, work.progress.done, work.progress.by_page) = (0, 0, 0);
    load_guide(slot);
    work.goroutine = find_goroutine(slot);

    let kind = add_stack(slot, work.sample.registers.sp);
    work.sample.stack_top = work.progress.ranges[0].end;
    match kind {
        UNKNOWN => work.sample.flags |= flag::GUESSED_TOP,
        LEARNED => work.sample.flags |= flag::LEARNED_TOP,
        ALTERNATE => _ = add_stack(slot, interrupted_stack(work.sample.stack_top)),
        _ => {}
    }
    if kind != GOROUTINE && work.goroutine != 0 {
        (work.sample.parked_pc, work.sample.parked_sp) = parked_at(work.goroutine);
        add_stack(slot, work.sample.parked_sp);
    }
    if kind != MAIN {
        for link in &work.guide.links {
            add_stack(slot, *link);
        }
    }
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn load_guide(slot: u32) -> u32 {
    let Some(work) = Work::get(slot) else { return 0 };
    let task = &work.sample.task;
    let is_own = |guide: &&mut Guide| guide.start_time == task.start_time && guide.exec_id == task.exec_id;
    let Some(guide) = entry(GUIDES.get_ptr_mut(task.tid)).filter(is_own) else {
        copy(&mut work.guide, core::ptr::null());
        return 0;
    };
    copy(&mut work.guide, guide);
    for index in 0..guide.skips.len() {
        check_skip(slot, index as u32);
    }
    1
}

/// Voids a skip whose frame is not on the stack now.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn check_skip(slot: u32, index: u32) -> u32 {
    let Some(work) = Work::get(slot) else { return 0 };
    let Some(skip) = work.guide.skips.get_mut(load(&(index as usize))) else { return 0 };
    let within = (skip.start..skip.end).contains(&work.sample.registers.sp);
    if skip.end == 0 || within || read_user(skip.guard_address) != skip.guard_value {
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
    let index = load(&work.progress.planned) as usize;
    if sp < PAGE || index >= MAX_RANGES || is_planned(slot, sp) != 0 {
        return UNKNOWN;
    }
    let (end, kind) = find_top(work, slot, sp);
    let open_ended = u64::from(kind == UNKNOWN && work.guide.reach == 0);
    work.progress.ranges[load(&index) % MAX_RANGES] = Range { start: sp - RED_ZONE, end, open_ended };
    work.progress.planned += 1;
    kind
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn is_planned(slot: u32, sp: u64) -> u32 {
    let Some(work) = Work::get(slot) else { return 0 };
    let progress = &work.progress;
    let holds =
        |(index, range): (usize, &Range)| (index as u64) < progress.planned && (range.start..range.end).contains(&sp);
    progress.ranges.iter().enumerate().any(holds).into()
}

#[inline(always)]
fn find_top(work: &Work, slot: u32, sp: u64) -> (u64, u32) {
    let task = current();
    let (alternate, alternate_size): (u64, u64) = (field!(task, task_altstack), field!(task, task_altstack_size));
    if sp.wrapping_sub(alternate) < alternate_size {
        return (alternate + alternate_size, ALTERNATE);
    }
    let mm: u64 = field!(task, task_mm);
    let (start_stack, stack_pages): (u64, u64) = (work.sample.task.start_stack, field!(mm, mm_stack_pages));
    if start_stack.wrapping_sub(sp) <= stack_pages * PAGE + MAIN_STACK_SLACK {
        return (start_stack, MAIN);
    }
    let top = top_of_g(work.goroutine, sp);
    if top != 0 {
        return (top, GOROUTINE);
    }
    let top = learned_top(slot, sp);
    if top != 0 {
        return (top, LEARNED);
    }
    // C libraries put a thread's control block right above its stack. The main thread's is in the heap, but the
    // child of a fork by another thread is a main thread on such a stack, so nearness decides.
    let block = control_block();
    let is_main = work.sample.task.pid == work.sample.task.tid;
    if block.wrapping_sub(sp) <= if is_main { GUESS } else { MAX_THREAD_STACK } {
        return (block, THREAD);
    }
    let top = if block == 0 { go_system_top(sp) } else { 0 };
    if top != 0 {
        return (top, THREAD);
    }
    (sp.saturating_add(work.guide.reach.max(GUESS)), UNKNOWN)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn learned_top(slot: u32, sp: u64) -> u64 {
    let Some(work) = Work::get(slot) else { return 0 };
    work.guide.stacks.iter().find(|stack| (stack.low..stack.top).contains(&sp)).map_or(0, |stack| stack.top)
}
