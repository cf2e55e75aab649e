//! Tells the daemon what another tool's uprobes have changed in the sampled thread, so that it can undo that.

use profiler_common::part;
use profiler_common::uprobes::{Head, MAX_RETURNS, Return};

use crate::arch::follows_breakpoint;
use crate::kernel::{field, read};
use crate::maps::setting;
use crate::work::Work;

/// Like [`field!`], for [`profiler_common::UprobeOffsets`].
macro_rules! uprobe_field {
    ($base:expr, $name:ident) => {
        read::<u64>($base + u64::from(setting!(uprobes.$name)))
    };
}

#[repr(C)]
struct Payload {
    head: Head,
    returns: [Return; MAX_RETURNS],
}

/// A thread's `uprobe_task`, or 0 if it has never hit a uprobe.
#[inline(always)]
pub fn utask(task: u64) -> u64 {
    let offset = setting!(task_utask);
    if offset == 0 { 0 } else { read(task + u64::from(offset)) }
}

/// Sends the part. Whatever `utask` leads to may have been freed a moment ago, so the daemon checks it against the stack.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn send_uprobes(slot: u32, utask: u64) -> u32 {
    let Some(work) = Work::get(slot).filter(|_| utask != 0 && setting!(uprobes.return_next) != 0) else { return 0 };
    // SAFETY: the payload is longer than this, and follows words, so it is aligned.
    let Payload { head, returns } = unsafe { &mut *work.payload.as_mut_ptr().cast::<Payload>() };
    let mm: u64 = field!(work.task, task_mm);
    head.trampoline = uprobe_field!(uprobe_field!(mm, mm_xol_area), xol_area_address);
    head.slot = if uprobe_field!(utask, utask_active) == 0 { 0 } else { uprobe_field!(utask, utask_slot) };
    head.probed = uprobe_field!(utask, utask_probed);
    head.follows_breakpoint = follows_breakpoint(slot, &work.sample.registers).into();

    let (mut instance, mut length) = (uprobe_field!(utask, utask_returns), size_of::<Head>());
    for entry in returns {
        if instance == 0 {
            break;
        }
        entry.stack = uprobe_field!(instance, return_stack);
        entry.address = uprobe_field!(instance, return_address);
        instance = uprobe_field!(instance, return_next);
        length += size_of::<Return>();
    }
    work.send(part::UPROBES, 0, length).into()
}
