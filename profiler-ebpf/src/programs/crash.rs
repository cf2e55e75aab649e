//! Takes a snapshot of a thread that is dying of a fault.
//!
//! Runtimes handle faults by the thousand, so a signal that goes to a handler is only noted. If the process dies while
//! that handler runs, the interrupted stack is still there, and the note tells the daemon where the fault was.
//! A JIT's frames can be read only while the process lives, so now and then the fault also gets a sample in advance.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::LruHashMap;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::arch::PtRegs;
use profiler_common::oom::{SIGKILL, role};
use profiler_common::slot::CRASHING;
use profiler_common::{Fault, FaultLog, MAX_SNAPSHOT, flag, part};

use super::lifecycle::executable;
use super::select::selected_pid;
use crate::kernel::{TypedTask, copy, current, field, now, read};
use crate::maps::{COUNTERS, entry, load};
use crate::runtimes::send_interpreted;
use crate::stacks::snapshot::snapshot;
use crate::stacks::uprobes::{send_uprobes, utask};
use crate::work::{MIN_BUDGET, Work};

/// SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV and SIGSYS.
const FAULT_SIGNALS: u32 = 1 << 4 | 1 << 5 | 1 << 6 | 1 << 7 | 1 << 8 | 1 << 11 | 1 << 31;
const SIG_DFL: u64 = 0;
/// The init of a PID namespace has it, and survives signals that were sent rather than forced.
const SIGNAL_UNKILLABLE: u32 = 0x40;
/// The offsets of `si_code` and `si_addr`.
const INFO_CODE: u64 = 8;
const INFO_ADDRESS: u64 = 16;

/// One program's crashes may copy 2 MiB a second between them, after a burst of 8 MiB.
const NANOS_PER_BYTE: u64 = 500;
const BURST_NANOS: u64 = 4_000_000_000;

/// A fault that goes to a handler gets a sample of at most this size, if its thread has had no other for this long,
/// or has had only a few. A JVM raises some as it starts.
const ADVANCE_BYTES: u64 = 64 * 1024;
const QUIET_NANOS: u64 = 100_000_000;
const FIRST_FAULTS: u64 = 8;

/// By [`thread_key`].
#[map]
static FAULTS: LruHashMap<u64, FaultLog> = LruHashMap::with_max_entries(1024, 0);

/// The time until which each executable has used up its share, by the address of its inode.
#[map]
static SPENT: LruHashMap<u64, u64> = LruHashMap::with_max_entries(256, 0);

/// The PIDs of the threads that the OOM killer may have hit, by [`thread_key`].
#[map]
pub static VICTIMS: LruHashMap<u64, u32> = LruHashMap::with_max_entries(256, 0);

#[inline(always)]
fn is_fault(signal: u32) -> bool {
    signal < 32 && FAULT_SIGNALS >> signal & 1 != 0
}

#[raw_tracepoint]
fn on_signal(ctx: RawTracePointContext) -> i32 {
    let signal = ctx.arg(0);
    if (signal == SIGKILL || is_fault(signal)) && begin_report(signal, ctx.arg(1), ctx.arg(2)) {
        send_interpreted::<CRASHING>(ctx.as_ptr());
        finish_report();
    }
    0
}

/// Acts on a signal. It returns whether the thread is dying of it, and its report has been begun.
#[inline(always)]
fn begin_report(signal: u32, info: u64, action: u64) -> bool {
    let shared: u64 = field!(current(), task_signal);
    if signal == SIGKILL {
        // A handler may pass its signal on to the whole process, and then some other thread takes it.
        let status: u32 = field!(shared, signal_exit_code);
        if is_fault(status & 0x7f) && FAULTS.get_ptr(thread_key(current())).is_some() {
            return report(status & 0x7f, 0) != 0;
        }
        return VICTIMS.get_ptr(thread_key(current())).is_some() && report(SIGKILL, 0) != 0;
    }
    let (handler, flags): (u64, u32) = (field!(action, action_handler), field!(shared, signal_flags));
    if handler != SIG_DFL && note(signal, info) != 0 {
        sample_in_advance();
    }
    handler == SIG_DFL && flags & SIGNAL_UNKILLABLE == 0 && report(signal, info) != 0
}

/// A digest of a thread's identity.
#[inline(always)]
pub fn thread_key(task: u64) -> u64 {
    let (start_time, exec_id): (u64, u64) = (field!(task, task_start_time), field!(task, task_exec_id));
    task ^ start_time.rotate_left(20) ^ exec_id
}

#[inline(always)]
fn describe_fault(signal: u32, info: u64, registers: &PtRegs) -> Fault {
    let (code, address) = if info == 0 { (0, 0) } else { (read(info + INFO_CODE), read(info + INFO_ADDRESS)) };
    Fault { signal, code, address, pc: registers.pc, sp: registers.sp, time: now() }
}

