//! The programs for off-CPU time and thread dumps.
//!
//! A thread's stack does not change while it waits. So the hook takes it at the *end* of a wait, just before the thread
//! runs again, when the length is known and no long wait can be missed. A sweep, which the daemon runs at the end of each
//! window, accounts for the waits that are still going on: with a stack the first time, and without one after that.
//!
//! ```text
//!   since               sweep            sweep       woken    on a CPU
//!     |-------------------|----------------|-----------|---------|
//!       piece, with stack   piece            piece, whose end is runnable
//! ```

use core::ffi::c_void;

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_NOEXIST};
use aya_ebpf::helpers::generated as helpers;
use aya_ebpf::macros::{btf_tracepoint, map};
use aya_ebpf::maps::{Array, HashMap, LruHashMap};
use aya_ebpf::programs::BtfTracePointContext;
use profiler_common::wait::{Retake, Wait, WaitControl, Waiter, source, state};
use profiler_common::{MAX_FRAMES, MAX_SNAPSHOT, flag, part, slot};

use super::sampler::has_new_code;
use super::select::selected_pid;
use crate::kernel::{PF_KTHREAD, TypedTask, field, now, read, visible_id};
use crate::maps::{COUNTERS, control, entry, load, setting};
use crate::runtimes::send_interpreted;
use crate::stacks::snapshot::snapshot;
use crate::stacks::uprobes::{send_uprobes, utask};
use crate::work::Work;

const TASK_UNINTERRUPTIBLE: u32 = 0x2;
const TASK_DEAD: u32 = 0x80;
const TASK_WAKING: u32 = 0x200;
/// With it, an uninterruptible sleep is a mere idle one.
const TASK_NOLOAD: u32 = 0x400;

/// The hook times one in so many of its runs, since a reading of the clock is half of its cost.
const TIMED_SWITCHES: u64 = 64;
/// Waits get no stack once this many eighths of the ring are in use, and then no record. The rest is for CPU time.
const EIGHTHS_FOR_STACKS: u64 = 3;
const EIGHTHS_FOR_RECORDS: u64 = 5;

/// Every user thread that has left a CPU since the hook was attached, selected or not, by its `task_struct`.
#[map]
static WAITERS: HashMap<u64, Waiter> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

#[map]
static WAIT_CONTROL: Array<WaitControl> = Array::with_max_entries(1, 0);

/// When `WAITERS` last refused a thread. One that it lacks may have run until then.
#[map]
static WAITERS_FULL: Array<u64> = Array::with_max_entries(1, 0);

#[map]
static RETAKES: LruHashMap<Retake, u32> = LruHashMap::with_max_entries(1, 0);

/// Like [`field!`], for [`profiler_common::WaitOffsets`].
macro_rules! wait_field {
    ($base:expr, $name:ident) => {
        read($base + u64::from(setting!(waits.$name)))
    };
}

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

/// The idle task counts as a kernel thread.
#[inline(always)]
fn is_user(task: TypedTask) -> bool {
    task.load::<u32>(setting!(offsets.task_flags)) & PF_KTHREAD == 0
}

#[inline(always)]
fn classify(task_state: u32) -> u16 {
    match task_state {
        0 | TASK_WAKING => state::RUNNABLE,
        _ if task_state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD) == TASK_UNINTERRUPTIBLE => state::UNINTERRUPTIBLE,
        _ => state::SLEEPING,
    }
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

/// Adds an entry of zeroes, unless there is one already or no room.
#[inline(always)]
#[expect(clippy::needless_borrows_for_generic_args, reason = "a copy would take much of the 512-byte stack")]
fn add_waiter(key: u64) -> Option<&'static mut Waiter> {
    const EEXIST: i32 = -17;
    // SAFETY: `Waiter` is plain integers.
    static EMPTY: Waiter = unsafe { core::mem::zeroed() };
    match WAITERS.insert(key, &EMPTY, BPF_NOEXIST.into()) {
        Ok(()) => entry(WAITERS.get_ptr_mut(key)),
        Err(EEXIST) => None,
        Err(_) => {
            *entry(WAITERS_FULL.get_ptr_mut(0))? = now();
            entry(COUNTERS.get_ptr_mut(0))?.waits_untracked += 1;
            None
        }
    }
}

