//! Finds the sampled thread's copy of an interpreter's thread-local variables.
//!
//! A stripped file does not say which of those is the one that a walker wants. They are few, so it tries each.

use profiler_common::interpreter::{ThreadLocals, tls_model};

use crate::arch;
use crate::kernel::field;
use crate::memory::read_user;
use crate::work::Work;

/// The most variables that are tried, in words.
const MAX_WORDS: u64 = 64;

/// The sampled thread's `pthread_self()`.
#[inline(always)]
pub fn thread_pointer(slot: u32) -> u64 {
    Work::get(slot).map_or(0, |work| field!(work.task, task_thread_pointer))
}

/// Whether `is_wanted` takes the address of one of the variables. `base` is the attachment's address.
#[inline(always)]
pub fn any(slot: u32, base: u64, locals: &ThreadLocals, is_wanted: impl Fn(u64) -> bool) -> bool {
    let thread = thread_pointer(slot);
    let linked = || read_user(slot, base.wrapping_add_signed(locals.slot.into()));
    let start = match locals.model {
        _ if thread == 0 => 0,
        tls_model::OFFSET => thread.wrapping_add(linked()).wrapping_sub(locals.addend.into()),
        model => {
            let module = if model == tls_model::EXECUTABLE { 1 } else { linked() };
            let entry = arch::dtv(slot, thread).wrapping_add(module.wrapping_mul(locals.dtv_stride.into()));
            if module == 0 { 0 } else { read_user(slot, entry) }
        }
    };
    let mut words = (0..MAX_WORDS).take_while(|&index| index < locals.words.into());
    arch::is_pointer(start) && words.any(|index| is_wanted(start + 8 * index))
}
