//! Finds one frame's caller: by its table, or else [without one](super::no_table), and only then by a search.

use profiler_common::{Skip, flag};
use profiler_model::Truncation;

use super::proof::calls_function_of;
use super::walker::{Attempt, Cursor, Next, Pending, Shortfall, Walker};
use crate::code::Code;
use crate::instructions::Role;
use crate::memory::{Fault, Memory};
use crate::pc_info::{Origin, PcInfo};
use crate::registers::Registers;
use crate::rule::Rule;
use crate::switches;
use crate::trace::{HUGE_FRAME, Missing, Position};

/// The code at an entry point pushes no more than this before its call.
const ENTRY_FRAME: u64 = 64;

impl<C: Code> Walker<'_, C> {
    pub fn step(&mut self, cursor: &Cursor) -> Result<Next, Pending> {
        let Some(info) = cursor.info.as_deref() else { return self.leave_unknown_code(cursor) };
        let (head, sp) = (&self.thread.sample.head, cursor.registers.sp());
        match info.role {
            Role::Root | Role::FiberRoot => return Ok(Next::Root),
            Role::NearEntry if head.task.start_stack.wrapping_sub(sp) <= ENTRY_FRAME => return Ok(Next::Root),
            Role::ResumesParked => return self.resume_parked(),
            Role::SwitchesWithoutFrame => return self.leave_system_stack(cursor, info),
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
        let arch = self.thread.arch;
        let switch = switches::of_rule(arch, frame.registers.pc(), rule);
        Missing { address, same_stack: rule.has_fixed_size(arch.sp), switch }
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
        if memory.lowest != u64::MAX && memory.lowest - sp >= HUGE_FRAME && self.trial_depth == 0 {
            self.note_huge_frame(cursor, rule, memory.lowest, &attempt);
        }
        Ok(attempt)
    }

    /// A frame of fixed size is known again by its own return address, and any other by that of the call that it made.
    fn note_huge_frame(&mut self, cursor: &Cursor, rule: &Rule, end: u64, attempt: &Attempt) {
        let (sp, sample) = (cursor.registers.sp(), self.thread.sample);
        let (stack, first_stack) = (&sample.stack, self.thread.registers.sp()..sample.head.stack_top);
        let is_one_stack = !sample.has(flag::GUESSED_TOP) && first_stack.contains(&sp) && first_stack.contains(&end);
        // What lies between two stacks is no frame's locals, and may hold a third.
        if !rule.has_fixed_size(self.thread.arch.sp) && !is_one_stack {
            return;
        }
        let guard = |registers: &Registers| {
            Some((registers.sp().wrapping_sub(8), registers.pc())).filter(|(at, pc)| stack.word(*at) == Some(*pc))
        };
        let (guard_address, guard_value) = match attempt {
            Attempt::Found(caller) if rule.has_fixed_size(self.thread.arch.sp) => guard(&caller.registers),
            Attempt::Found(caller) => guard(&cursor.registers).or_else(|| guard(&caller.registers)),
            // Nothing can be read at 0, so that guard always holds. The next sample learns a better one.
            Attempt::Lacks(_) if end < self.thread.sample.head.stack_top => guard(&cursor.registers).or(Some((0, 0))),
            _ => return,
        }
        .unwrap_or_default();
        self.trace.skips.push(Skip { start: sp + ENTRY_FRAME, end, guard_address, guard_value });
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

    /// The return address is on top of this stack before the switch, and on top of the parked one after it.
    fn leave_system_stack(&mut self, cursor: &Cursor, info: &PcInfo) -> Result<Next, Pending> {
        let parked_sp = self.thread.sample.head.parked_sp;
        let has_resumed = self.trace.frames.iter().any(|frame| frame.sp == parked_sp.wrapping_add(8));
        let mut parked = cursor.clone();
        parked.registers.set_sp(parked_sp);
        for frame in [cursor, &parked].into_iter().take(if has_resumed { 1 } else { 2 }) {
            if let Some(rule) = &info.rule
                && let Attempt::Found(caller) = self.attempt(frame, rule, Position::Return)?
                && calls_function_of(&caller, frame)
            {
                return Ok(Next::Caller(caller));
            }
        }
        Ok(Next::Stuck(Truncation::NoUnwindInfo))
    }

    /// Goes on in the function that asked for a larger stack. Once the runtime has put that aside, the thread works for none.
    fn resume_parked(&mut self) -> Result<Next, Pending> {
        let head = &self.thread.sample.head;
        let has_resumed = self.trace.frames.iter().any(|frame| frame.sp == head.parked_sp);
        let caller = self.cursor(self.thread.registers.only(head.parked_pc, head.parked_sp), Position::Return)?;
        let is_in_runtime =
            caller.info.as_ref().is_some_and(|info| info.origin == Origin::Runtime && info.may_be_returned_to());
        Ok(if is_in_runtime && !has_resumed { Next::Caller(caller) } else { Next::Root })
    }
}