/// Remembers a signal that goes to a handler. It returns 1 if that deserves a sample.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn note(signal: u32, info: u64) -> u32 {
    let key = thread_key(current());
    if FAULTS.get_ptr(key).is_none() && (selected_pid(current()) == 0 || start_log(key) == 0) {
        return 0;
    }
    let (Some(log), Some(work)) = (entry(FAULTS.get_ptr_mut(key)), Work::get(CRASHING)) else { return 0 };
    crate::arch::read_registers(&mut work.sample.registers, TypedTask::current());
    let (newest, outermost) = log.faults.iter().fold((0, 0), |(time, sp), it| (it.time.max(time), it.sp.max(sp)));
    // A JVM's handler probes memory by faults at one place, which must not push out the fault that it reports.
    let repeated = log.faults.iter().position(|it| it.pc == work.sample.registers.pc && it.sp < outermost);
    let index = repeated.unwrap_or(load(&log.count) as usize);
    log.faults[load(&index) % 4] = describe_fault(signal, info, &work.sample.registers);
    log.count += u64::from(repeated.is_none());
    (repeated.is_none() && log.count <= FIRST_FAULTS || now() - newest > QUIET_NANOS).into()
}

/// It leaves most of the ring to reports.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn sample_in_advance() -> u32 {
    let pid = selected_pid(current());
    let Some(work) = Work::get(CRASHING).filter(|_| pid != 0) else { return 0 };
    work.begin(CRASHING, current(), pid);
    work.read_registers(TypedTask::current());
    if work.sample.flags & flag::USER == 0 || work.is_ring_over(1) {
        return 0;
    }
    work.sample.flags |= flag::ADVANCE;
    work.sample.fault.signal = 0;
    snapshot(CRASHING, ADVANCE_BYTES);
    work.urgent = 1;
    work.finish().into()
}

#[unsafe(no_mangle)]
#[inline(never)]
#[expect(clippy::needless_borrows_for_generic_args, reason = "a copy would take much of the 512-byte stack")]
extern "C" fn start_log(key: u64) -> u32 {
    static EMPTY: FaultLog =
        FaultLog { count: 0, faults: [Fault { signal: 0, code: 0, address: 0, pc: 0, sp: 0, time: 0 }; 4] };
    FAULTS.insert(key, &EMPTY, 0).is_ok().into()
}

/// Sends the dying thread, unless it is not selected. `info` is 0 for a bystander, and for the OOM killer's victim.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn report(signal: u32, info: u64) -> u32 {
    let pid = selected_pid(current());
    let Some(work) = Work::get(CRASHING).filter(|_| pid != 0) else { return 0 };
    work.begin(CRASHING, current(), pid);
    work.read_registers(TypedTask::current());
    work.sample.fault = describe_fault(signal, info, &work.sample.registers);
    if signal == SIGKILL {
        (work.sample.fault.code, work.sample.fault.address) = (role::VICTIM, pid.into());
    } else if info == 0 {
        work.sample.flags |= flag::BYSTANDER;
    }
    if let Some(log) = entry(FAULTS.get_ptr_mut(thread_key(current()))) {
        // SAFETY: the payload is longer than a log, and follows words, so it is aligned.
        copy(unsafe { &mut *work.payload.as_mut_ptr().cast::<FaultLog>() }, log);
        work.send(part::FAULTS, 0, size_of::<FaultLog>());
    }
    send_stack();
    1
}

/// Sends the running thread's stack, as much of it as its program's share allows.
#[inline(always)]
pub fn send_stack() {
    let Some(work) = Work::get(CRASHING).filter(|work| work.sample.flags & flag::USER != 0) else { return };
    send_uprobes(CRASHING, utask(work.task));
    let program = executable(field!(work.task, task_mm));
    let spent = entry(SPENT.get_ptr_mut(program)).map_or(0, |until| *until).max(work.time());
    snapshot(CRASHING, if spent - work.time() < BURST_NANOS { MAX_SNAPSHOT } else { MIN_BUDGET });
    let copied = work.first_budget().saturating_sub(work.progress.budget);
    let _ = SPENT.insert(program, (spent + copied * NANOS_PER_BYTE).min(work.time() + 2 * BURST_NANOS), 0);
}

/// Sends a report's last record, and wakes the daemon.
#[inline(always)]
pub fn finish_report() {
    let Some(work) = Work::get(CRASHING) else { return };
    work.urgent = 1;
    if !work.finish()
        && let Some(counters) = entry(COUNTERS.get_ptr_mut(0))
    {
        counters.crashes_lost += 1;
    }
}
