//! Knows the outermost frame of a fiber, above which lies memory that is not its own.
//!
//! Most fibers have a stack to themselves, with a word on top that no call has pushed. Others, such as greenlets, take
//! turns on their thread's stack, and are copied away and back. Such a fiber starts below its creator's frames, and
//! later finds another's in their place:
//!
//! ```text
//! main, run, ...      whoever ran last: sound frames or parts of them
//! ------------------  the fiber's own part ends a frame or two above its first
//! bootstrap           its first frame, which never returns
//! task, ...
//! ```

use profiler_common::flag;

use super::proof::{CHECKED_FRAMES, calls_function_of};
use super::walker::{Cursor, Pending, Walker};
use crate::code::{Breaks, Code};
use crate::instructions::{Call, Confidence};
use crate::memory::Memory;
use crate::recency::put_first;
use crate::rule::Rule;
use crate::trace::{Frame, Position};

/// A copied fiber's own part has no more frames than this above its first.
pub const OWN_CALLERS: usize = 3;

impl<C: Code> Walker<'_, C> {
    /// Whether no page of the snapshot is absent between two addresses.
    pub(crate) fn is_same_stack(&self, one: u64, other: u64) -> bool {
        self.thread.sample.stack.extent_at(one).is_some_and(|extent| extent.contains(&other))
    }

    /// Whether `sp` is on a stack that is known to be the main one or a thread's own.
    fn is_thread_stack(&self, sp: u64) -> bool {
        let (sample, head) = (self.thread.sample, &self.thread.sample.head);
        let is_first = (self.thread.registers.sp()..=head.stack_top).contains(&sp);
        is_first && !sample.has(flag::GUESSED_TOP | flag::LEARNED_TOP)
            || self.is_same_stack(sp, head.task.start_stack.wrapping_sub(1))
    }

    /// Whether a runtime has planted this frame under one of its fibers, as Erlang does `normal_exit`. An interpreter's
    /// JIT plants none, and may leave the frame pointer as the fiber began with it.
    pub(crate) fn is_generated_root(&self, frame: &Cursor) -> bool {
        frame.is_generated()
            && self.thread.sample.interpreted.report.is_none()
            && frame.position == Position::Return
            && frame.registers.get(self.thread.arch.fp) == Some(0)
            && !self.is_thread_stack(frame.registers.sp().wrapping_sub(1))
    }

    /// Whether this is what an entry point leaves that clears the link register and jumps on, as musl's does.
    pub(crate) fn is_program_start(&self, planted: &Cursor) -> bool {
        let start = (0, self.thread.sample.head.task.start_stack);
        self.thread.arch.link.is_some() && (planted.registers.pc(), planted.registers.sp()) == start
    }

    /// Ends the trace if `planted`, which stands where the return address of `frame` should, is a fiber's last word.
    ///
    /// Its maker puts 0 there, or the address of code that ends the fiber. A fiber's stack may be an array on its
    /// thread's, but there a damaged frame is as likely, so only code that never returns counts.
    pub(crate) fn end_fiber(&mut self, frame: &Cursor, planted: &Cursor) -> Result<bool, Pending> {
        let (pc, sp) = (planted.registers.pc(), planted.registers.sp());
        let is_on_thread_stack = self.is_thread_stack(sp.wrapping_sub(1));
        let is_end = match &planted.info {
            None if self.is_program_start(planted) => true,
            None => pc == 0 && sp.is_multiple_of(self.thread.arch.call_alignment) && !is_on_thread_stack,
            Some(info) => info.call == Call::None && (!is_on_thread_stack || self.never_returns(planted)?),
        };
        if is_end && planted.info.is_some() {
            self.push(planted);
        } else if is_end {
            self.trace.root_size = sp.wrapping_sub(frame.registers.sp());
        }
        Ok(is_end)
    }

    /// Whether no path leads from a frame's address to its function's end.
    fn never_returns(&mut self, frame: &Cursor) -> Result<bool, Pending> {
        let Some(info) = frame.info.as_deref().filter(|_| !frame.is_generated()) else { return Ok(false) };
        let stack = &self.thread.sample.stack;
        let cfa = |rule: &Rule| rule.apply(&frame.registers, &mut Memory::new(stack, 0)).ok().map(|it| it.sp());
        Ok(self.exits(frame, info)?.iter().all(|exit| match exit.confidence {
            Confidence::Enters | Confidence::Doubtful => true,
            // The table tells a path that has run into the next function.
            Confidence::Returns => {
                info.rule.as_deref().and_then(cfa).zip(cfa(&exit.rule)).is_some_and(|(own, its)| own != its)
            }
            _ => false,
        }))
    }

    /// Ends the trace at the first frame of a copied fiber, if it has passed one that is known.
    pub(crate) fn end_at_copied_root(&mut self) -> Result<(), Pending> {
        let Some(Breaks { copied_roots, copied_root_calls, .. }) = self.code.breaks() else { return Ok(()) };
        // After a call that never returns, the return address may be the next function's first instruction.
        let is_among = |frame: &Frame, known: &[u64]| {
            frame.position == Position::Return && frame.pc != 0 && known.contains(&frame.pc)
        };
        for index in 0..self.trace.frames.len() {
            let is_root = is_among(&self.trace.frames[index], &copied_roots)
                || self.trace.frames.get(index + 1).is_some_and(|caller| is_among(caller, &copied_root_calls)) && {
                    let frame = self.cursor_at(index)?;
                    self.never_returns(&frame)?
                };
            if is_root {
                self.forget_from(index + 1);
                (self.trace.truncation, self.trace.missing, self.trace.has_unknown_code) = (None, None, false);
                break;
            }
        }
        Ok(())
    }

    /// Whether the walk has ended at data, where a rule that can be trusted has a return address. In a crash the stack
    /// is more likely smashed than another's.
    pub(crate) fn is_broken(&self) -> bool {
        let is_data = |bad: &Cursor| bad.info.is_some() || self.is_unlike_code(bad.registers.pc());
        self.trace.truncation.is_some()
            && !self.thread.sample.is_crash()
            && self.bad_return_address.as_ref().is_some_and(is_data)
    }

    /// Whether a word that is in no known mapping is more likely data than an address in code that is not known yet.
    fn is_unlike_code(&self, word: u64) -> bool {
        let arch = self.thread.arch;
        !arch.code_addresses.contains(&word)
            || match arch.instruction_alignment {
                1 => word.is_multiple_of(8),
                alignment => !word.is_multiple_of(alignment) || self.thread.sample.stack.word(word).is_some(),
            }
    }

    /// If the walk has ended at a word that is no return address, drops the frames below that which are not the
    /// thread's. A frame that never returns, just below someone else's stack, is the first of a copied fiber.
    pub(crate) fn examine_break(&mut self) -> Result<(), Pending> {
        if self.bad_return_address.is_none() || self.trace.truncation.is_none() {
            return Ok(());
        }
        let contradiction = self.first_contradiction(self.trace.frames.len().saturating_sub(CHECKED_FRAMES))?;
        let length = contradiction.unwrap_or(self.trace.frames.len());
        self.trace.frames.truncate(length);
        if !self.is_broken() && (self.thread.sample.is_crash() || contradiction.is_none()) {
            return Ok(());
        }
        for index in (length.saturating_sub(OWN_CALLERS + 1)..length).rev() {
            let frame = self.cursor_at(index)?;
            if !self.never_returns(&frame)? {
                continue;
            }
            // The call of that frame stands for all of its addresses.
            let caller = (index + 1 < length).then(|| self.cursor_at(index + 1)).transpose()?;
            let (root, unproven) = match caller {
                Some(caller) if calls_function_of(&caller, &frame) || self.is_proven(&caller, &frame)? => {
                    (caller, None)
                }
                caller => (frame, caller.filter(|it| it.info.as_ref().is_some_and(|it| it.call == Call::Indirect))),
            };
            let root = Some(root).filter(|root| root.position == Position::Return);
            if root.is_some() || unproven.is_some() {
                let mut breaks = self.code.breaks().unwrap_or_default();
                for (known, frame) in [(&mut breaks.copied_roots, root), (&mut breaks.copied_root_calls, unproven)] {
                    frame.into_iter().for_each(|frame| put_first(known, frame.registers.pc(), |_| false));
                }
                self.code.set_breaks(breaks);
                return self.end_at_copied_root();
            }
        }
        Ok(())
    }
}
