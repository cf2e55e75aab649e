//! Interpreters, whose frames the kernel walks: tells the kernel where they are, and names what it sends.
//!
//! A language takes part with a function that finds its [`Build`] in a file, and a [`Runtime`] that names its code.

mod splice;

use std::sync::Arc;

use profiler_common::interpreter::{Attachment, Scope, verdict};

pub use self::splice::{Item, Piece, splice};
use super::python;
use crate::binary::ReadAt;
use crate::binary::headers::Headers;
use crate::cache::Cache;
use crate::capture::Sample;
use crate::model::{FrameKind, Location};
use crate::process::{Content, Mapping, Space};
use crate::unwind::Frame;

/// An interpreter in a file.
#[derive(Clone, Copy)]
pub struct Build {
    /// One of [`profiler_common::interpreter::runtime`].
    pub runtime: u32,
    /// With an address of the file's own. It is `None` for a version that we can't read.
    pub attachment: Option<Attachment>,
    /// Whether a native frame in the file is the interpreter's own, and not of a program that embeds it.
    pub owns: fn(&Location) -> bool,
}

impl Build {
    /// The interpreter in a file, if it has one. Every file is asked once, on a loader thread.
    pub fn find(file: &dyn ReadAt, headers: &Headers) -> Option<Self> {
        python::find(file, headers)
    }

    /// Whether a file of this name is worth opening in a process that has not been sampled.
    pub fn is_library(name: &[u8]) -> bool {
        name.starts_with(python::LIBRARY.as_bytes())
    }

    /// A native frame in the file, marked if it is the interpreter's own.
    pub fn mark(&self, location: Arc<Location>) -> Arc<Location> {
        if !(self.owns)(&location) {
            return location;
        }
        Arc::new(Location { kind: FrameKind::Interpreter, ..Arc::unwrap_or_clone(location) })
    }
}

/// Why a sample lacks interpreted frames, or their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Undetected,
    UnknownVersion,
    NotRunning,
    BadFrame,
    Unreadable,
    TooManyThreads,
    Unnamed,
}

impl Failure {
    /// The names in metrics, in the order of the variants.
    pub const NAMES: [&str; 7] =
        ["undetected", "unknown-version", "not-running", "bad-frame", "unreadable", "too-many-threads", "unnamed"];
}

/// What a call is, by its runtime's account.
pub enum Call {
    Named(Arc<Location>),
    /// The code's name has not come. This stands in for it.
    Unnamed(Arc<Location>),
    /// The language itself shows no frame for it.
    Hidden,
}

/// Names one language's code. It runs on the sampling thread, so it does no I/O.
pub trait Runtime: Send {
    /// Takes in a definition that the language's walker has sent. The bytes are a target's, and may be anything.
    fn define(&mut self, definition: &[u8]);
    /// Names a step.
    fn call(&mut self, code: u64, position: i32) -> Call;
    /// Counts a sample that got its frames, or did not.
    fn count(&self, result: Result<(), Failure>);
    /// Called about once a second, to forget what is not in use.
    fn tick(&mut self);
}

/// A thread's interpreted stack, with names.
#[derive(Default)]
pub struct Stack {
    /// Innermost first.
    pub items: Vec<Item>,
    /// Whether the outer ones are missing.
    pub is_cut: bool,
}

/// All runtimes, and what the kernel has been told.
pub struct Interpreters {
    /// For the kernel.
    pub new_attachments: Vec<(Scope, Attachment)>,
    /// By [`Build::runtime`].
    runtimes: [Box<dyn Runtime>; 1],
    attached: Cache<Scope, Attachment>,
    stack: Stack,
}

impl Default for Interpreters {
    fn default() -> Self {
        Self {
            new_attachments: Vec::new(),
            runtimes: [Box::<python::Codes>::default()],
            attached: Cache::new("interpreters", 1024),
            stack: Stack::default(),
        }
    }
}

/// The interpreter in a mapping's file, if that has been opened and has one.
pub fn build_of(mapping: &Mapping) -> Option<Build> {
    if let Content::Elf(loaded, _) = mapping.content() { loaded.binary.interpreter } else { None }
}

