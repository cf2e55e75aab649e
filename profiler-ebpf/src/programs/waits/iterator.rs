//! The iterator over tasks, which sweeps the waits that are still going on, and dumps a process's threads.

use core::ffi::c_void;

use aya_ebpf::helpers::generated as helpers;
use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use profiler_common::slot;
use profiler_common::wait::{Retake, Wait, WaitControl, source, state};

use super::send::{begin_sample, finish_sample, send_further_piece, take_stacks, waiting_pid};
use super::waiters::{TASK_DEAD, WAIT_CONTROL, classify, describe_wait, is_user, wait_field, waiter_of};
use crate::kernel::{TypedTask, field, read, visible_id};
use crate::maps::{load, setting};
use crate::programs::select::selected_pid;
use crate::work::Work;

#[map]
static RETAKES: LruHashMap<Retake, u32> = LruHashMap::with_max_entries(1, 0);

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
