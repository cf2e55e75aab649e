//! Follows forks for the selection, and tells the daemon of each new program.

use aya_ebpf::bindings::{BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::LruHashMap;
use aya_ebpf::programs::RawTracePointContext;
use aya_log_ebpf::warn;
use profiler_common::{Part, Task, part};

use super::select::{is_descendant, selected_pid};
use crate::kernel::{current, describe, field, now, visible_id};
use crate::maps::{DESCENDANTS, PIDS, SAMPLES, entry, setting};

/// The daemon holds a root directory or a file for longer than this after it was told of it.
const ANNOUNCE_NANOS: u64 = 2_000_000_000;

/// When the daemon was last told of a root directory with its cgroups, or of a program in those.
#[map]
static ANNOUNCED: LruHashMap<u64, u64> = LruHashMap::with_max_entries(1024, 0);

#[raw_tracepoint]
fn on_fork(ctx: RawTracePointContext) -> i32 {
    let (parent, child): (u64, u64) = (ctx.arg(0), ctx.arg(1));
    let child_leader: u64 = field!(child, task_leader);
    if child_leader != child {
        return 0;
    }
    // A selected process has ended, and this one only has its number.
    let _ = PIDS.remove(visible_id(child));

    let (spawner, parent_leader): (u32, u64) = (setting!(spawner), field!(parent, task_leader));
    let is_followed = is_descendant(parent_leader)
        || (spawner != 0 && visible_id(parent) == spawner)
        || (setting!(select_children) != 0 && PIDS.get_ptr(visible_id(parent_leader)).is_some());
    if is_followed {
        let (tgid, start_time): (u32, u64) = (field!(child, task_tgid), field!(child, task_start_time));
        if DESCENDANTS.insert(tgid, start_time, 0).is_err() {
            warn!(&ctx, "there are too many live descendants: process {} is not followed", visible_id(child));
        }
    }
    0
}

#[raw_tracepoint]
fn on_free(ctx: RawTracePointContext) -> i32 {
    let task: u64 = ctx.arg(0);
    let (pid, tgid): (u32, u32) = (field!(task, task_pid), field!(task, task_tgid));
    if pid == tgid && is_descendant(task) {
        let _ = DESCENDANTS.remove(tgid);
    }
    0
}

#[repr(C)]
struct ExecRecord {
    part: Part,
    task: Task,
}

/// Tells of every exec, since perf's record of it may get lost. It wakes the daemon if the files may not stay: a
/// container can come and go between two of the daemon's rounds, and a memfd goes with its process.
#[raw_tracepoint]
fn on_exec(_: RawTracePointContext) -> i32 {
    let pid = selected_pid(current());
    if pid == 0 {
        return 0;
    }
    let part = Part { kind: part::EXEC, writer: 0, time: now(), address: 0 };
    let mut record = ExecRecord { part, task: Task::default() };
    describe(&mut record.task, current(), pid);

    let (place, links): (u64, u32) =
        (place_of(&record.task), field!(executable(field!(current(), task_mm)), inode_links));
    let is_news = links == 0 || !is_announced(place, part.time);
    record.part.address = is_news.into();
    let wake = if is_news { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP };
    if SAMPLES.output::<ExecRecord>(&record, wake.into()).is_ok() && is_news {
        let _ = ANNOUNCED.insert(place, part.time, 0);
    }
    0
}

/// Whether the daemon has just been woken for the same program, with as much code and in the same place. It then
/// holds the files and knows the labels. If not, the caller is to wake it.
#[inline(always)]
pub fn is_repeat(task: &Task, mm: u64, code_pages: u64, time: u64) -> bool {
    let program = place_of(task) ^ executable(mm).rotate_left(16) ^ code_pages << 40;
    let is_repeat = is_announced(program, time);
    if !is_repeat {
        let _ = ANNOUNCED.insert(program, time, 0);
    }
    is_repeat
}

#[inline(always)]
fn is_announced(key: u64, time: u64) -> bool {
    entry(ANNOUNCED.get_ptr_mut(key)).is_some_and(|last| time - *last < ANNOUNCE_NANOS)
}

#[inline(always)]
fn place_of(task: &Task) -> u64 {
    task.root ^ task.cgroup_set ^ task.cgroup ^ task.mount_namespace << 32
}

/// The inode of an address space's executable.
#[inline(always)]
pub fn executable(mm: u64) -> u64 {
    let file: u64 = field!(mm, mm_exe_file);
    field!(file, file_inode)
}
