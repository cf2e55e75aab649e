//! The fast path through ordinary frames, which most frames are. It finds the callers that [`super::step`] would.

use super::walker::{Cursor, Walker};
use crate::code::Code;
use crate::compact::CompactRule;
use crate::trace::{Frame, Position};

/// How far compact rules have led.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    Nowhere,
    /// The cursor is at a later frame, but still has the info that it had.
    Further,
    ToRoot,
}

impl<C: Code> Walker<'_, C> {
    /// Adds frames and moves `cursor` on, for as long as both a frame and its caller have compact rules that are at hand.
    pub(crate) fn walk_compact(&mut self, cursor: &mut Cursor) -> Progress {
        let (stack, Cursor { registers, position, .. }) = (&self.thread.sample.stack, cursor);
        let arch = self.thread.arch;
        let leaf = (*position == Position::Interrupted).then(|| self.code.leaf_rule(registers.pc())).flatten();
        let (mut progress, mut rule_at) = (Progress::Nowhere, self.code.compact_rules());
        let mut compact = if *position == Position::Return { rule_at(registers.pc()) } else { leaf };
        while let Some(own) = compact.filter(|_| self.steps_left > 1) {
            let frame = Frame::new(registers.pc(), registers.sp(), *position);
            if own == CompactRule::ROOT {
                self.trace.frames.push(frame);
                return Progress::ToRoot;
            }
            let Some((cfa, pc)) = own.caller(arch, registers, stack) else { break };
            compact = if (pc, Position::Return) == (frame.pc, frame.position) { compact } else { rule_at(pc) };
            if compact.is_some() {
                self.trace.frames.push(frame);
                own.restore_saved(arch, cfa, stack, registers);
                registers.set_sp(cfa);
                registers.set_pc(pc);
                (*position, progress, self.steps_left) = (Position::Return, Progress::Further, self.steps_left - 1);
            }
        }
        progress
    }
}
