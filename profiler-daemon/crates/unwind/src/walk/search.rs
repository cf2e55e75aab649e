//! The last resort: looks through the snapshot for a return address.
//!
//! Frames that have returned leave their return addresses behind, and a chain of those unwinds as well as a live one.
//! So a find counts only if its call provably leads to the frame below, with the stack pointer just so.

use std::ops::Range;

use super::proof::calls_function_of;
use super::walker::{Cursor, Pending, Walker};
use crate::code::Code;
use crate::instructions::{Call, Role};
use crate::trace::{Frame, Position};

/// Return addresses that one search tries.
const MAX_CANDIDATES: usize = 48;
/// Words that it looks at: a frame of 512 KiB.
const MAX_WORDS: usize = 64 * 1024;

impl<C: Code> Walker<'_, C> {
    /// Finds the caller of `cursor`, if a call proves it.
    pub fn search(&mut self, cursor: &Cursor) -> Result<Option<Cursor>, Pending> {
        let (sp, top) = (cursor.registers.sp(), self.thread.sample.head.stack_top);
        let is_first_stack = (self.thread.registers.sp()..=top).contains(&sp);
        for candidate in self.return_addresses(sp..if is_first_stack { top } else { u64::MAX }, MAX_CANDIDATES)? {
            if let Some(caller) = self.prove(&candidate, cursor)? {
                self.trace.searched = true;
                return Ok(Some(caller));
            }
        }
        Ok(None)
    }

    /// Adds a gap and the outermost frames of a stack whose middle was not copied, as when a recursion has overflowed it.
    ///
    /// No call can prove a frame across the gap. The first must be one of that recursion, or its caller's direct callee.
    pub fn search_beyond_cut(&mut self, cursor: &Cursor) -> Result<bool, Pending> {
        let (sample, length) = (self.thread.sample, self.trace.frames.len());
        let outer_part = sample.stack.segments().map(|(start, _)| start).filter(|start| *start > cursor.registers.sp());
        let Some(start) = outer_part.min().filter(|_| self.trial_depth == 0) else { return Ok(false) };
        for candidate in self.return_addresses(start..sample.head.stack_top, MAX_CANDIDATES)? {
            let recurs = self.trace.frames.iter().any(|frame| frame.pc == candidate.registers.pc());
            let sp = candidate.registers.sp() + self.saved_above_return(candidate.registers.pc()).unwrap_or(0);
            for frame_pointer in self.frame_pointers(candidate.registers.sp()) {
                let mut candidate = candidate.clone();
                candidate.registers.set_sp(sp);
                candidate.registers.set(self.thread.arch.fp, frame_pointer);
                self.place_by_own_record(&mut candidate)?;
                if !self.try_out(candidate.clone())? {
                    continue;
                }
                let has_caller = self.trace.frames.len() > length + 2;
                let is_called = has_caller && calls_function_of(&self.cursor_at(length + 2)?, &candidate);
                if (recurs || is_called) && self.first_contradiction(length + 1)?.is_none() {
                    return Ok(true);
                }
                self.forget_from(length);
            }
        }
        Ok(false)
    }

    /// How much of its callee's frame lay above the return address `pc`, where the walk has met that. On x86-64 none does.
    fn saved_above_return(&self, pc: u64) -> Option<u64> {
        let frame = self.trace.frames.iter().find(|frame| frame.pc == pc && frame.position == Position::Return)?;
        let slot = self.thread.return_slot(&self.thread.registers.only(pc, frame.sp))?;
        frame.sp.checked_sub(slot)?.checked_sub(8)
    }

    /// Frames for the lowest return addresses in a part of the snapshot.
    pub(crate) fn return_addresses(&mut self, range: Range<u64>, most: usize) -> Result<Vec<Cursor>, Pending> {
        let stack = &self.thread.sample.stack;
        let slots = stack.segments().flat_map(|(start, bytes)| {
            let first = start.max(range.start).checked_next_multiple_of(8).unwrap_or(u64::MAX);
            (first..start.saturating_add(bytes.len() as u64).min(range.end)).step_by(8)
        });
        let mut found = Vec::new();
        for slot in slots.take(MAX_WORDS) {
            // Most words on a stack are small numbers.
            let word = stack.word(slot).map(|word| self.thread.registers.address(word));
            let Some(pc) = word.filter(|&pc| pc >= self.thread.arch.code_addresses.start) else { continue };
            let cursor = self.cursor(self.thread.registers.only(pc, slot.wrapping_add(8)), Position::Return)?;
            if cursor.info.as_ref().is_some_and(|info| {
                matches!(info.call, Call::Direct(_) | Call::Indirect) || info.role == Role::SignalReturn
            }) {
                found.push(cursor);
                if found.len() == most {
                    break;
                }
            }
        }
        Ok(found)
    }

    /// Whether a word in this part of the stack looks like a return address.
    pub fn has_return_address(&mut self, range: Range<u64>) -> Result<bool, Pending> {
        Ok(!self.return_addresses(range, 1)?.is_empty())
    }

    /// What a frame's frame pointer may be: one of the words that its callee pushed first.
    fn frame_pointers(&self, sp: u64) -> Vec<Option<u64>> {
        let stack = &self.thread.sample.stack;
        let pushed =
            (2..2 + self.thread.arch.callee_saved.len() as u64).map(|index| stack.word(sp.wrapping_sub(8 * index)));
        let mut found: Vec<_> = pushed.filter(|fp| fp.is_some_and(|fp| fp >= sp && stack.word(fp).is_some())).collect();
        // The nearest frame is tried first, since a further one would pass over frames unseen.
        found.sort_unstable();
        found.dedup();
        if found.is_empty() { vec![None] } else { found }
    }

    /// Adds a gap, walks on from a find, and keeps the frames if they reach the root.
    fn try_out(&mut self, caller: Cursor) -> Result<bool, Pending> {
        let (length, had_generated_code) = (self.trace.frames.len(), self.trace.has_generated_code);
        self.trace.frames.push(Frame::GAP);
        self.trial_depth += 1;
        let truncation = self.run(caller);
        self.trial_depth -= 1;
        let holds = truncation?.is_none();
        if !holds {
            self.forget_from(length);
            self.trace.has_generated_code = had_generated_code;
        }
        self.trace.searched |= holds;
        Ok(holds)
    }
}