/// The entry of a thread that is not running. One that the hook has not seen leave a CPU has waited since the hook was
/// attached, or since its fork.
#[inline(always)]
fn waiter_of(task: TypedTask, control: &WaitControl) -> Option<&'static mut Waiter> {
    entry(WAITERS.get_ptr_mut(task.0)).or_else(|| {
        let (waiter, forked) = (add_waiter(task.0)?, task.load::<u64>(setting!(offsets.task_start_time)));
        let known_since = control.earliest.max(*WAITERS_FULL.get(0)?);
        let state = match classify(task.load(setting!(waits.task_state))) {
            // How it slept before it was woken is not known.
            state::RUNNABLE if forked < known_since => state::SLEEPING,
            state => state,
        };
        (waiter.state, waiter.delay) = (state.into(), task.load(setting!(waits.task_delay)));
        waiter.since = forked.max(known_since);
        Some(waiter)
    })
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

/// Describes the `length` before `until`, in the wait that the work's task began at `since`. It returns the task's delay.
#[inline(always)]
fn describe_wait(slot: u32, waiter: &Waiter, since: u64, until: u64, length: u64) -> u64 {
    let delay = run_delay(slot);
    let Some(Work { wait, .. }) = Work::get(slot) else { return 0 };
    let runnable = delay.saturating_sub(waiter.delay.max(waiter.swept_delay)).min(length);
    (wait.since, wait.until, wait.nanos, wait.runnable) = (since, until, length, runnable);
    (wait.state, wait.tid) = (waiter.state as u16, if waiter.swept_since == since { waiter.tid } else { 0 });
    delay
}

/// The time that the work's task has waited for a CPU in its life, with the part that the kernel has yet to add.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn run_delay(slot: u32) -> u64 {
    let Some(&mut Work { task, .. }) = Work::get(slot) else { return 0 };
    let (delay, queued): (u64, u64) = (wait_field!(task, task_delay), wait_field!(task, task_queued));
    if queued == 0 {
        return delay;
    }
    let group: u64 = wait_field!(task, task_group_queue);
    let queue: u64 = wait_field!(group, group_run_queue);
    let clock: u64 = wait_field!(queue, run_queue_clock);
    delay + clock.saturating_sub(queued)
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

/// The PID of the work's task, if its waits are wanted.
#[inline(always)]
fn waiting_pid(slot: u32) -> u32 {
    let pid = Work::get(slot).map_or(0, |work| selected_pid(load(&work.task)));
    if control().is_some_and(|control| control.own_pids.contains(&pid)) { 0 } else { pid }
}

/// Starts a sample, with the registers and the kernel's stack. It returns false if the ring has no room for it.
#[inline(always)]
fn begin_sample(work: &mut Work, slot: u32, task: TypedTask, pid: u32) -> bool {
    work.begin(slot, load(&work.task), pid);
    if work.is_ring_over(EIGHTHS_FOR_RECORDS) {
        count(false);
        return false;
    }
    work.read_registers(task);
    // SAFETY: the payload is longer than the size that is given.
    let length = unsafe {
        helpers::bpf_get_task_stack(task.0 as *mut _, work.payload.as_mut_ptr().cast(), MAX_FRAMES as u32 * 8, 0)
    };
    if length > 0 {
        work.send(part::KERNEL_FRAMES, 0, length as usize);
    }
    true
}

#[inline(always)]
fn take_stacks<const SLOT: u32>(context: *mut c_void) {
    if take_stack(SLOT) != 0 {
        send_interpreted::<SLOT>(context);
    }
}

/// Sends the native stack. It returns 0 if there is none, or no room for it.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn take_stack(slot: u32) -> u32 {
    let Some(work) = Work::get(slot).filter(|work| work.sample.flags & flag::USER != 0) else { return 0 };
    if work.is_ring_over(EIGHTHS_FOR_STACKS) {
        work.sample.flags |= flag::BUDGET;
        return 0;
    }
    send_uprobes(slot, utask(work.task));
    work.urgent = has_new_code(slot);
    snapshot(slot, MAX_SNAPSHOT)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn finish_sample(slot: u32) -> u32 {
    let Some(work) = Work::get(slot) else { return 0 };
    work.wait.tid = work.sample.task.tid;
    let is_sent = work.send_wait(part::WAIT) && work.finish();
    if work.wait.source != source::DUMP {
        count(is_sent);
    }
    is_sent.into()
}

/// Sends a piece of a wait whose stack the daemon has.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn send_further_piece(slot: u32) -> u32 {
    let Some(work) = Work::get(slot) else { return 0 };
    work.begin_record(slot);
    count(!work.is_ring_over(EIGHTHS_FOR_RECORDS) && work.send_wait(part::WAIT_GOES_ON));
    0
}

#[inline(always)]
fn count(is_sent: bool) {
    if let Some(counters) = entry(COUNTERS.get_ptr_mut(0)).filter(|_| !is_sent) {
        counters.waits_lost += 1;
    }
}

/// `struct bpf_iter__task`.
#[repr(C)]
struct Iteration {
    /// Its first member is the `seq_file`.
    meta: *const *mut c_void,
    task: u64,
}

