//! The program on `sched_switch`, which times every wait and samples them as they end.

use core::ffi::c_void;

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated as helpers;
use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use profiler_common::slot;
use profiler_common::wait::{WaitControl, Waiter, source};

use super::send::{begin_sample, finish_sample, send_further_piece, take_stacks, waiting_pid};
use super::waiters::{TASK_DEAD, WAIT_CONTROL, WAITERS, add_waiter, classify, describe_wait, is_user, waiter_of};
use crate::kernel::{TypedTask, now};
use crate::maps::{COUNTERS, entry, setting};
use crate::work::Work;

/// The hook times one in so many of its runs, since a reading of the clock is half of its cost.
const TIMED_SWITCHES: u64 = 64;

/// Runs at every context switch on the host, and for most does no more than two lookups.
#[btf_tracepoint(function = "sched_switch")]
fn on_switch(ctx: BtfTracePointContext) -> i32 {
    let (is_preempted, task_state): (u64, u32) = (ctx.arg(0), ctx.arg(3));
    let (previous, next) = (TypedTask(ctx.arg(1)), TypedTask(ctx.arg(2)));
    let (Some(counters), Some(control)) = (entry(COUNTERS.get_ptr_mut(0)), WAIT_CONTROL.get(0)) else { return 0 };
    let time = now();
    if is_user(previous) {
        switch_out(previous, if is_preempted as u8 != 0 { 0 } else { task_state }, time);
    }
    let is_sampled = is_user(next) && switch_in(next, time, control);
    counters.switches += 1;
    if counters.switches.is_multiple_of(TIMED_SWITCHES) {
        counters.hook_nanos += TIMED_SWITCHES * (now() - time);
    }
    if is_sampled {
        send_ended(ctx.as_ptr(), next);
        counters.wait_nanos += now() - time;
    }
    0
}

#[inline(always)]
fn switch_out(task: TypedTask, task_state: u32, time: u64) {
    if task_state & TASK_DEAD != 0 {
        let _ = WAITERS.remove(task.0);
    } else if let Some(waiter) = entry(WAITERS.get_ptr_mut(task.0)).or_else(|| add_waiter(task.0)) {
        (waiter.state, waiter.delay) = (classify(task_state).into(), task.load(setting!(waits.task_delay)));
        waiter.since = time;
    }
}

/// Ends a thread's wait. If that is to be sampled, it describes it in the work and returns true.
#[inline(always)]
fn switch_in(task: TypedTask, time: u64, control: &WaitControl) -> bool {
    let Some(waiter) = waiter_of(task, control) else { return false };
    let since = core::mem::take(&mut waiter.since);
    let length = time.saturating_sub(since.max(waiter.swept_until).max(control.earliest));
    let is_exact = length >= control.period || waiter.swept_since == since;
    if since == 0 {
        return false;
    } else if !is_exact && length < waiter.credit {
        waiter.credit -= length;
        return false;
    }
    let nanos = if is_exact { length } else { draw_sample(waiter, length, control.period) };
    let Some(work) = Work::get(slot::WAKING).filter(|_| nanos != 0) else { return false };
    work.task = task.0;
    describe_wait(slot::WAKING, waiter, since, time, length);
    // A sampled short wait keeps its shares. Periods are some seconds at most, so this does not overflow.
    work.wait.runnable =
        if is_exact { work.wait.runnable } else { ((work.wait.runnable << 16) / length.max(1) * nanos) >> 16 };
    (work.wait.nanos, work.wait.source) = (nanos, source::WAKE);
    true
}

/// Takes a short wait that uses up the thread's credit, and returns the time that it stands for, or 0.
///
/// Samples lie about a period apart on the sum of the thread's short waits, and each stands for the gap before it. So
/// the total is right to within a period. The gaps vary, so that no cycle of waits stays in step with them.
#[inline(always)]
fn draw_sample(waiter: &mut Waiter, length: u64, period: u64) -> u64 {
    // SAFETY: the helper has no arguments.
    let random = u64::from(unsafe { helpers::bpf_get_prandom_u32() });
    let gap = period + ((period * (random & 0xffff)) >> 18);
    if waiter.weight == 0 {
        // A thread starts anywhere in a gap, so that short-lived ones are sampled without bias.
        (waiter.weight, waiter.credit) = (gap, (gap * (random >> 16)) >> 16);
        if length < waiter.credit {
            waiter.credit -= length;
            return 0;
        }
    }
    waiter.credit = waiter.credit + gap - length;
    core::mem::replace(&mut waiter.weight, gap)
}

#[inline(always)]
fn send_ended(context: *mut c_void, task: TypedTask) {
    let pid = waiting_pid(slot::WAKING);
    let Some(work) = Work::get(slot::WAKING).filter(|_| pid != 0) else { return };
    if work.wait.tid != 0 {
        send_further_piece(slot::WAKING);
    } else if begin_sample(work, slot::WAKING, task, pid) {
        take_stacks::<{ slot::WAKING }>(context);
        finish_sample(slot::WAKING);
    }
}