impl Interpreters {
    /// Looks for an interpreter among a process's opened files. One in the executable overrides one in a library.
    pub fn notice(&mut self, pid: u32, start_stack: u64, space: &Space) {
        let found = space.iter().find_map(|mapping| match mapping.content() {
            Content::Elf(loaded, bias) => Some((loaded.binary.interpreter?.attachment?, loaded.binary.code(), bias)),
            _ => None,
        });
        let Some((in_file, code, bias)) = found.filter(|_| start_stack != 0) else { return };
        let moved = |by: u64| Attachment { address: in_file.address.wrapping_add(by), ..in_file };
        let own = Scope::process(pid, start_stack);
        if self.attached.get(&own) != Some(moved(bias)) {
            self.attached.insert(own, moved(bias));
            self.new_attachments.extend([
                (own, moved(bias)),
                (Scope::family(start_stack), moved(bias)),
                (Scope::executable(code.end.wrapping_sub(code.start)), moved(code.start.wrapping_neg())),
            ]);
        }
    }

    /// Takes the definitions out of a sample that has just arrived.
    pub fn define(&mut self, sample: &mut Sample) {
        for definition in sample.interpreted.definitions.drain(..) {
            if let Some(runtime) = self.runtimes.get_mut(definition.runtime as usize) {
                runtime.define(&definition.bytes);
            }
        }
    }

    /// Names a sample's interpreted stack, or counts why it has none. `native` are its frames in `space`.
    pub fn stack(&mut self, sample: &Sample, space: &Space, native: &[Frame]) -> &Stack {
        self.stack.items.clear();
        self.stack.is_cut = false;
        match sample.interpreted.report {
            Some(report) => self.name_steps(report.runtime, report.verdict, sample),
            None => self.explain_absence(sample, space, native),
        }
        &self.stack
    }

    fn name_steps(&mut self, runtime: u32, verdict: u32, sample: &Sample) {
        let Some(runtime) = self.runtimes.get_mut(runtime as usize) else { return };
        let mut result = match verdict {
            verdict::COMPLETE | verdict::TOO_DEEP => Ok(()),
            verdict::NOT_RUNNING => Err(Failure::NotRunning),
            verdict::UNREADABLE => Err(Failure::Unreadable),
            verdict::TOO_MANY_THREADS => Err(Failure::TooManyThreads),
            _ => Err(Failure::BadFrame),
        };
        if result.is_ok() {
            if sample.interpreted.steps.is_empty() {
                return;
            }
            self.stack.is_cut = verdict == verdict::TOO_DEEP;
            self.stack.items.extend(sample.interpreted.steps.iter().filter_map(|step| {
                if step.is_entry != 0 {
                    return Some(Item::Entry(step.subject));
                }
                match runtime.call(step.subject, step.position) {
                    Call::Named(location) => Some(Item::Call(location)),
                    Call::Unnamed(location) => {
                        result = Err(Failure::Unnamed);
                        Some(Item::Call(location))
                    }
                    Call::Hidden => None,
                }
            }));
        }
        runtime.count(result);
    }

    /// The kernel knew of no interpreter. If the thread was in one, it had not been told yet, or has had to make room.
    fn explain_absence(&mut self, sample: &Sample, space: &Space, native: &[Frame]) {
        let Some(build) = native.first().and_then(|_| in_interpreter(space, native)) else { return };
        let task = &sample.head.task;
        if build.attachment.is_some() {
            self.attached.remove(&Scope::process(task.pid, task.start_stack));
            self.notice(task.pid, task.start_stack, space);
        }
        let failure = if build.attachment.is_some() { Failure::Undetected } else { Failure::UnknownVersion };
        self.runtimes.get(build.runtime as usize).into_iter().for_each(|runtime| runtime.count(Err(failure)));
    }

    /// The duties of each second.
    pub fn tick(&mut self) {
        self.runtimes.iter_mut().for_each(|runtime| runtime.tick());
    }
}

/// The interpreter that one of a stack's outer frames is in. Every sample on the host pays for this, so it looks no further.
fn in_interpreter(space: &Space, native: &[Frame]) -> Option<Build> {
    let mut last = 0..0;
    native.iter().rev().take(8).find_map(|frame| {
        if last.contains(&frame.address()) {
            return None;
        }
        let mapping = space.find(frame.address())?;
        last = mapping.start..mapping.end;
        build_of(mapping)
    })
}