/// Runs on each task of the daemon's PID namespace as the daemon reads the iterator. Its only output is a byte that
/// ends the read once the ring is filling. aya has no attribute for iterators.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn on_task(iteration: &Iteration) -> u32 {
    let task = TypedTask(load(&iteration.task));
    let (Some(work), Some(control)) = (Work::get(slot::SWEEPING), WAIT_CONTROL.get(0)) else { return 0 };
    if task.0 == 0 || !is_user(task) || task.load::<u32>(setting!(waits.task_state)) & TASK_DEAD != 0 {
        return 0;
    }
    (work.slot, work.task) = (slot::SWEEPING, task.0);
    let context = core::ptr::from_ref(iteration).cast_mut().cast();
    if control.dump_pid != 0 {
        dump(context, work, task, control)
    } else {
        sweep(context, work, task, control)
    }
    if work.is_ring_over(1) {
        // SAFETY: the helper reads one byte.
        unsafe { helpers::bpf_seq_write((*iteration.meta).cast(), (&raw const work.slot).cast(), 1) };
    }
    0
}

#[inline(always)]
fn take_retake(tid: u32, source: u16) -> bool {
    let retake = Retake { tid, source: source.into() };
    RETAKES.get_ptr(retake).is_some() && RETAKES.remove(retake).is_ok()
}

/// How often the work's task has left a CPU, or `u64::MAX` if it is on one. If that is the same before and after a
/// snapshot, the thread has not run meanwhile.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn switches_if_waiting(slot: u32) -> u64 {
    let Some(&mut Work { task, .. }) = Work::get(slot) else { return u64::MAX };
    let is_on_cpu: u8 = wait_field!(task, task_on_cpu);
    let (voluntary, forced): (u64, u64) = (wait_field!(task, task_sleeps), wait_field!(task, task_preemptions));
    if is_on_cpu != 0 { u64::MAX } else { voluntary + forced }
}

/// Accounts for a wait that is going on. A short one is left to the hook.
#[inline(always)]
fn sweep(context: *mut c_void, work: &mut Work, task: TypedTask, control: &WaitControl) {
    let (pid, switches) = (waiting_pid(slot::SWEEPING), switches_if_waiting(slot::SWEEPING));
    if pid == 0 || switches == u64::MAX {
        return;
    }
    let Some(waiter) = waiter_of(task, control) else { return };
    let (since, until) = (load(&waiter.since), control.sweep_until);
    let length = until.saturating_sub(since.max(waiter.swept_until).max(control.earliest));
    let has_stack = waiter.swept_since == since;
    if since == 0 || length == 0 || !has_stack && length < control.period && since > control.earliest {
        return;
    }
    let delay = describe_wait(slot::SWEEPING, waiter, since, until, length);
    work.wait.source = source::SWEEP;
    if has_stack && !take_retake(waiter.tid, source::SWEEP) {
        if load(&waiter.since) == since {
            (waiter.swept_until, waiter.swept_delay) = (until, delay);
            send_further_piece(slot::SWEEPING);
        }
    } else if begin_sample(work, slot::SWEEPING, task, pid) {
        take_stacks::<{ slot::SWEEPING }>(context);
        // If the thread has woken, the hook has accounted for the whole wait, and the daemon drops the parts.
        if switches_if_waiting(slot::SWEEPING) == switches && load(&waiter.since) == since {
            (waiter.swept_until, waiter.swept_delay) = (until, delay);
            (waiter.tid, waiter.swept_since) = (work.sample.task.tid, since);
            finish_sample(slot::SWEEPING);
        }
    }
}

/// Sends a thread of the process that is dumped. One that runs, or wakes meanwhile, is sent without a stack.
#[inline(always)]
fn dump(context: *mut c_void, work: &mut Work, task: TypedTask, control: &WaitControl) {
    let address = load(&work.task);
    if visible_id(field!(address, task_leader)) != control.dump_pid
        || selected_pid(address) == 0
        || !take_retake(visible_id(address), source::DUMP) && control.only_retakes != 0
    {
        return;
    }
    let switches = switches_if_waiting(slot::SWEEPING);
    work.wait = Wait { state: classify(wait_field!(address, task_state)), source: source::DUMP, ..Wait::default() };
    let is_taken = switches != u64::MAX && begin_sample(work, slot::SWEEPING, task, control.dump_pid) && {
        take_stacks::<{ slot::SWEEPING }>(context);
        switches_if_waiting(slot::SWEEPING) == switches
    };
    if !is_taken {
        work.begin(slot::SWEEPING, load(&work.task), control.dump_pid);
        work.wait.state = state::RUNNING;
    }
    finish_sample(slot::SWEEPING);
}
