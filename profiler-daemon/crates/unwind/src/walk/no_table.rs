//! Finds a frame's caller where no table does: by its instructions, or by its frame pointer.
//!
//! Stacks are full of dead return addresses, so a word that follows a call proves little. Only a path to a `ret` is
//! trusted as a table is. Any other rule needs the caller's call to prove it, or is a guess that the rest of the walk
//! must [confirm](Walker::drop_unconfirmed_guesses).

use profiler_model::Truncation;

use super::fiber::OWN_CALLERS;
use super::walker::{Attempt, Cursor, Next, Pending, Shortfall, Walker};
use crate::code::Code;
use crate::instructions::{Confidence, Role};
use crate::pc_info::{Exit, Origin, PcInfo};
use crate::recency::put_first;
use crate::target::Obstacle;
use crate::trace::{HUGE_FRAME, Missing, Position};

/// A thread's first frame lies this near its stack's end, with the thread's own variables between them.
const FIRST_FRAME_REACH: u64 = 64 * 1024;
/// No frame of generated code is taken to be larger.
const LARGEST_GENERATED_FRAME: u64 = 16 * HUGE_FRAME;

impl<C: Code> Walker<'_, C> {
    /// The ways out of a frame's function, the surest first.
    pub(crate) fn exits<'s>(&mut self, cursor: &Cursor, info: &'s PcInfo) -> Result<&'s [Exit], Pending> {
        match self.code.exits(cursor.registers.pc(), cursor.position, info) {
            Err(Obstacle::Pending) => Err(Pending),
            exits => Ok(exits.unwrap_or_default()),
        }
    }

    pub(crate) fn step_without_table(
        &mut self,
        cursor: &Cursor,
        info: &PcInfo,
        shortfall: &mut Shortfall,
    ) -> Result<Option<Next>, Pending> {
        let (head, sp) = (&self.thread.sample.head, cursor.registers.sp());
        let is_first_frame = info.role == Role::ClearsFramePointer
            && cursor.registers.get(self.thread.arch.fp).is_none_or(|fp| fp == 0)
            && head.stack_top.wrapping_sub(sp) < FIRST_FRAME_REACH
            && head.stack_top != head.task.start_stack;
        let (exits, is_generated) = (self.exits(cursor, info)?, info.origin == Origin::Generated);
        if let Some(Exit { confidence: Confidence::Returns, rule }) = exits.first() {
            match self.attempt(cursor, rule, Position::Return)? {
                // The stack above is another's, as it is above a fiber that is copied away and back.
                Attempt::Found(caller)
                    if cursor.position == Position::Return && self.calls_elsewhere(&caller, cursor)? =>
                {
                    return Ok(Some(Next::Stuck(Truncation::NoUnwindInfo)));
                }
                Attempt::Found(caller) => return Ok(Some(Next::Caller(caller))),
                Attempt::NotAfterCall(caller) if caller.is_generated() && is_generated => {
                    return Ok(Some(Next::Caller(caller)));
                }
                Attempt::NotAfterCall(caller) if !is_generated => _ = shortfall.odd.get_or_insert(caller),
                Attempt::Lacks(address) if !is_first_frame => {
                    shortfall.missing.get_or_insert(self.missing(rule, cursor, address));
                }
                _ => {}
            }
        }
        if is_first_frame || info.rule.is_none() && sp == head.task.start_stack {
            return Ok(Some(Next::Root));
        }
        let mut unsure = exits.iter().filter(|exit| exit.confidence != Confidence::Returns);
        let caller = if is_generated {
            self.step_in_generated_code(cursor, &mut unsure, &mut shortfall.missing)?
        } else {
            self.step_in_file(cursor, &mut unsure, shortfall.missing.is_none() && shortfall.odd.is_none())?
        };
        for exit in exits.iter().filter(|_| caller.is_none() && self.thread.arch.link.is_some()) {
            if let Attempt::NotAfterCall(planted) = self.attempt(cursor, &exit.rule, Position::Return)?
                && self.is_program_start(&planted)
            {
                return Ok(Some(Next::Root));
            }
        }
        Ok(caller.map(Next::Caller))
    }

    /// The caller, if its call proves it. The proof knows better where the frame ends.
    fn if_proven(&mut self, caller: &Cursor, callee: &Cursor) -> Result<Option<Cursor>, Pending> {
        let proven = self.prove(caller, callee)?;
        Ok(proven.map(|proven| if proven.registers.sp() == caller.registers.sp() { caller.clone() } else { proven }))
    }

    /// In a file, the frame pointer may well be an outer function's, or scratch. So it comes last, and must pass
    /// over no return address. But a path that loads the frame pointer through itself and then jumps away shows that the
    /// frame is the function's own.
    /// That holds even where callees pop their arguments, as V8's do, and the stack pointer is lost.
    fn step_in_file(
        &mut self,
        cursor: &Cursor,
        exits: &mut dyn Iterator<Item = &Exit>,
        may_guess: bool,
    ) -> Result<Option<Cursor>, Pending> {
        if let Some(pc) = cursor.registers.link() {
            let in_link = self.cursor(cursor.registers.only(pc, cursor.registers.sp()), Position::Return)?;
            if let Some(caller) = self.prove(&in_link, cursor)? {
                return Ok(Some(caller));
            }
        }
        let (mut guess, mut is_best_odd, mut owns_frame) = (None, None, false);
        let arch = self.thread.arch;
        let fp_of = |frame: &Cursor| frame.registers.get(arch.fp);
        let saved_fp = fp_of(cursor).and_then(|fp| self.thread.sample.stack.word(fp));
        for exit in exits {
            let attempt = self.attempt(cursor, &exit.rule, Position::Return)?;
            is_best_odd
                .get_or_insert(matches!(attempt, Attempt::NotAfterCall(_)) && exit.confidence <= Confidence::Enters);
            if let Attempt::Found(caller) | Attempt::NotAfterCall(caller) = &attempt {
                owns_frame |=
                    exit.confidence == Confidence::BareJump && saved_fp.is_some() && fp_of(caller) == saved_fp;
            }
            let Attempt::Found(caller) = attempt else { continue };
            if let Some(caller) = self.if_proven(&caller, cursor)? {
                return Ok(Some(caller));
            }
            // A jump that stays in its function leaves the stack half a step off the alignment at its entry.
            if guess.is_none()
                && exit.confidence <= Confidence::Enters
                && caller.registers.sp().is_multiple_of(self.thread.arch.call_alignment)
                && self.may_have_called(&caller, cursor)?
                && !self.has_returned_to(&caller, cursor)?
                && !arch.may_change_fiber(&exit.rule)
            {
                guess = Some(caller);
            }
        }
        let sp = cursor.registers.sp();
        if let Some(fp) = cursor.registers.get(self.thread.arch.fp).filter(|&fp| fp >= sp && fp.is_multiple_of(8))
            && let Attempt::Found(caller) = self.attempt_frame_pointer(cursor)?
        {
            if let Some(caller) = self.if_proven(&caller, cursor)? {
                return Ok(Some(caller));
            }
            if owns_frame && self.may_have_called(&caller, cursor)? {
                return Ok(Some(caller));
            }
            if guess.is_none()
                && self.may_have_called(&caller, cursor)?
                && !self.has_return_address(sp..fp)?
                && !self.may_return_by_link(cursor, &caller)?
            {
                guess = Some(caller);
            }
        }
        let (mut breaks, pc) = (self.code.breaks().unwrap_or_default(), cursor.registers.pc());
        if guess.is_none() && is_best_odd == Some(true) && cursor.position == Position::Return && self.trial_depth == 0
        {
            put_first(&mut breaks.bad_guesses, pc, |_| false);
            self.code.set_breaks(breaks);
        }
        Ok(guess
            .filter(|_| may_guess && !breaks.bad_guesses.contains(&pc))
            .filter(|caller| !breaks.misleading.contains(&caller.registers.pc()))
            .inspect(|_| self.guesses.push(self.trace.frames.len())))
    }

    /// Runtimes keep a frame pointer in all their code, and their stubs leave by jumps.
    fn step_in_generated_code(
        &mut self,
        cursor: &Cursor,
        exits: &mut dyn Iterator<Item = &Exit>,
        missing: &mut Option<Missing>,
    ) -> Result<Option<Cursor>, Pending> {
        let mut last_resort = None;
        for exit in exits {
            let Attempt::Found(caller) = self.attempt(cursor, &exit.rule, Position::Return)? else { continue };
            if matches!(exit.confidence, Confidence::Jumps | Confidence::BareJump) {
                return Ok(Some(caller));
            }
            if cursor.position == Position::Interrupted && caller.is_generated() {
                last_resort.get_or_insert(caller);
            }
        }
        let (sp, rule) = (cursor.registers.sp(), &*self.thread.arch.frame_pointer_rule);
        let Some(fp) = cursor.registers.get(self.thread.arch.fp).filter(|&fp| fp != 0 && fp.is_multiple_of(8)) else {
            return Ok(last_resort);
        };
        let is_near = fp.wrapping_sub(sp) < LARGEST_GENERATED_FRAME;
        // Below the stack pointer lie only dead frames, unless that is another stack.
        if sp.wrapping_sub(fp).wrapping_sub(1) < LARGEST_GENERATED_FRAME && self.is_same_stack(sp, fp) {
            return Ok(last_resort);
        }
        Ok(match self.attempt_frame_pointer(cursor)? {
            Attempt::Found(caller) => Some(caller),
            Attempt::NotAfterCall(caller) if caller.is_generated() => Some(caller),
            Attempt::Lacks(address) if last_resort.is_none() => {
                missing.get_or_insert(Missing { same_stack: is_near, ..self.missing(rule, cursor, address) });
                None
            }
            _ => last_resort,
        })
    }

    /// Truncates the trace at the first guess that the calls above it contradict, or that leads nowhere.
    pub(crate) fn drop_unconfirmed_guesses(&mut self) -> Result<(), Pending> {
        let leads_nowhere = self.trace.truncation.is_some() && self.trace.missing.is_none();
        let length = self.trace.frames.len();
        let near_break = self.guesses.last().filter(|&&index| index + OWN_CALLERS >= length);
        if let Some(frame) = near_break.and_then(|&index| self.trace.frames.get(index)).filter(|_| self.is_broken()) {
            let (pc, mut breaks) = (frame.pc, self.code.breaks().unwrap_or_default());
            put_first(&mut breaks.misleading, pc, |_| false);
            self.code.set_breaks(breaks);
        }
        for index in std::mem::take(&mut self.guesses) {
            if leads_nowhere || self.first_contradiction(index)?.is_some() {
                self.trace.frames.truncate(index);
                self.trace.truncation.get_or_insert(Truncation::NoUnwindInfo);
                (self.trace.missing, self.bad_return_address) = (None, None);
                break;
            }
        }
        Ok(())
    }
}
