//! The state of one walk. The other files of this folder each add a way to find callers to [`Walker`].

use std::sync::Arc;

use profiler_common::flag;
use profiler_model::Truncation;

use crate::code::Code;
use crate::instructions::{Call, Role};
use crate::pc_info::{Origin, PcInfo};
use crate::registers::Registers;
use crate::target::Obstacle;
use crate::thread::Thread;
use crate::trace::{Frame, Missing, Position, Trace};

/// The walk needs something that only a loader thread may read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pending;

/// A frame that has been found.
#[derive(Clone)]
pub(crate) struct Cursor {
    pub registers: Registers,
    pub position: Position,
    /// `None` if the address is in no mapping.
    pub info: Option<Arc<PcInfo>>,
}

impl Cursor {
    /// Whether its code was generated. Interpreters push return addresses into that without a call.
    pub fn is_generated(&self) -> bool {
        self.info.as_ref().is_some_and(|info| info.origin == Origin::Generated)
    }
}

/// What lies above a frame.
#[expect(clippy::large_enum_variant, reason = "a box would be allocated for each frame")]
pub(crate) enum Next {
    Caller(Cursor),
    Root,
    /// A search has added all the remaining frames.
    Finished,
    Stuck(Truncation),
}

pub(crate) struct Walker<'a, C> {
    pub thread: &'a Thread<'a>,
    pub code: &'a mut C,
    pub trace: &'a mut Trace,
    pub steps_left: usize,
    /// How many searches are trying out the frames that are being walked.
    pub trial_depth: u32,
    /// The indexes of the frames that were found by a rule that may be wrong, and whose calls don't prove them.
    pub guesses: Vec<usize>,
    /// What the walk ended at, if a rule that can be trusted gave no return address.
    pub bad_return_address: Option<Cursor>,
}

/// What came of trying a rule.
pub(crate) enum Attempt {
    /// It gave what may be a live return address.
    Found(Cursor),
    /// It gave an address that no call precedes.
    NotAfterCall(Cursor),
    /// It needs a word that the snapshot lacks.
    Lacks(u64),
    Failed,
}

/// Why the rules that can be trusted gave no caller.
#[derive(Default)]
pub(crate) struct Shortfall {
    /// A word that one of them needs.
    pub missing: Option<Missing>,
    /// What one of them gave in place of a return address.
    pub odd: Option<Cursor>,
}

impl<C: Code> Walker<'_, C> {
    /// A frame of the trace again, with only its program counter and its stack pointer.
    pub fn cursor_at(&mut self, index: usize) -> Result<Cursor, Pending> {
        let Frame { pc, sp, position, .. } = self.trace.frames[index];
        self.cursor(
            self.thread.registers.only(pc, sp),
            if position == Position::SyntheticReturn { Position::Return } else { position },
        )
    }

    pub fn cursor(&mut self, registers: Registers, position: Position) -> Result<Cursor, Pending> {
        Ok(Cursor { registers, position, info: self.info(registers.pc(), position)? })
    }

    pub fn info(&mut self, pc: u64, position: Position) -> Result<Option<Arc<PcInfo>>, Pending> {
        match self.code.info(pc, position) {
            Ok(info) => Ok(Some(info)),
            Err(Obstacle::Unmapped) => Ok(None),
            Err(Obstacle::Pending) => Err(Pending),
        }
    }

    pub fn push(&mut self, cursor: &Cursor) {
        let info = cursor.info.as_deref();
        let is_planted = cursor.position == Position::Return
            && info.is_some_and(|info| info.call == Call::None || info.role == Role::SignalReturn);
        let position = if is_planted { Position::SyntheticReturn } else { cursor.position };
        self.trace.has_generated_code |= info.is_some_and(|info| info.origin == Origin::Generated);
        self.trace.frames.push(Frame::new(cursor.registers.pc(), cursor.registers.sp(), position));
    }

    /// Keeps only the first `length` frames.
    pub fn forget_from(&mut self, length: usize) {
        self.trace.frames.truncate(length);
        self.guesses.retain(|&index| index < length);
    }

    /// Why the snapshot lacks a word.
    pub fn reason_for(&self, missing: Missing) -> Truncation {
        let (sample, head) = (self.thread.sample, &self.thread.sample.head);
        let is_within = (self.thread.registers.sp()..head.stack_top).contains(&missing.address);
        let is_alone = sample.stack.word(missing.address / self.thread.arch.page * self.thread.arch.page).is_none();
        if sample.has(flag::BUDGET) {
            Truncation::Budget
        } else if is_within && is_alone && !sample.has(flag::OVERSIZE | flag::SKIPPED | flag::GUESSED_TOP) {
            Truncation::AbsentPage
        } else {
            Truncation::Snapshot
        }
    }
}
