//! What interpreters share. Their frames are in the heap, so an eBPF walker copies them at the sample's instant.

mod attachments;
mod codes;
mod evidence;
mod failure;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod pairing;
mod splice;
mod stack;

use profiler_common::interpreter::{Attachment, InterpreterFrame, Report, Scope, verdict};
use profiler_model::{Sample, Truncation};
use profiler_unwind::Trace;

use self::attachments::Attachments;
use self::codes::Codes;
use self::failure::Failure;
pub use self::splice::MixedFrame;
pub use self::stack::InterpretedStack;
use crate::mappings::Mappings;
use crate::registry::RUNTIMES;

/// Each language's code.
struct Languages(Vec<Codes>);

impl Languages {
    fn get(&mut self, runtime: u32) -> Option<&mut Codes> {
        self.0.iter_mut().find(|codes| codes.language.runtime() == runtime)
    }
}

/// The sampling thread's side of all interpreters.
pub struct Interpreters {
    languages: Languages,
    attachments: Attachments,
    /// Reused from one sample to the next, for its memory.
    stack: InterpretedStack,
}

impl Default for Interpreters {
    fn default() -> Self {
        let languages = Languages(RUNTIMES.iter().filter_map(|runtime| runtime.language()).map(Codes::new).collect());
        Self { languages, attachments: Attachments::default(), stack: InterpretedStack::default() }
    }
}

impl Interpreters {
    /// Looks for an interpreter among a process's opened files, for the kernel to be told of.
    pub fn attach(&mut self, pid: u32, start_stack: u64, mappings: &impl Mappings) {
        self.attachments.update(pid, start_stack, mappings);
    }

    /// What the kernel has yet to be told.
    pub fn take_new_attachments(&mut self) -> impl Iterator<Item = (Scope, Attachment)> {
        self.attachments.unsent.drain(..)
    }

    /// Takes the definitions out of a sample that has just arrived.
    pub fn define(&mut self, sample: &mut Sample) {
        for definition in sample.interpreted.definitions.drain(..) {
            if let Some(names) = self.languages.get(definition.runtime) {
                names.define(&definition.bytes);
            }
        }
    }

    /// Names a sample's interpreted stack, and says why if frames are missing. `trace` has its native ones.
    pub fn stack(&mut self, sample: &Sample, mappings: &impl Mappings, trace: &Trace) -> &InterpretedStack {
        self.stack.clear();
        match sample.interpreted.report {
            Some(report) => self.read_walk(report, &sample.interpreted.steps, mappings, trace),
            None => self.explain_missing_walk(sample, mappings, trace),
        }
        &self.stack
    }

    /// A failed walk truncates the stack only if the native frames show that there may have been interpreted ones.
    fn read_walk(&mut self, report: Report, steps: &[InterpreterFrame], mappings: &impl Mappings, trace: &Trace) {
        let Some(names) = self.languages.get(report.runtime) else { return };
        let (stack, native) = (&mut self.stack, &trace.frames[..]);
        let (failure, lacks_frames) = match report.verdict {
            verdict::ANY_THREAD if evidence::loops(mappings, native, report.runtime).is_empty() => return,
            // This verdict may have replaced that one.
            verdict::TOO_DEEP if trace.truncation.is_none() && evidence::interpreter(mappings, native).is_none() => {
                return;
            }
            verdict::COMPLETE | verdict::TOO_DEEP | verdict::UNKNOWN_THREAD | verdict::ANY_THREAD => {
                stack.truncation = (report.verdict == verdict::TOO_DEEP).then_some(Truncation::InterpreterDepth);
                let (is_named, has_every_run) = if pairing::is_by_order(report.runtime, steps) {
                    stack.fill_by_order(names, steps, mappings, trace)
                } else {
                    let (is_named, found_thread) =
                        (stack.fill(names, steps, None), report.verdict != verdict::UNKNOWN_THREAD);
                    (
                        is_named,
                        stack.is_cut() || !evidence::has_frameless_loop(mappings, native, &stack.items, found_thread),
                    )
                };
                if !has_every_run {
                    (Failure::FramelessLoop, true)
                } else if !is_named {
                    (Failure::Unnamed, false)
                } else if steps.is_empty() {
                    return;
                } else {
                    return names.count(Ok(()));
                }
            }
            verdict::NOT_RUNNING => (Failure::NotRunning, evidence::has_frameless_loop(mappings, native, &[], false)),
            verdict::UNREADABLE => (Failure::Unreadable, evidence::may_be_in_loop(mappings, trace)),
            verdict::TOO_MANY_THREADS => (Failure::TooManyThreads, evidence::may_be_in_loop(mappings, trace)),
            _ => (Failure::BadFrame, trace.truncation.is_some() || evidence::may_be_in_loop(mappings, trace)),
        };
        names.count(Err(failure));
        if lacks_frames {
            stack.truncation = Some(failure.truncation());
        }
    }

    /// The kernel had no attachment for the process. If the thread was in an interpreter of a known version, the
    /// attachment had not been sent yet or has been evicted from the kernel's LRU map, so it is sent again.
    fn explain_missing_walk(&mut self, sample: &Sample, mappings: &impl Mappings, trace: &Trace) {
        let Some(build) = evidence::interpreter(mappings, &trace.frames) else { return };
        let task = &sample.head.task;
        let failure = if build.attachment.is_some() {
            self.attachments.resend(task.pid, task.start_stack, mappings);
            Failure::Undetected
        } else {
            Failure::UnknownVersion
        };
        if let Some(names) = self.languages.get(build.runtime) {
            names.count(Err(failure));
        }
        self.stack.truncation = evidence::may_be_in_loop(mappings, trace).then(|| failure.truncation());
    }

    /// To be called about once a second.
    pub fn tick(&mut self) {
        self.languages.0.iter_mut().for_each(Codes::tick);
    }
}
