//! What is particular to a language's runtime. This file sends the frames of the interpreter that the sampled process
//! runs, if the daemon has found one.

pub mod go;
mod python;
mod walk;

use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use profiler_common::interpreter::{Attachment, InterpreterFrame, Scope, runtime, verdict};
use profiler_common::part;

use crate::kernel::{copy, field, read_kernel_into};
use crate::maps::load;
use crate::work::Work;

type Walk = walk::Walk<walk::AnyState>;

/// The most bytes of definitions that one sample sends. Code that misses out is defined by a later one.
const MAX_DEFINITIONS: u64 = 256 * 1024;

#[map]
static INTERPRETERS: LruHashMap<Scope, Attachment> = LruHashMap::with_max_entries(4096, 0);

/// Copies the sampled process's attachment into the walk. It returns 0 if there is none.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn attach(slot: u32, task: u64, pid: u32, start_stack: u64) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let own = INTERPRETERS.get_ptr(Scope::process(pid, start_stack));
    if let Some(found) = own.or_else(|| INTERPRETERS.get_ptr(Scope::family(start_stack))) {
        copy(&mut walk.attachment, found);
        return 1;
    }
    let mm: u64 = field!(task, task_mm);
    let (start, end): (u64, u64) = (field!(mm, mm_start_code), field!(mm, mm_end_code));
    let Some(found) = INTERPRETERS.get_ptr(Scope::executable(end.wrapping_sub(start))) else { return 0 };
    copy(&mut walk.attachment, found);
    walk.attachment.address = walk.attachment.address.wrapping_add(start);
    1
}

/// Sends the thread's steps, after the definitions of code that the daemon has not seen lately.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn send_interpreted(slot: u32) -> u32 {
    let Some(work) = Work::get(slot) else { return 0 };
    if attach(slot, work.task, work.sample.task.pid, work.sample.task.start_stack) == 0 {
        return 0;
    }
    let Some(walk) = Walk::get(slot) else { return 0 };
    (walk.verdict, walk.count, walk.allowance) = (verdict::COMPLETE, 0, work.progress.budget.min(MAX_DEFINITIONS));
    if walk.attachment.runtime == runtime::PYTHON {
        python::walk(slot);
    }
    let length = load(&(walk.count as usize * size_of::<InterpreterFrame>()));
    let Some(payload) = work.payload.get_mut(..length) else { return 0 };
    read_kernel_into(payload, walk.steps.as_ptr() as u64);
    work.send(part::INTERPRETER_FRAMES, u64::from(walk.verdict) << 32 | u64::from(walk.attachment.runtime), length)
        .into()
}
