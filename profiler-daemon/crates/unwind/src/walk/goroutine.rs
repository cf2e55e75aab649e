//! Finds the callers of the functions in which Go moves between a goroutine's stack and its thread's.

use profiler_model::Truncation;

use super::proof::calls_function_of;
use super::walker::{Attempt, Cursor, Next, Pending, Walker};
use crate::code::Code;
use crate::instructions::Role;
use crate::pc_info::{Origin, PcInfo};
use crate::trace::Position;

impl<C: Code> Walker<'_, C> {
    /// The table does not say whether the function has switched yet. So its frame is where a call of it is found.
    pub(crate) fn leave_switch(&mut self, cursor: &Cursor, info: &PcInfo) -> Result<Next, Pending> {
        let (thread, mut missing) = (self.thread, None);
        let Some(rule) = info.rule.as_deref() else { return Ok(Next::Stuck(Truncation::NoUnwindInfo)) };
        let parked_sp = thread.sample.head.parked_sp;
        let above_parked = rule.cfa_chain().map(|cfa| parked_sp.wrapping_add_signed(cfa.offsets[0].into()));
        let has_resumed = self.trace.frames.iter().any(|frame| Some(frame.sp) == above_parked);
        let parked = (parked_sp != 0 && !has_resumed).then(|| (Some(parked_sp), rule.clone()));
        for (sp, rule) in (thread.arch.go.switched)(thread.sample, &cursor.registers, rule).into_iter().chain(parked) {
            let mut frame = cursor.clone();
            frame.registers.set_sp(sp.unwrap_or(cursor.registers.sp()));
            match self.attempt(&frame, &rule, Position::Return)? {
                Attempt::Found(caller) if calls_function_of(&caller, &frame) => return Ok(Next::Caller(caller)),
                Attempt::Lacks(address) if !rule.has_fixed_size(thread.arch.sp) && address >= thread.arch.page => {
                    missing = Some(self.missing(&rule, &frame, address));
                }
                _ => {}
            }
        }
        if self.trial_depth == 0 {
            self.trace.missing = missing;
        }
        Ok(Next::Stuck(missing.map_or(Truncation::NoUnwindInfo, |missing| self.reason_for(missing))))
    }

    /// Goes on in the function that asked for a larger stack. Once the runtime has put that aside, the thread works for none.
    pub(crate) fn resume_parked(&mut self) -> Result<Next, Pending> {
        let head = &self.thread.sample.head;
        let has_resumed = self.trace.frames.iter().any(|frame| frame.sp == head.parked_sp);
        let mut registers = self.thread.registers.only(head.parked_pc, head.parked_sp);
        self.thread.arch.link.into_iter().for_each(|link| registers.set(link, Some(head.parked_link)));
        let caller = self.cursor(registers, Position::Return)?;
        let is_in_runtime =
            caller.info.as_ref().is_some_and(|info| info.origin == Origin::Runtime && info.may_be_returned_to());
        Ok(if is_in_runtime && !has_resumed { Next::Caller(caller) } else { Next::Root })
    }

    /// `mcall` and `morestack` make calls without saving the link register, which then leads back into them. The frame
    /// is as it was at that call.
    pub(crate) fn at_own_call(&mut self, cursor: &Cursor, info: &PcInfo) -> Result<Option<Cursor>, Pending> {
        let is_interrupted = info.origin == Origin::Runtime && cursor.position == Position::Interrupted;
        let (pc, link) = (cursor.registers.pc(), cursor.registers.link().filter(|_| is_interrupted));
        let is_earlier = |link: &u64| info.function_offset.is_some_and(|offset| pc.wrapping_sub(*link) < offset.into());
        let Some(link) = link.filter(is_earlier) else { return Ok(None) };
        let frame = self.cursor(cursor.registers.only(link, cursor.registers.sp()), Position::Return)?;
        Ok(Some(frame)
            .filter(|it| it.info.as_ref().is_some_and(|it| matches!(it.role, Role::Root | Role::ResumesParked))))
    }
}
