//! The program that runs on every CPU's clock.

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::BPF_F_USER_STACK;
use aya_ebpf::helpers::generated::bpf_get_stack;
use aya_ebpf::macros::{map, perf_event};
use aya_ebpf::maps::Array;
use aya_ebpf::programs::PerfEventContext;
use aya_ebpf::programs::tracing::StackIdContext;
use profiler_common::arch::PtRegs;
use profiler_common::slot::SAMPLING;
use profiler_common::{Counters, MAX_FRAMES, MAX_SNAPSHOT, flag, part};

use super::lifecycle::is_repeat;
use super::select::selected_pid;
use crate::arch;
use crate::kernel::{TypedTask, current, field, is_idle, now};
use crate::maps::{COUNTERS, STACKS_EVEN, STACKS_ODD, control, entry};
use crate::memory::read_user;
use crate::runtimes::send_interpreted;
use crate::stacks::snapshot::snapshot;
use crate::stacks::uprobes::{send_uprobes, utask};
use crate::work::Work;

/// The low 8 bits of `bpf_get_stackid`'s flags are the number of innermost frames to skip.
const SKIP_LEAF: u64 = 1;
/// `-EFAULT`, which `bpf_get_stackid` returns when no frame is left after the skip.
const NO_FRAMES: i32 = -14;

/// No frame pointer lies further above the stack pointer.
const MAX_FRAME: u64 = 256 << 20;

/// In a storm of short processes, a wake-up for each would be most of the cost. One that lives longer gets its own.
const YOUNG_NANOS: u64 = 20_000_000;

/// Room for 32,768 processes in 256 KiB. Each sample of a process that has been pushed out wakes the daemon.
const SEEN_SETS: u32 = 16_384;

/// A digest of each process's program and amount of code, as of its last sample. They are two to a set, the newer first.
#[map]
static SEEN: Array<[u64; 2]> = Array::with_max_entries(SEEN_SETS, 0);

#[perf_event]
fn on_tick(ctx: PerfEventContext) -> u32 {
    let (Some(counters), Some(control)) = (entry(COUNTERS.get_ptr_mut(0)), control()) else { return 0 };
    let weight = weigh_tick(counters, control.period);
    if is_idle() {
        return 0;
    }
    let (began, pid) = (now(), selected_pid(current()));
    if pid == 0 || control.skips_own != 0 && (pid == control.own_pids[0] || pid == control.own_pids[1]) {
        return 0;
    }
    let Some(work) = Work::get(SAMPLING) else { return 0 };
    counters.taken += 1;
    work.begin(SAMPLING, current(), pid);
    work.read_registers(TypedTask::current());
    work.sample.period = weight;
    work.sample.stack_epoch = control.stack_epoch;

    if let Some(pc) = arch::interrupted_kernel(&ctx) {
        work.sample.kernel_pc = pc;
        work.sample.kernel_stack_id = stack_id(&ctx, work, 0, part::KERNEL_FRAMES);
    }
    if work.sample.flags & flag::USER != 0 {
        // The kernel's walk reads `utask`, and can find it freed while the thread exits or execs. That panics 6.1.113 to
        // 6.1.130 and 6.11.3 to 6.12.18, and whichever kernels have the same backports. So such a thread gets no walk.
        let utask = utask(work.task);
        if utask != 0 {
            send_uprobes(SAMPLING, utask);
        } else if may_have_frame_pointer(&work.sample.registers) {
            work.sample.user_stack_id = stack_id(&ctx, work, BPF_F_USER_STACK.into(), part::USER_FRAMES);
        }
        work.urgent = has_new_code(SAMPLING);
        snapshot(SAMPLING, MAX_SNAPSHOT);
        send_interpreted::<SAMPLING>(ctx.as_ptr());
    }
    if !work.finish() {
        counters.lost += 1;
    }
    counters.nanos += now() - began;
    0
}

/// The CPU time that this tick stands for. A change of rate restarts both timers, which drops half a tick of each on
/// average, so the next tick also stands for one old period.
#[inline(always)]
fn weigh_tick(counters: &mut Counters, period: u64) -> u64 {
    let before = core::mem::replace(&mut counters.last_period, period);
    if period == before { period } else { period + before }
}

/// Whether a chain of frames could start here. If not, the kernel's walk would cost a page fault and find nothing new.
#[inline(always)]
fn may_have_frame_pointer(registers: &PtRegs) -> bool {
    let frame = arch::frame_pointer(registers);
    frame.wrapping_sub(registers.sp) < MAX_FRAME && arch::is_pointer(read_user(SAMPLING, frame))
}

/// The id that `bpf_get_stackid` gives the callers, or -1. On a hash collision it sends the frames in the ring
/// instead, as a part of `kind`.
#[inline(always)]
fn stack_id(ctx: &PerfEventContext, work: &mut Work, flags: u64, kind: u32) -> i32 {
    let flags = flags | SKIP_LEAF;
    let id = if work.sample.stack_epoch & 1 == 0 {
        ctx.get_stackid(&STACKS_EVEN, flags)
    } else {
        ctx.get_stackid(&STACKS_ODD, flags)
    };
    match id {
        Ok(id) => return id as i32,
        Err(NO_FRAMES) => return -1,
        Err(_) => {}
    }
    // SAFETY: the payload is longer than the size that is given.
    let length = unsafe { bpf_get_stack(ctx.as_ptr(), work.payload.as_mut_ptr().cast(), MAX_FRAMES as u32 * 8, flags) };
    if length > 0 {
        work.send(kind, 0, length as usize);
    }
    -1
}

/// 1 if the sampled process is new or has mapped code. Its files are best opened while it lives.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn has_new_code(slot: u32) -> u32 {
    let Some(work) = Work::get(slot) else { return 0 };
    let (task, time, mm): (_, _, u64) = (&work.sample.task, work.time(), field!(work.task, task_mm));
    let code_pages: u64 = field!(mm, mm_code_pages);
    if time - task.start_time < YOUNG_NANOS && is_repeat(task, mm, code_pages, time) {
        return 0;
    }
    let digest = task.start_time ^ task.exec_id << 48 ^ code_pages;
    let Some(set) = entry(SEEN.get_ptr_mut(task.pid % SEEN_SETS)) else { return 1 };
    let known = set[0] == digest || set[1] == digest;
    if !known {
        *set = [digest, set[0]];
    }
    (!known).into()
}
