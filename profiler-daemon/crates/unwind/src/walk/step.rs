//! Finds one frame's caller: by its table, or else [without one](super::no_table), and only then by a search.

use gimli::Register;
use profiler_common::flag;
use profiler_model::Truncation;

use super::walker::{Attempt, Cursor, Next, Pending, Shortfall, Walker};
use crate::code::Code;
use crate::instructions::Role;
use crate::memory::{Fault, Memory};
use crate::pc_info::{Origin, PcInfo};
use crate::rule::Rule;
use crate::switches;
use crate::trace::{Missing, Position};

/// The code at an entry point pushes no more than this before its call.
const ENTRY_FRAME: u64 = 64;

impl<C: Code> Walker<'_, C> {
    pub fn step(&mut self, cursor: &Cursor) -> Result<Next, Pending> {
        let Some(info) = cursor.info.as_deref() else { return self.leave_unknown_code(cursor) };
        let (head, sp) = (&self.thread.sample.head, cursor.registers.sp());
        match info.role {
            Role::Root | Role::FiberRoot => return Ok(Next::Root),
            Role::NearEntry if head.task.start_stack.wrapping_sub(sp) <= ENTRY_FRAME => return Ok(Next::Root),
            Role::AfterClone if cursor.registers.get(Register(0)) == Some(0) => return Ok(Next::Root),
            Role::ResumesParked => return self.resume_parked(),
            Role::SwitchesStack => return self.leave_switch(cursor, info),
            _ if let Some(frame) = self.at_own_call(cursor, info)? => return self.step(&frame),
            _ if self.is_generated_root(cursor) => return Ok(Next::Root),
            _ => {}
        }
        if let Some(caller) = self.leave_interpreters_jit(cursor)? {
            return Ok(Next::Caller(caller));
        }
        let mut shortfall = Shortfall::default();
        if let Some(rule) = &info.rule {
            match self.attempt_table(cursor, info, rule)? {
                Attempt::Found(caller) => return Ok(Next::Caller(caller)),
                Attempt::NotAfterCall(caller) if caller.is_generated() => return Ok(Next::Caller(caller)),
                Attempt::NotAfterCall(caller) => shortfall.odd = Some(caller),
                Attempt::Lacks(address) => shortfall.missing = Some(self.missing(rule, cursor, address)),
                Attempt::Failed => {}
            }
        }
        // Hand-written tables are sometimes wrong, so the instructions are asked even where there is one.
        if info.origin != Origin::Runtime
            && let Some(next) = self.step_without_table(cursor, info, &mut shortfall)?
        {
            return Ok(next);
        }
        let Shortfall { missing, odd } = shortfall;
        if let Some(odd) = &odd {
            if self.end_fiber(cursor, odd)? {
                return Ok(Next::Root);
            }
            self.trace.has_unknown_code |= odd.info.is_none() && self.trial_depth == 0;
        }
        let is_cut = missing.is_some_and(|missing| (sp..head.stack_top).contains(&missing.address));
        if info.origin != Origin::Runtime {
            if missing.is_none()
                && let Some(caller) = self.search(cursor)?
            {
                return Ok(Next::Caller(caller));
            }
            if is_cut && self.thread.sample.is_crash() && self.search_beyond_cut(cursor)? {
                return Ok(Next::Finished);
            }
        }
        if self.trial_depth == 0 {
            (self.trace.missing, self.bad_return_address) = (missing, odd);
        }
        Ok(Next::Stuck(match (missing, info.origin) {
            (_, Origin::Unavailable) => Truncation::Timeout,
            (Some(missing), _) => self.reason_for(missing),
            (None, Origin::Unreadable) => Truncation::UnreadableFile,
            (None, _) if self.thread.sample.has(flag::BUDGET) => Truncation::Budget,
            (None, _) if self.trace.has_unknown_code => Truncation::UnknownCode,
            (None, _) => Truncation::NoUnwindInfo,
        }))
    }

    /// The word at `address`, which `rule` needs for `frame`.
    pub(crate) fn missing(&self, rule: &Rule, frame: &Cursor, address: u64) -> Missing {
        let switch = switches::of_rule(self.thread, &frame.registers, frame.position, rule);
        Missing { address, same_stack: rule.has_fixed_size(self.thread.arch.sp), switch }
    }

    fn attempt_table(&mut self, cursor: &Cursor, info: &PcInfo, rule: &Rule) -> Result<Attempt, Pending> {
        if matches!(info.role, Role::Interrupts | Role::SignalReturn) {
            return self.attempt(cursor, rule, Position::Interrupted);
        }
        match self.attempt(cursor, rule, Position::Return)? {
            Attempt::NotAfterCall(_) if info.role == Role::MayInterrupt => {
                self.attempt(cursor, rule, Position::Interrupted)
            }
            attempt => Ok(attempt),
        }
    }

    /// Applies a rule, and checks what it gives.
    pub(crate) fn attempt(&mut self, cursor: &Cursor, rule: &Rule, position: Position) -> Result<Attempt, Pending> {
        let sp = cursor.registers.sp();
        let mut memory = Memory::new(&self.thread.sample.stack, sp);
        let applied = rule.apply(&cursor.registers, &mut memory);
        let attempt = match applied {
            Err(Fault::Memory(address)) => Attempt::Lacks(address),
            Err(Fault::Unknowable) => Attempt::Failed,
            Ok(registers) if (registers.pc(), registers.sp()) == (cursor.registers.pc(), sp) => Attempt::Failed,
            Ok(registers) => {
                let recurses = (registers.pc(), position) == (cursor.registers.pc(), cursor.position);
                let caller = if recurses {
                    Cursor { registers, position, info: cursor.info.clone() }
                } else {
                    self.cursor(registers, position)?
                };
                let is_sound = position == Position::Interrupted
                    || caller.info.as_ref().is_some_and(|info| info.may_be_returned_to());
                if is_sound { Attempt::Found(caller) } else { Attempt::NotAfterCall(caller) }
            }
        };
        self.note_huge_frame(cursor, rule, &memory, &attempt);
        Ok(attempt)
    }

    /// The thread is at an address that is no code. After a call through a bad pointer, the caller is on top.
    fn leave_unknown_code(&mut self, cursor: &Cursor) -> Result<Next, Pending> {
        let sample = self.thread.sample;
        let could_run = cursor.registers.pc() == self.thread.registers.pc()
            && !self.thread.sample.is_crash()
            && !sample.code().is_empty();
        if !could_run
            && let Some(rule) = self.thread.arch.fixed_frame_rule(0)
            && let Attempt::Found(caller) = self.attempt(cursor, &rule, Position::Return)?
        {
            return Ok(Next::Caller(caller));
        }
        Ok(self.search(cursor)?.map_or(Next::Stuck(Truncation::UnknownCode), Next::Caller))
    }
}
