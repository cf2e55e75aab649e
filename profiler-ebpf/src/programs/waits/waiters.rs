//! What the hook and the iterator both know of each thread's wait.

use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_NOEXIST};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap};
use profiler_common::wait::{WaitControl, Waiter, state};

use crate::kernel::{PF_KTHREAD, TypedTask, now, read};
use crate::maps::{COUNTERS, entry, setting};
use crate::work::Work;

const TASK_UNINTERRUPTIBLE: u32 = 0x2;
pub const TASK_DEAD: u32 = 0x80;
const TASK_WAKING: u32 = 0x200;
/// With it, an uninterruptible sleep is a mere idle one.
const TASK_NOLOAD: u32 = 0x400;

/// Every user thread that has left a CPU since the hook was attached, selected or not, by its `task_struct`.
#[map]
pub static WAITERS: HashMap<u64, Waiter> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

#[map]
pub static WAIT_CONTROL: Array<WaitControl> = Array::with_max_entries(1, 0);

/// When `WAITERS` last refused a thread. One that it lacks may have run until then.
#[map]
static WAITERS_FULL: Array<u64> = Array::with_max_entries(1, 0);

/// Like [`field!`], for [`profiler_common::WaitOffsets`].
macro_rules! wait_field {
    ($base:expr, $name:ident) => {
        read($base + u64::from(setting!(waits.$name)))
    };
}
pub(super) use wait_field;

/// The idle task counts as a kernel thread.
#[inline(always)]
pub fn is_user(task: TypedTask) -> bool {
    task.load::<u32>(setting!(offsets.task_flags)) & PF_KTHREAD == 0
}

#[inline(always)]
pub fn classify(task_state: u32) -> u16 {
    match task_state {
        0 | TASK_WAKING => state::RUNNABLE,
        _ if task_state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD) == TASK_UNINTERRUPTIBLE => state::UNINTERRUPTIBLE,
        _ => state::SLEEPING,
    }
}

/// Adds an entry of zeroes, unless there is one already or no room.
#[inline(always)]
#[expect(clippy::needless_borrows_for_generic_args, reason = "a copy would take much of the 512-byte stack")]
pub fn add_waiter(key: u64) -> Option<&'static mut Waiter> {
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
pub fn waiter_of(task: TypedTask, control: &WaitControl) -> Option<&'static mut Waiter> {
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

/// Describes the `length` before `until`, in the wait that the work's task began at `since`. It returns the task's delay.
#[inline(always)]
pub fn describe_wait(slot: u32, waiter: &Waiter, since: u64, until: u64, length: u64) -> u64 {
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
