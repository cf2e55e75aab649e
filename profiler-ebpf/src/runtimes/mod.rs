//! What is particular to a language's runtime. This file has a walker send the frames of the interpreter that the sampled
//! process runs, if the daemon has found one.

mod definition;
pub mod go;
mod object;
mod perl;
mod php;
mod python;
mod ruby;
mod thread_local;
mod walk;
mod walkers;

use core::ffi::c_void;

use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use profiler_common::flag;
use profiler_common::interpreter::{Attachment, Scope};

use crate::kernel::{copy, field};
use crate::work::Work;

type Walk = walk::Walk<walk::AnyState>;

/// The index of no walker.
const NONE: u32 = u32::MAX;

#[map]
static INTERPRETERS: LruHashMap<Scope, Attachment> = LruHashMap::with_max_entries(4096, 0);

/// Copies the sampled process's attachment into the walk, and returns its runtime or [`NONE`].
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn attach(slot: u32) -> u32 {
    let (Some(walk), Some(work)) = (Walk::get(slot), Work::get(slot)) else { return NONE };
    let sample = &work.sample;
    if sample.flags & flag::USER == 0 || sample.registers.is_32_bit() {
        return NONE;
    }
    let own = INTERPRETERS.get_ptr(Scope::process(sample.task.pid, sample.task.start_stack));
    if let Some(found) = own.or_else(|| INTERPRETERS.get_ptr(Scope::family(sample.task.start_stack))) {
        copy(&mut walk.attachment, found);
        return walk.attachment.runtime;
    }
    let mm: u64 = field!(work.task, task_mm);
    let (start, end): (u64, u64) = (field!(mm, mm_start_code), field!(mm, mm_end_code));
    let Some(found) = INTERPRETERS.get_ptr(Scope::executable(end.wrapping_sub(start))) else { return NONE };
    copy(&mut walk.attachment, found);
    walk.attachment.address = walk.attachment.address.wrapping_add(start);
    walk.attachment.runtime
}

/// Sends the thread's steps, after the definitions of code that the daemon has not seen lately. It follows the
/// snapshot. No global function can call it, since those can't take the program's `context`.
#[inline(always)]
pub fn send_interpreted<const SLOT: u32>(context: *mut c_void) {
    let runtime = attach(SLOT);
    if runtime != NONE {
        walkers::call::<SLOT>(context, runtime);
    }
}
