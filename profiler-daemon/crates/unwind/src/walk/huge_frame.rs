//! Notes the locals of huge frames, which the next snapshots can do without.

use profiler_common::{Skip, flag};

use super::walker::{Attempt, Cursor, Walker};
use crate::code::Code;
use crate::memory::Memory;
use crate::rule::Rule;
use crate::trace::{HUGE_FRAME, Trace};

/// So much is left at an end of the locals, where the next frame may have some words.
const MARGIN: u64 = 64;

impl<C: Code> Walker<'_, C> {
    /// The locals lie below the words that `rule` has read from `memory`, or above those.
    ///
    /// A frame of fixed size is known again by its own return address, and any other by that of the call that it made.
    pub(crate) fn note_huge_frame(&mut self, cursor: &Cursor, rule: &Rule, memory: &Memory<'_>, attempt: &Attempt) {
        let (sp, arch, sample) = (cursor.registers.sp(), self.thread.arch, self.thread.sample);
        let (start, end) = match attempt {
            _ if memory.lowest == u64::MAX || self.trial_depth != 0 => return,
            _ if memory.lowest - sp >= HUGE_FRAME => (sp + MARGIN, memory.lowest),
            Attempt::Found(caller)
                if caller.registers.sp().saturating_sub(memory.highest) >= HUGE_FRAME
                    && rule.value_of(arch.sp).is_none() =>
            {
                (memory.highest + MARGIN, caller.registers.sp() - MARGIN)
            }
            _ => return,
        };
        let first_stack = self.thread.registers.sp()..sample.head.stack_top;
        let is_one_stack = !sample.has(flag::GUESSED_TOP) && first_stack.contains(&sp) && first_stack.contains(&end);
        // What lies between two stacks is no frame's locals, and may hold a third.
        if !rule.has_fixed_size(arch.sp) && !is_one_stack {
            return;
        }
        let guard = |slot: Option<u64>| Some((slot?, sample.stack.word(slot?)?));
        let of_call = || guard(self.thread.return_slot(&cursor.registers));
        let of_own = |caller: &Cursor| {
            let slot = rule.slot_of(arch.pc).and_then(|offset| caller.registers.sp().checked_add_signed(offset));
            guard(slot.or_else(|| self.thread.return_slot(&caller.registers)))
        };
        let (guard_address, guard_value) = match attempt {
            Attempt::Found(caller) if rule.has_fixed_size(arch.sp) => of_own(caller),
            Attempt::Found(caller) => of_call().or_else(|| of_own(caller)),
            // Nothing can be read at 0, so that guard always holds. The next sample learns a better one.
            Attempt::Lacks(_) if end < sample.head.stack_top => of_call(),
            _ => return,
        }
        .unwrap_or_default();
        self.trace.skips.push(Skip { start, end, guard_address, guard_value });
    }

    /// Drops the skips that hold what the walk has needed. Those are of rules that were tried and not taken, such as
    /// that of a frame pointer which is an outer function's.
    pub(crate) fn drop_false_skips(&mut self) {
        let Trace { skips, frames, missing, .. } = &mut *self.trace;
        skips.retain(|skip| {
            !frames.iter().any(|frame| (skip.start..skip.end).contains(&frame.sp))
                && missing.is_none_or(|missing| !(skip.start - MARGIN..skip.end).contains(&missing.address))
        });
    }
}
