//! Follows the frame pointer to a frame record: a saved frame pointer, and the return address above it.
//!
//! Where a call pushes the return address, the record is the top of its frame. With a link register it may lie anywhere
//! in that, so it gives only the least that the caller's stack pointer can be. The caller's own record gives the rest.

use super::walker::{Attempt, Cursor, Pending, Walker};
use crate::code::Code;
use crate::instructions::{Confidence, Reach};
use crate::pc_info::PcInfo;
use crate::trace::Position;

impl<C: Code> Walker<'_, C> {
    pub(crate) fn attempt_frame_pointer(&mut self, cursor: &Cursor) -> Result<Attempt, Pending> {
        let mut attempt = self.attempt(cursor, &self.thread.arch.frame_pointer_rule, Position::Return)?;
        if let Attempt::Found(caller) = &mut attempt {
            self.place_by_own_record(caller)?;
        }
        Ok(attempt)
    }

    /// Raises the stack pointer until the frame's rule finds its record where its frame pointer points.
    pub(crate) fn place_by_own_record(&mut self, frame: &mut Cursor) -> Result<(), Pending> {
        let (arch, registers, info) = (self.thread.arch, frame.registers, frame.info.clone());
        let Some(info) = info.as_deref().filter(|info| arch.link.is_some() && !info.is_managed) else { return Ok(()) };
        let rule = match &info.rule {
            Some(rule) => Some(rule),
            None => {
                self.exits(frame, info)?.first().filter(|it| it.confidence <= Confidence::Enters).map(|it| &it.rule)
            }
        };
        let sp = rule.filter(|rule| rule.has_fixed_size(arch.sp)).and_then(|rule| {
            let height = i64::from(rule.cfa_chain()?.offsets[0]) + rule.frame_record(arch.fp, arch.pc)?;
            registers.get(arch.fp)?.checked_sub_signed(height).filter(|&sp| sp > registers.sp())
        });
        if let Some(sp) = sp
            && self.may_set_frame_pointer(frame, info)?
        {
            frame.registers.set_sp(sp);
        }
        Ok(())
    }

    /// A function may save the frame pointer and leave it as it is, which is then an outer frame's.
    fn may_set_frame_pointer(&mut self, frame: &Cursor, info: &PcInfo) -> Result<bool, Pending> {
        let (pc, Some(offset)) = (frame.registers.pc(), info.function_offset) else { return Ok(true) };
        let reach = self.reach_from(pc.wrapping_sub(offset.into()), pc)?;
        Ok(!matches!(reach, Reach::Proven { has_frame_pointer: false, .. }))
    }
}
