//! Undoes in a sample what another tool's uprobes have done to the thread, so that it unwinds as if there were none.
//!
//! A uprobe is a breakpoint. The kernel then has the thread execute the displaced instruction in a slot of the `[uprobes]`
//! mapping. A uretprobe also replaces the function's return address with that of a trampoline in the same mapping.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
use aarch64 as arch;
use bytemuck::try_pod_read_unaligned as read;
use profiler_common::uprobes::{Head, Return};
use profiler_model::Sample;
#[cfg(target_arch = "x86_64")]
use x86_64 as arch;

/// One sample's [`part::UPROBES`](profiler_common::part::UPROBES).
pub struct Uprobes {
    head: Head,
    returns: Vec<Return>,
}

impl Uprobes {
    pub fn parse(payload: &[u8]) -> Option<Self> {
        let (head, returns) = payload.split_at_checked(size_of::<Head>())?;
        let returns = returns.chunks_exact(size_of::<Return>()).filter_map(|entry| read(entry).ok()).collect();
        Some(Self { head: read(head).ok()?, returns })
    }

    pub fn undo(&self, sample: &mut Sample) {
        if let Some(place) = arch::true_place(self.head, &self.returns, sample) {
            (sample.head.registers.pc, sample.head.registers.sp) = place;
            sample.head.code_length = 0;
        }
        arch::restore_returns(self.head.trampoline, &self.returns, sample);
    }
}
