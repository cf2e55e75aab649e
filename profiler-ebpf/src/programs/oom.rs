//! Follows a kill by the OOM killer: the victim's memory, and the allocation that set it off.
//!
//! The killer sends `SIGKILL` and then marks its victim. The mark alone won't do: a process that is dying anyway gets it
//! too, and the victim may take the signal on another CPU before it is set. So the signal is noted first.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated::{bpf_get_stack, bpf_probe_read_kernel_str};
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::LruHashMap;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::oom::{Kill, MAX_CGROUPS, SIGKILL, role};
use profiler_common::{Fault, MAX_FRAMES, part, slot};

use super::crash::{VICTIMS, finish_report, send_stack, thread_key};
use super::select::selected_pid;
use crate::kernel::{PF_EXITING, TypedTask, current, field, now, read};
use crate::maps::{entry, load, setting};
use crate::runtimes::send_interpreted;
use crate::work::Work;

/// The `siginfo` of a signal from the kernel itself.
const SEND_SIG_PRIV: u64 = 1;
/// The mark follows the signal at once. This allows for a stall of the CPU.
const MARK_NANOS: u64 = 1_000_000_000;

/// The thread to which a task has just sent the kernel's `SIGKILL`, and when, by the sender's `task_struct`.
#[map]
static KILLERS: LruHashMap<u64, [u64; 2]> = LruHashMap::with_max_entries(64, 0);

/// Like [`field!`], for [`profiler_common::MemoryOffsets`].
macro_rules! memory_field {
    ($base:expr, $name:ident) => {
        read($base + u64::from(setting!(memory.$name)))
    };
}

/// The victim can't take the signal before this returns, since the sender holds its `siglock`.
#[raw_tracepoint]
fn on_kill(ctx: RawTracePointContext) -> i32 {
    let (signal, info, target): (u32, u64, u64) = (ctx.arg(0), ctx.arg(1), ctx.arg(2));
    if signal != SIGKILL || info != SEND_SIG_PRIV {
        return 0;
    }
    let killer = current();
    // The init of a PID namespace kills in the same way as it exits.
    let flags: u32 = field!(killer, task_flags);
    let pid = if flags & PF_EXITING == 0 { selected_pid(target) } else { 0 };
    if pid != 0 {
        let (own, other): (u64, u64) = (field!(killer, task_signal), field!(target, task_signal));
        let thread = if own == other { killer } else { target };
        let _ = VICTIMS.insert(thread_key(thread), pid, 0);
        let _ = KILLERS.insert(killer, [thread, now()], 0);
    }
    0
}

/// Runs in the allocating task. The tracepoint's arguments vary by version, and are not needed.
#[raw_tracepoint]
fn on_oom(ctx: RawTracePointContext) -> i32 {
    let Some(&mut [victim, time]) = entry(KILLERS.get_ptr_mut(current())) else { return 0 };
    let _ = KILLERS.remove(current());
    let (pid, allocator) = (selected_pid(victim), selected_pid(current()));
    let Some(work) = Work::get(slot::CRASHING).filter(|_| pid != 0 && now() - time < MARK_NANOS) else { return 0 };
    work.begin(slot::CRASHING, victim, pid);
    work.sample.fault = Fault { signal: SIGKILL, code: role::KILL, address: pid.into(), pc: 0, sp: 0, time };
    send_memory(victim, (allocator != 0).into());
    finish_report();
    if allocator != 0 {
        work.begin(slot::CRASHING, current(), allocator);
        work.read_registers(TypedTask::current());
        work.sample.fault.code = role::ALLOCATOR;
        // SAFETY: the payload is longer than the size that is given.
        let length = unsafe { bpf_get_stack(ctx.as_ptr(), work.payload.as_mut_ptr().cast(), MAX_FRAMES as u32 * 8, 0) };
        if length > 0 {
            work.send(part::KERNEL_FRAMES, 0, length as usize);
        }
        send_stack();
        send_interpreted::<{ slot::CRASHING }>(ctx.as_ptr());
        finish_report();
    }
    0
}

#[inline(always)]
fn kill_in(work: &mut Work) -> &mut Kill {
    // SAFETY: the payload is longer than this, and follows words, so it is aligned.
    unsafe { &mut *work.payload.as_mut_ptr().cast::<Kill>() }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn send_memory(victim: u64, has_allocator: u32) -> u32 {
    let Some(work) = Work::get(slot::CRASHING) else { return 0 };
    let (kill, mm, set): (_, u64, u64) = (kill_in(work), field!(victim, task_mm), field!(victim, task_cgroups));
    let [file, anonymous, shared] =
        setting!(resident).map(|offset| if offset == 0 { 0 } else { read(mm + u64::from(offset)) });
    (kill.file, kill.anonymous, kill.shared, kill.has_allocator, kill.depth) =
        (file, anonymous, shared, has_allocator, 0);
    let mut state: u64 = if setting!(memory.state_parent) == 0 { 0 } else { memory_field!(set, set_memory) };
    for _ in 0..MAX_CGROUPS {
        state = add_memory_cgroup(state);
    }
    work.send(part::OOM_KILL, 0, size_of::<Kill>()).into()
}

/// Describes the memory cgroup that has this `cgroup_subsys_state`, unless that is the root. It returns its parent's.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn add_memory_cgroup(state: u64) -> u64 {
    let parent: u64 = if state == 0 { 0 } else { memory_field!(state, state_parent) };
    let Some(kill) = Work::get(slot::CRASHING).filter(|_| parent != 0).map(kill_in) else { return 0 };
    let Some(out) = kill.cgroups.get_mut(load(&kill.depth) as usize) else { return 0 };
    let cgroup: u64 = memory_field!(state, state_cgroup);
    let (node, root): (u64, u64) = (field!(cgroup, cgroup_node), field!(cgroup, cgroup_root));
    let (name, hierarchy): (u64, u32) = (memory_field!(node, node_name), field!(root, root_hierarchy));
    // The state is the first member of `mem_cgroup`.
    out.memory = [memory_field!(state, usage), memory_field!(state, limit)];
    out.with_swap = [0; 2];
    if hierarchy != 0 {
        out.with_swap = [memory_field!(state, usage_with_swap), memory_field!(state, limit_with_swap)];
    }
    // SAFETY: the helper checks the source, and writes no more than the size that is given.
    unsafe { bpf_probe_read_kernel_str(out.name.as_mut_ptr().cast(), out.name.len() as u32, name as *const _) };
    kill.depth += 1;
    parent
}
