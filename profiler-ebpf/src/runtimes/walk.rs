//! The memory in which an interpreter's frames are collected.

use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use profiler_common::interpreter::{Attachment, InterpreterFrame, MAX_STEPS, kind};
use profiler_common::{part, slot};

use crate::maps::{entry, load};
use crate::work::Work;

/// Space for the largest state of any runtime's walker.
pub type AnyState = [u64; 256];

#[map]
static WALKS: PerCpuArray<Walk<AnyState>> = PerCpuArray::with_max_entries(slot::COUNT, 0);

/// What the steps of one walk share.
#[repr(C)]
pub struct Walk<State> {
    pub attachment: Attachment,
    /// One of [`verdict`].
    pub verdict: u32,
    /// How many of `steps` are in use.
    pub count: u32,
    /// Bytes of definitions that may still be sent.
    pub allowance: u64,
    pub steps: [InterpreterFrame; MAX_STEPS],
    /// The walker's own. It must be plain integers, since it starts as whatever the last walker left.
    pub state: State,
}

impl<State> Walk<State> {
    /// The walk that goes with [`Work::get`].
    #[inline(always)]
    pub fn get(slot: u32) -> Option<&'static mut Self> {
        const { assert!(size_of::<State>() <= size_of::<AnyState>()) };
        entry(WALKS.get_ptr_mut(slot).map(<*mut _>::cast))
    }

    /// Whether there is room for a call and its entry.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.count as usize + 2 <= MAX_STEPS
    }

    /// Adds a step, if there is room.
    #[inline(always)]
    pub fn push(&mut self, step: InterpreterFrame) {
        if let Some(free) = self.steps.get_mut(load(&self.count) as usize) {
            (*free, self.count) = (step, self.count + 1);
        }
    }

    /// Says that the native frame which holds `address` runs the calls since the last entry.
    #[inline(always)]
    pub fn push_entry(&mut self, address: u64) {
        self.push(InterpreterFrame { subject: address, position: 0, kind: kind::ENTRY });
    }

    /// Sends the first `length` bytes of the payload, which say what some code is called, if the allowance covers them.
    #[inline(always)]
    pub fn define(&mut self, work: &mut Work, length: usize) -> bool {
        let is_allowed = length as u64 <= self.allowance;
        self.allowance = self.allowance.saturating_sub(length as u64);
        is_allowed && work.send(part::DEFINITION, self.attachment.runtime.into(), length)
    }
}
