//! Checks a frame against the call that its caller is in. Only a direct call says where it went.

use super::walker::{Attempt, Cursor, Pending, Walker};
use crate::code::Code;
use crate::instructions::{Call, Reach};
use crate::memory::Memory;
use crate::target::Obstacle;
use crate::trace::Position;

/// The frames whose calls are checked at one go. A dead chain of calls is seldom longer.
pub const CHECKED_FRAMES: usize = 8;

impl<C: Code> Walker<'_, C> {
    /// Whether the call that a frame is in leads to `pc`.
    fn reach(&mut self, caller: &Cursor, pc: u64) -> Result<Reach, Pending> {
        call_target(caller).map_or(Ok(Reach::Unknown), |target| self.reach_from(target, pc))
    }

    /// Whether a call to `function` leads to `pc`.
    pub(crate) fn reach_from(&mut self, function: u64, pc: u64) -> Result<Reach, Pending> {
        match self.code.reach(function, pc) {
            Err(Obstacle::Pending) => Err(Pending),
            reach => Ok(reach.unwrap_or(Reach::Never)),
        }
    }

    /// The caller with its saved registers, if its call leads to the callee with the stack just so.
    pub(crate) fn prove(&mut self, caller: &Cursor, callee: &Cursor) -> Result<Option<Cursor>, Pending> {
        let Reach::Proven { rule, .. } = self.reach(caller, callee.registers.pc())? else { return Ok(None) };
        Ok(match self.attempt(callee, &rule, Position::Return)? {
            Attempt::Found(found) if self.is_frame_of(&found, caller) => Some(found),
            _ => None,
        })
    }

    /// Whether a rule has found the frame of a candidate, which may be known only by the word that holds its address.
    /// That gives its stack pointer only where calls push that word.
    pub(crate) fn is_frame_of(&self, found: &Cursor, candidate: &Cursor) -> bool {
        let [found, candidate] = [found, candidate].map(|frame| &frame.registers);
        match self.thread.arch.link {
            None => found.sp() == candidate.sp(),
            Some(_) => found.pc() == candidate.pc() && found.sp() >= candidate.sp(),
        }
    }

    /// Whether the caller's call leads to the callee with the stack just so.
    pub(crate) fn is_proven(&mut self, caller: &Cursor, callee: &Cursor) -> Result<bool, Pending> {
        Ok(self.prove(caller, callee)?.is_some())
    }

    /// Whether `caller` is only what the frame's own last call has left in the link register: a path leads from there to
    /// the frame's address, and leaves that register alone.
    pub(crate) fn has_returned_to(&mut self, caller: &Cursor, frame: &Cursor) -> Result<bool, Pending> {
        let (arch, pc) = (self.thread.arch, caller.registers.pc());
        if frame.registers.link() != Some(pc) {
            return Ok(false);
        }
        let reach = self.reach_from(pc, frame.registers.pc())?;
        Ok(matches!(reach, Reach::Proven { rule, .. } if arch.returns_by_link(&rule)))
    }

    /// Whether the link register may have the frame's return address, and that is not the one of `caller`. The frame
    /// pointer is then still the true caller's.
    pub(crate) fn may_return_by_link(&mut self, frame: &Cursor, caller: &Cursor) -> Result<bool, Pending> {
        let Some(link) = frame.registers.link().filter(|&link| link != caller.registers.pc()) else { return Ok(false) };
        let in_link = self.cursor(frame.registers.only(link, frame.registers.sp()), Position::Return)?;
        Ok(in_link.info.as_ref().is_some_and(|info| info.may_be_returned_to())
            && !self.has_returned_to(&in_link, frame)?)
    }

    /// Whether no path leads from the caller's call to the callee.
    pub(crate) fn calls_elsewhere(&mut self, caller: &Cursor, callee: &Cursor) -> Result<bool, Pending> {
        Ok(!calls_function_of(caller, callee) && self.reach(caller, callee.registers.pc())? == Reach::Never)
    }

    /// Whether nothing shows that the caller's call led elsewhere, or here with another stack pointer.
    pub(crate) fn may_have_called(&mut self, caller: &Cursor, callee: &Cursor) -> Result<bool, Pending> {
        self.allows_call(caller, callee, false)
    }

    /// The same. If the callee's frame `may_grow`, it may be larger than on the path that was followed.
    fn allows_call(&mut self, caller: &Cursor, callee: &Cursor, may_grow: bool) -> Result<bool, Pending> {
        Ok(match self.reach(caller, callee.registers.pc())? {
            Reach::Unknown => true,
            // An exception's landing pad is reached by no path, but a table may still say whose it is.
            Reach::Never => calls_function_of(caller, callee),
            Reach::Proven { rule, has_frame_pointer } => {
                let found = rule.apply(&callee.registers, &mut Memory::new(&self.thread.sample.stack, 0));
                let sp = caller.registers.sp();
                found.ok().is_none_or(|found| found.sp() == sp || may_grow && has_frame_pointer && found.sp() < sp)
            }
        })
    }

    /// The index of the first of the few frames above `first` that can't have called the one below it.
    ///
    /// That is how a chain of dead frames ends: its return address was overwritten by that of the live frame in its
    /// place, whose call goes elsewhere.
    pub(crate) fn first_contradiction(&mut self, first: usize) -> Result<Option<usize>, Pending> {
        for index in first + 1..self.trace.frames.len().min(first + CHECKED_FRAMES) {
            if self.trace.frames[index].position != Position::Return || self.trace.frames[index].sp == 0 {
                break;
            }
            let (callee, caller) = (self.cursor_at(index - 1)?, self.cursor_at(index)?);
            if !calls_function_of(&caller, &callee) && !self.allows_call(&caller, &callee, true)? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }
}

fn call_target(caller: &Cursor) -> Option<u64> {
    let Call::Direct(distance) = caller.info.as_ref()?.call else { return None };
    Some(caller.registers.pc().wrapping_add_signed(distance.into()))
}

/// Whether the caller's call is to the start of the callee's function, as a table gives that.
pub(crate) fn calls_function_of(caller: &Cursor, callee: &Cursor) -> bool {
    let offset = callee.info.as_ref().and_then(|info| info.function_offset);
    offset.is_some_and(|offset| call_target(caller) == Some(callee.registers.pc().wrapping_sub(offset.into())))
}
