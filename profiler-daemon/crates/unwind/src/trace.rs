//! The result of a walk.

use std::num::NonZeroU32;
use std::sync::Arc;

use profiler_common::{Skip, StackSwitch};
use profiler_model::{Location, Outcome, Truncation};

/// Locals of at least this size are worth leaving out of the next snapshots.
pub const HUGE_FRAME: u64 = 16 * 1024;

/// What a frame's address is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Position {
    /// The next instruction to run: the thread was interrupted here.
    Interrupted,
    /// A return address, which follows the call that the frame is in.
    Return,
    /// A return address that no call pushed, such as a signal handler's.
    SyntheticReturn,
    /// No address: the frame is a placeholder for missing frames, and is shown as `[gap]`.
    Gap,
}

/// A name in a [`Trace`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NameId(NonZeroU32);

/// One frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// Its address.
    pub pc: u64,
    /// Its stack pointer, or 0 if that is unknown.
    pub sp: u64,
    /// What `pc` is.
    pub position: Position,
    /// What its runtime has called it. Inlined calls are frames too, with the same `pc` and `sp`.
    pub name: Option<NameId>,
}

impl Frame {
    /// The placeholder for missing frames.
    pub const GAP: Self = Self::new(0, 0, Position::Gap);

    /// A frame that has no name yet.
    pub const fn new(pc: u64, sp: u64, position: Position) -> Self {
        Self { pc, sp, position, name: None }
    }

    /// An address within the instruction that the frame is at. A call can be the last in its function.
    pub fn address(&self) -> u64 {
        self.pc.wrapping_sub((self.position == Position::Return).into())
    }
}

/// A word that a sound rule asked for, and that the snapshot lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Missing {
    /// Where it is.
    pub address: u64,
    /// Whether it must be on the same stack as the last frame.
    pub same_stack: bool,
    /// If it need not, how the kernel could find it.
    pub switch: Option<StackSwitch>,
}

/// Frames, the verdict on them, and what would make the thread's next snapshot better.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// Why the root was not reached, if it was not.
    pub truncation: Option<Truncation>,
    /// Whether a frame was found by searching the stack, or beyond a gap.
    pub searched: bool,
    /// Whether a frame is in code that was generated at run time, and has no name yet.
    pub has_generated_code: bool,
    /// Whether an address that had to be code was in no known mapping.
    pub has_unknown_code: bool,
    /// Whether a runtime could not name a frame, and might have if it had been read sooner.
    pub has_lost_frame: bool,
    /// Whether a runtime has named new code that it would be surer of if it found it again a little later.
    pub is_provisional: bool,
    /// The locals of the huge frames that were passed.
    pub skips: Vec<Skip>,
    /// If the last frame is the root of a fiber, the bytes that the walk needs above its stack pointer.
    pub root_size: u64,
    /// Where the snapshot fell short.
    pub missing: Option<Missing>,
    /// What the frames' [`NameId`]s stand for.
    pub names: Vec<Arc<Location>>,
}

impl Trace {
    /// Adds a frame that has its name.
    pub fn push_named(&mut self, frame: Frame, name: &Arc<Location>) {
        self.names.push(name.clone());
        self.frames.push(Frame { name: NonZeroU32::new(self.names.len() as u32).map(NameId), ..frame });
    }

    /// Adds a frame for each name, innermost first. Only that one can have been interrupted.
    pub fn push_inlined<'a>(&mut self, mut frame: Frame, names: impl IntoIterator<Item = &'a Arc<Location>>) {
        for name in names {
            self.push_named(frame, name);
            frame.position = Position::Return;
        }
    }

    /// The name of one of its frames, if it was added with one.
    pub fn name_of(&self, frame: &Frame) -> Option<&Arc<Location>> {
        self.names.get(frame.name?.0.get() as usize - 1)
    }

    /// The verdict.
    pub fn outcome(&self) -> Outcome {
        match (self.truncation, self.searched) {
            (Some(_), _) => Outcome::Truncated,
            (None, true) => Outcome::Inferred,
            (None, false) => Outcome::Complete,
        }
    }

    /// Moves it out, into no more memory than it needs. What stays behind is empty, and keeps its memory.
    pub fn take(&mut self) -> Self {
        let (mut frames, mut names) = (Vec::with_capacity(self.frames.len()), Vec::with_capacity(self.names.len()));
        frames.append(&mut self.frames);
        names.append(&mut self.names);
        let taken = Self { frames, names, skips: std::mem::take(&mut self.skips), ..*self };
        self.clear();
        taken
    }

    /// Empties it, and keeps its memory.
    pub fn clear(&mut self) {
        self.frames.clear();
        self.skips.clear();
        self.names.clear();
        *self = Self {
            frames: std::mem::take(&mut self.frames),
            skips: std::mem::take(&mut self.skips),
            names: std::mem::take(&mut self.names),
            ..Self::default()
        };
    }
}
