//! What is particular to a language's runtime. This file has a walker send the frames of the interpreter that the sampled
//! process runs, if the daemon has found one.

mod definition;
mod digest;
pub mod go;
mod object;
mod perl;
mod php;
mod python;
mod ruby;
mod thread_local;
mod walk;
mod walkers;
mod window;

use core::ffi::c_void;

use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use profiler_common::flag;
use profiler_common::interpreter::{Attachment, Library, Scope};

use self::walk::AnyWalk;
use crate::arch::is_pointer;
use crate::kernel::{copy, field};
use crate::memory::read_user;
use crate::work::Work;

/// The index of no walker.
const NONE: u32 = u32::MAX;
/// `r_debug.r_map`: the dynamic linker's list, in which an executable's own libraries come first.
const DEBUG_MAP: u64 = 8;
const MAX_LIBRARIES: u32 = 32;

#[map]
static INTERPRETERS: LruHashMap<Scope, Attachment> = LruHashMap::with_max_entries(4096, 0);

/// Copies the sampled process's attachment into the walk, and returns its runtime or [`NONE`].
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn attach(slot: u32) -> u32 {
    let (Some(walk), Some(work)) = (AnyWalk::get(slot), Work::get(slot)) else { return NONE };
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
    let Library { debug_entry, dynamic } = walk.attachment.library;
    let base = if dynamic == 0 { start } else { load_bias(slot, start.wrapping_add(debug_entry), dynamic) };
    walk.attachment.address = walk.attachment.address.wrapping_add(base);
    if base == 0 { NONE } else { walk.attachment.runtime }
}

/// The load bias of a [`Library`], or 0 if the process does not have it.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn load_bias(slot: u32, debug_entry: u64, dynamic: u64) -> u64 {
    let debug = read_user(slot, debug_entry);
    let mut link = if is_pointer(debug) { read_user(slot, debug + DEBUG_MAP) } else { 0 };
    for _ in 0..MAX_LIBRARIES {
        let mut fields = [0; 4];
        if !is_pointer(link) || !object::read_words(slot, &mut fields, link) {
            break;
        }
        let [bias, _name, its_dynamic, next] = fields;
        if its_dynamic.wrapping_sub(bias) == dynamic {
            return bias;
        }
        link = next;
    }
    0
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
