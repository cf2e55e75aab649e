//! Tells how much of a compiled frame is there.
//!
//! ```text
//!   small frame                                 large frame, native wrapper
//!   sub sp, sp, #size                           stp x29, x30, [sp, #-16]!
//!   stp x29, x30, [sp, #size - 16]              sub sp, sp, #size - 16
//!   ...                                         ...
//!   ldp x29, x30, [sp, #size - 16]              add sp, sp, #size - 16
//!   add sp, sp, #size                           ldp x29, x30, [sp], #16
//! ```
//!
//! A poll follows either, and then the return.

use std::ops::Range;

use profiler_model::Snapshot;
use profiler_unwind::{Registers, Text, Thread};

use super::super::blob::{Blob, Content};
use super::super::link::{LINKAGE, Link};
use crate::jit::a64::{self, Access, FP, Instruction, LENGTH, LR};
use crate::jit::memory::Memory;

/// The instructions that are looked through: of a prologue, after an address, and since an epilogue's `ldp`.
const MAX_PROLOGUE: u64 = 128;
const MAX_AHEAD: u64 = 128;
const MAX_SINCE_EPILOGUE: u64 = 8;

/// Each size reaches from the stack pointer to the caller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Steps {
    /// The link register and the frame pointer are the caller's.
    Unsaved(u64),
    Saved(u64),
    /// The code computes the stack pointer.
    Unknown,
}

/// Where an instruction moves the frame pointer and the link register, as a pair.
fn record(instruction: &Instruction) -> Option<Access> {
    a64::access(instruction, LR).and(a64::access(instruction, FP))
}

impl Steps {
    pub fn read(thread: &Thread<'_>, memory: Memory<'_>, blob: &Blob, pc: u64, has_called: bool) -> Self {
        // A stub after the body passes on a call that the frame has made.
        if !has_called && matches!(&blob.content, Content::Compiled(nmethod) if pc >= nmethod.call_stubs) {
            return Self::Unsaved(0);
        }
        let sampled = if memory.is_gone() { thread.sample.code() } else { &[] };
        let text = memory.with_sampled(thread.registers.pc(), sampled);
        Self::at(&text, pc, &blob.prologue, blob.frame_size).unwrap_or(Self::Unknown)
    }

    fn at(text: &dyn Text, pc: u64, prologue: &Range<u64>, size: u64) -> Option<Self> {
        if prologue.contains(&pc) {
            let count = Some((pc - prologue.start) / LENGTH).filter(|&count| count <= MAX_PROLOGUE)?;
            let done = Some(a64::from(text, prologue.start, count)).filter(|done| done.len() as u64 == count)?;
            let pushed = done.iter().map(a64::popped).sum::<Option<i64>>().map_or(size, i64::unsigned_abs).min(size);
            return Some(if done.iter().any(|it| record(it).is_some()) {
                Self::Saved(pushed)
            } else {
                Self::Unsaved(pushed)
            });
        }
        let mut since_call = a64::before(text, pc, MAX_SINCE_EPILOGUE).take_while(|it| !a64::is_call(it));
        let is_popped = matches!(since_call.find_map(|it| record(&it)), Some(Access::Load(_)));
        let (mut popped, mut most, mut has_called) = (0, 0, false);
        for instruction in a64::from(text, pc, MAX_AHEAD).iter().take_while(|it| a64::goes_on(it)) {
            let top = |offset: i64| (popped + offset + LINKAGE.cast_signed()).try_into().ok();
            match record(instruction) {
                Some(Access::Load(offset)) => return top(offset).map(Self::Saved),
                // The entry for on-stack replacement has a prologue of its own.
                Some(Access::Store(offset)) if !has_called && offset > 0 => return top(offset).map(Self::Unsaved),
                Some(Access::Store(_)) => break,
                None => popped += a64::popped(instruction)?,
            }
            (most, has_called) = (most.max(popped), has_called || a64::is_call(instruction));
        }
        // A stub's own frame may be popped within a whole one, but then a call or more code follows.
        let most = most.cast_unsigned();
        Some(if is_popped && !has_called { Self::Unsaved(most) } else { Self::Saved(size.checked_add(most)?) })
    }

    pub fn caller(&self, link: Link, registers: &Registers, stack: &Snapshot, _: &Blob) -> Option<Link> {
        match *self {
            Self::Unsaved(size) => Some(link.returning_to(registers.link()?, link.sp.checked_add(size)?)),
            Self::Saved(size) => link.by_size(stack, size).ok(),
            Self::Unknown => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Steps::{Saved, Unsaved};
    use super::*;
    use crate::jit::a64::Code;

    const NOP: u32 = 0xd503_201f;
    const CALL: u32 = 0x9400_0100;
    const RET: u32 = 0xd65f_03c0;

    /// The first three instructions are the prologue.
    fn steps(code: &[u32], size: u64) -> Vec<Steps> {
        (0..code.len() as u64).filter_map(|index| Steps::at(&Code(code), LENGTH * index, &(0..12), size)).collect()
    }

    #[test]
    fn a_small_frame_is_found_at_each_instruction() {
        // sub sp, sp, #48; stp x29, x30, [sp, #32]; and stp xzr, x9, [sp, #-16]!; add sp, sp, #16 around the call;
        // ldp x29, x30, [sp, #32]; add sp, sp, #48
        let code = [0xd100_c3ff, 0xa902_7bfd, NOP, 0xa9bf_27ff, CALL, 0x9100_43ff, 0xa942_7bfd, 0x9100_c3ff, NOP, RET];
        let (entry, exit) = ([Unsaved(0), Unsaved(48), Saved(48)], [Saved(48), Unsaved(48), Unsaved(0), Unsaved(0)]);
        assert_eq!(steps(&code, 48), [&entry[..], &[Saved(48), Saved(64), Saved(64)], &exit].concat());
    }

    #[test]
    fn a_large_frame_is_found_at_each_instruction() {
        // stp x29, x30, [sp, #-16]!; sub sp, sp, #1024; add sp, sp, #1024; ldp x29, x30, [sp], #16
        let code = [NOP, 0xa9bf_7bfd, 0xd110_03ff, CALL, 0x9110_03ff, 0xa8c1_7bfd, RET];
        let expected = [Unsaved(0), Unsaved(0), Saved(16), Saved(1040), Saved(1040), Saved(16), Unsaved(0)];
        assert_eq!(steps(&code, 1040), expected);
    }
}
