//! Sends a piece of a wait to the daemon, with the thread's stacks or without.

use core::ffi::c_void;

use aya_ebpf::helpers::generated as helpers;
use profiler_common::wait::source;
use profiler_common::{MAX_FRAMES, MAX_SNAPSHOT, flag, part};

use crate::kernel::TypedTask;
use crate::maps::{COUNTERS, control, entry, load};
use crate::programs::sampler::has_new_code;
use crate::programs::select::selected_pid;
use crate::runtimes::send_interpreted;
use crate::stacks::snapshot::snapshot;
use crate::stacks::uprobes::{send_uprobes, utask};
use crate::work::Work;

/// Waits get no stack once this many eighths of the ring are in use, and then no record. The rest is for CPU time.
const EIGHTHS_FOR_STACKS: u64 = 3;
const EIGHTHS_FOR_RECORDS: u64 = 5;

/// The PID of the work's task, if its waits are wanted.
#[inline(always)]
pub fn waiting_pid(slot: u32) -> u32 {
    let pid = Work::get(slot).map_or(0, |work| selected_pid(load(&work.task)));
    if control().is_some_and(|control| control.own_pids.contains(&pid)) { 0 } else { pid }
}

/// Starts a sample, with the registers and the kernel's stack. It returns false if the ring has no room for it.
#[inline(always)]
pub fn begin_sample(work: &mut Work, slot: u32, task: TypedTask, pid: u32) -> bool {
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
pub fn take_stacks<const SLOT: u32>(context: *mut c_void) {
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
pub extern "C" fn finish_sample(slot: u32) -> u32 {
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
pub extern "C" fn send_further_piece(slot: u32) -> u32 {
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
