//! Hands the walk to the runtime that owns a frame's code, and takes it back at the next native frame.

use profiler_model::Truncation;

use super::walker::{Cursor, Next, Pending, Walker};
use crate::code::Code;
use crate::jit::JitExit;
use crate::trace::{Missing, Position};

impl<C: Code> Walker<'_, C> {
    /// Adds a frame that belongs to a runtime, and perhaps its callers. It does nothing for any other.
    pub(crate) fn walk_managed(
        &mut self,
        Cursor { registers, position, info }: &Cursor,
    ) -> Result<Option<Next>, Pending> {
        if !info.as_ref().is_some_and(|info| info.is_managed) {
            return Ok(None);
        }
        let Some(jit) = self.code.jit(registers.pc()).map_err(|_| Pending)? else { return Ok(None) };
        Ok(Some(match jit.unwind(self.thread, registers, *position, self.trace) {
            JitExit::Caller(mut registers) => {
                registers.lose_link();
                Next::Caller(self.cursor(registers, Position::Return)?)
            }
            JitExit::Lacks(address) => {
                let missing = Missing { address, same_stack: true, switch: None };
                if self.trial_depth == 0 {
                    self.trace.missing = Some(missing);
                }
                Next::Stuck(self.reason_for(missing))
            }
            JitExit::Stuck => Next::Stuck(Truncation::JitState),
        }))
    }
}
