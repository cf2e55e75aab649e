//! The parts of a sample that come from an interpreter.

use profiler_common::interpreter::{InterpreterFrame, Report};

/// What some interpreted code is called.
#[derive(Clone)]
pub struct Definition {
    /// One of [`profiler_common::interpreter::runtime`].
    pub runtime: u32,
    /// In that runtime's own format.
    pub bytes: Box<[u8]>,
}

/// A thread's interpreted stack.
#[derive(Clone, Default)]
pub struct Interpreted {
    /// How the walk went, if the kernel knew of an interpreter in the process.
    pub report: Option<Report>,
    /// Innermost first.
    pub steps: Vec<InterpreterFrame>,
    /// All that have come since the last sample. They may be meant for any thread's steps, in this or a later one.
    pub definitions: Vec<Definition>,
}

impl Interpreted {
    /// Takes in a part of the kind `INTERPRETER_FRAMES`, which may follow another. The last one's verdict counts.
    pub fn add_frames(&mut self, address: u64, payload: &[u8]) {
        self.report = Some(bytemuck::cast(address));
        self.steps.extend(
            payload.chunks_exact(size_of::<InterpreterFrame>()).map(bytemuck::pod_read_unaligned::<InterpreterFrame>),
        );
    }

    pub(crate) fn clear(&mut self) {
        self.report = None;
        self.steps.clear();
    }
}
