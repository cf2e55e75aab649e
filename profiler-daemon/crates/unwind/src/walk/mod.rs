//! Goes from frame to frame until the root, and gives the verdict.

mod compact;
mod fiber;
mod frame_record;
mod goroutine;
mod huge_frame;
mod interpreter_jit;
mod jit;
mod no_table;
mod proof;
mod search;
mod step;
mod walker;

use profiler_common::flag;
use profiler_model::Truncation;

use self::compact::Progress;
pub use self::walker::Pending;
use self::walker::{Cursor, Next, Walker};
use crate::code::Code;
use crate::instructions::Role;
use crate::pc_info::Origin;
use crate::thread::{Mode, Thread};
use crate::trace::{Frame, Position, Trace};

/// Signal handlers and switches of stack may lead to a lower address. More of those than this is a loop.
const MAX_DESCENTS: u32 = 64;
/// Steps that searches may spend on trials, beyond those that the snapshot has room for.
const TRIAL_STEPS: usize = 4096;

/// Unwinds a thread into `trace`.
pub fn walk(thread: &Thread<'_>, code: &mut impl Code, trace: &mut Trace) -> Result<(), Pending> {
    trace.clear();
    let sample = thread.sample;
    if !sample.has(flag::USER) {
        return Ok(());
    }
    let registers = thread.registers;
    if thread.mode == Mode::Unsupported {
        trace.frames.push(Frame::new(registers.pc(), registers.sp(), Position::Interrupted));
        trace.truncation = Some(Truncation::Unsupported);
        return Ok(());
    }
    let steps_left = sample.stack.size() / 4 + TRIAL_STEPS;
    let mut walker =
        Walker { thread, code, trace, steps_left, trial_depth: 0, guesses: Vec::new(), bad_return_address: None };
    let mut cursor = Cursor { registers, position: Position::Interrupted, info: None };
    if walker.walk_compact(&mut cursor) != Progress::ToRoot {
        walker.walk_remaining(cursor)?;
    }
    walker.end_at_copied_root()?;
    walker.drop_unconfirmed_guesses()?;
    walker.drop_false_skips();
    walker.examine_break()
}

impl<C: Code> Walker<'_, C> {
    /// Walks on from where the compact rules have led, and gives the verdict.
    fn walk_remaining(&mut self, mut cursor: Cursor) -> Result<(), Pending> {
        cursor.info = self.info(cursor.registers.pc(), cursor.position)?;
        self.trace.has_unknown_code = cursor.info.is_none();
        self.trace.truncation = self.run(cursor)?;
        let is_new = self.trace.frames.len() == 1 && self.thread.mode == Mode::New;
        if is_new || self.trace.truncation.is_some() && self.trace.missing.is_some() && self.follow_kernel_walk()? {
            self.trace.truncation = None;
        }
        Ok(())
    }

    /// Adds the frame and all its callers. It returns why it stopped, if that was not at the root.
    pub fn run(&mut self, mut cursor: Cursor) -> Result<Option<Truncation>, Pending> {
        let mut descents = 0;
        loop {
            let next = match self.walk_managed(&cursor)? {
                Some(next) => next,
                None => {
                    self.push(&cursor);
                    self.step(&cursor)?
                }
            };
            let next = match next {
                Next::Caller(next) => next,
                Next::Root | Next::Finished => return Ok(None),
                Next::Stuck(reason) => return Ok(Some(reason)),
            };
            descents += u32::from(next.registers.sp() <= cursor.registers.sp());
            self.steps_left = self.steps_left.saturating_sub(1);
            if descents > MAX_DESCENTS || self.steps_left == 0 {
                return Ok(Some(Truncation::NoUnwindInfo));
            }
            cursor = next;
            match self.walk_compact(&mut cursor) {
                Progress::Nowhere => {}
                Progress::Further => cursor.info = self.info(cursor.registers.pc(), cursor.position)?,
                Progress::ToRoot => return Ok(None),
            }
        }
    }

    /// Goes on with the kernel's walk of the frame pointers, which could read stacks that the snapshot lacks.
    ///
    /// It passes over functions that keep no frame pointer without a trace. So it is followed only from a frame that
    /// it shares with ours, and only through frames that are known to keep one. It returns whether it reached the root.
    fn follow_kernel_walk(&mut self) -> Result<bool, Pending> {
        let (chain, Some(last)) = (&self.thread.sample.user_frames, self.trace.frames.last().copied()) else {
            return Ok(false);
        };
        let mut places = chain.iter().enumerate().filter(|(_, pc)| **pc == last.pc);
        let (Some((index, _)), None) = (places.next(), places.next()) else { return Ok(false) };
        let mut info = self.info(last.pc, if index == 0 { Position::Interrupted } else { Position::Return })?;
        for &pc in chain.iter().skip(index + 1) {
            let keeps_frame_pointer = info.is_some_and(|info| {
                info.rule.as_ref().map_or(info.origin == Origin::Generated, |rule| {
                    let arch = self.thread.arch;
                    let has_record = arch.link.is_some() && rule.frame_record(arch.fp, arch.pc).is_some();
                    info.origin == Origin::Runtime || rule.cfa == arch.frame_pointer_rule.cfa || has_record
                })
            });
            info = self.info(pc, Position::Return)?;
            let Some(found) = info.as_ref().filter(|info| keeps_frame_pointer && info.may_be_returned_to()) else {
                break;
            };
            let is_root = matches!(found.role, Role::Root | Role::FiberRoot);
            self.push(&Cursor {
                registers: self.thread.registers.only(pc, 0),
                position: Position::Return,
                info: info.clone(),
            });
            if is_root {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
