//! Finds the sampled thread's copy of an interpreter's thread-local variables.
//!
//! A stripped file does not say which of those is the one that a walker wants. They are few, so it tries each.

use profiler_common::interpreter::{GLIBC_DTV_STRIDE, ThreadLocals, tls_model};

use crate::arch;
use crate::memory::read_user;
use crate::work::Work;

/// The most variables that are tried, in words.
const MAX_WORDS: u64 = 64;

/// The sampled thread's `pthread_self()`.
#[inline(always)]
pub fn pthread_self(slot: u32) -> u64 {
    Work::get(slot).map_or(0, |work| arch::pthread_self(slot, work.task))
}

/// What glibc's `pthread_getspecific` would return. `pthread.specific` points at blocks of 32 sequence numbers and values.
#[inline(always)]
pub fn glibc_specific(slot: u32, key: u32) -> u64 {
    let block = read_user(slot, pthread_self(slot).wrapping_add(arch::GLIBC_SPECIFIC + 8 * u64::from(key / 32)));
    if arch::is_pointer(block) { read_user(slot, block + 16 * u64::from(key % 32) + 8) } else { 0 }
}

/// What musl's would. `pthread.tsd` points at the values.
#[inline(always)]
pub fn musl_specific(slot: u32, key: u32) -> u64 {
    let values = read_user(slot, pthread_self(slot).wrapping_add(arch::MUSL_TSD));
    if arch::is_pointer(values) { read_user(slot, values + 8 * u64::from(key)) } else { 0 }
}

/// Whether `is_wanted` takes the address of one of the variables. `base` is the attachment's address.
#[inline(always)]
pub fn any(slot: u32, base: u64, locals: &ThreadLocals, is_wanted: impl Fn(u64) -> bool) -> bool {
    let thread = Work::get(slot).map_or(0, |work| arch::thread_pointer(slot, work.task));
    let linked = || read_user(slot, base.wrapping_add_signed(locals.slot.into()));
    let start = match locals.model {
        _ if thread == 0 => 0,
        tls_model::OFFSET => thread.wrapping_add(linked()).wrapping_sub(locals.addend.into()),
        model => {
            let module = if model == tls_model::EXECUTABLE { 1 } else { linked() };
            let dtv = arch::dtv(slot, thread, locals.dtv_stride == GLIBC_DTV_STRIDE);
            let entry = dtv.wrapping_add(module.wrapping_mul(locals.dtv_stride.into()));
            if module == 0 { 0 } else { read_user(slot, entry) }
        }
    };
    let mut words = (0..MAX_WORDS).take_while(|&index| index < locals.words.into());
    arch::is_pointer(start) && words.any(|index| is_wanted(start + 8 * index))
}
