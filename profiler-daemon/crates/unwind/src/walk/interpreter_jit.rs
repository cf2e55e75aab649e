//! Finds the caller of an interpreter's generated code, by the [`JitEntry`] of a return address just above it.

use super::walker::{Attempt, Cursor, Pending, Walker};
use crate::code::Code;
use crate::pc_info::JitEntry;
use crate::trace::Position;

/// No such frame is larger.
const MAX_FRAME: u64 = 256;

impl<C: Code> Walker<'_, C> {
    pub(crate) fn leave_interpreters_jit(&mut self, cursor: &Cursor) -> Result<Option<Cursor>, Pending> {
        if !cursor.is_generated() || self.thread.sample.interpreted.report.is_none() {
            return Ok(None);
        }
        let sp = cursor.registers.sp();
        let candidates = self.return_addresses(sp..sp.saturating_add(MAX_FRAME), usize::MAX)?;
        for (index, candidate) in candidates.into_iter().enumerate() {
            let caller = match candidate.info.as_ref().and_then(|info| info.jit_entry) {
                // No dead return address can lie in such a frame, so the first one needs no proof.
                Some(JitEntry::PushOnly) if index == 0 => Some(self.above_pushed_registers(cursor, candidate)),
                Some(JitEntry::InCallee(distance)) => self.above_callee(cursor, &candidate, distance)?,
                _ => None,
            };
            if caller.is_some() {
                return Ok(caller);
            }
        }
        Ok(None)
    }

    /// The code leaves the frame pointer alone, unless it has been told to keep a chain of them.
    fn above_pushed_registers(&self, cursor: &Cursor, mut caller: Cursor) -> Cursor {
        let (register, stack) = (self.thread.arch.fp, &self.thread.sample.stack);
        let own = cursor.registers.get(register);
        let is_chained = own == Some(caller.registers.sp().wrapping_sub(16));
        caller.registers.set(register, if is_chained { own.and_then(|at| stack.word(at)) } else { own });
        caller
    }

    /// Unwinds the frame as the callee's own. That must lead to `candidate`, which may well be a dead return address.
    fn above_callee(&mut self, cursor: &Cursor, candidate: &Cursor, distance: i32) -> Result<Option<Cursor>, Pending> {
        let mut registers = cursor.registers;
        registers.set(
            self.thread.arch.pc,
            Some(candidate.registers.pc().wrapping_sub(1).wrapping_add_signed(distance.into())),
        );
        let callee = self.cursor(registers, Position::Return)?;
        let Some(rule) = callee.info.as_ref().and_then(|info| info.rule.clone()) else { return Ok(None) };
        Ok(match self.attempt(&callee, &rule, Position::Return)? {
            Attempt::Found(caller) if self.is_frame_of(&caller, candidate) => Some(caller),
            _ => None,
        })
    }
}
