//! A thread's interpreted stack, with names.

use std::borrow::Cow;

use profiler_common::interpreter::{InterpreterFrame, NO_POSITION, kind};
use profiler_model::{Outcome, Sample, Truncation};
use profiler_unwind::{Frame, Trace};

use super::codes::{Call, Codes};
use super::evidence;
use super::pairing::Pairing;
use super::splice::{self, INSIDE, Item, MixedFrame, Role};
use crate::mappings::Mappings;

/// The interpreted frames of one sample. For a thread that runs no interpreter it is empty.
#[derive(Default)]
pub struct InterpretedStack {
    /// Innermost first.
    pub(super) items: Vec<Item>,
    /// Why some or all are missing.
    pub(super) truncation: Option<Truncation>,
}

impl InterpretedStack {
    /// The verdict on the whole stack, of which `trace` is the native part.
    pub fn outcome(&self, trace: &Trace) -> Outcome {
        if self.truncation.is_some() { Outcome::Truncated } else { trace.outcome() }
    }

    /// Why the whole stack is truncated, if it is.
    pub fn truncation(&self, trace: &Trace) -> Option<Truncation> {
        trace.truncation.filter(|_| !self.is_cut()).or(self.truncation)
    }

    /// Gives `emit` the native and the interpreted frames in one order, innermost first. `native` are the frames of
    /// `trace`, or the outer ones of those.
    pub fn splice<'a>(
        &'a self,
        sample: &Sample,
        mappings: &impl Mappings,
        trace: &Trace,
        native: &'a [Frame],
        emit: impl FnMut(MixedFrame<'a>),
    ) {
        // The instruction that a crash happened at is worth keeping, even if it is the evaluation loop's.
        let is_fault = |frame: &Frame| sample.is_crash() && native.first() == Some(frame);
        let role = |frame: &Frame| if is_fault(frame) { Role::Other } else { evidence::role(mappings, frame) };
        splice::splice(native, trace.truncation.is_none(), &self.items, self.is_cut(), role, emit);
    }

    /// Whether the thread has interpreted frames, found or not.
    pub(crate) fn is_in_interpreter(&self) -> bool {
        !self.items.is_empty() || self.truncation.is_some()
    }

    /// Whether the items stop short of the thread's outermost call.
    pub(super) fn is_cut(&self) -> bool {
        self.truncation == Some(Truncation::InterpreterDepth)
    }

    pub(super) fn clear(&mut self) {
        self.items.clear();
        self.truncation = None;
    }

    /// Names steps whose runs have no addresses. It returns whether every call has a name, and every loop a run.
    pub(super) fn fill_by_order(
        &mut self,
        names: &mut Codes,
        steps: &[InterpreterFrame],
        mappings: &impl Mappings,
        trace: &Trace,
    ) -> (bool, bool) {
        let loops = evidence::loops(mappings, &trace.frames, names.language.runtime());
        let is_rooted = trace.truncation.is_none() && !trace.frames.contains(&Frame::GAP);
        let mut pairing = Pairing::new(steps, self.is_cut(), &loops, is_rooted);
        let mut steps = Cow::from(steps);
        // A JIT's code stores its place only when it calls a function.
        if loops.first().is_some_and(|innermost| evidence::is_generated(mappings, innermost)) {
            steps.to_mut().iter_mut().take(1).for_each(|innermost| innermost.position = NO_POSITION);
        }
        (self.fill(names, &steps, Some(&mut pairing)), pairing.is_sound)
    }

    /// Names the walker's steps. It returns whether every call has a name.
    pub(super) fn fill(
        &mut self,
        names: &mut Codes,
        steps: &[InterpreterFrame],
        mut pairing: Option<&mut Pairing<'_>>,
    ) -> bool {
        let (mut is_named, mut has_chains) = (true, false);
        self.items.extend(steps.iter().filter_map(|step| match step.kind {
            kind::ENTRY => Some(Item::Entry(step.subject)),
            kind::LOOP => Some(Item::Entry(pairing.as_mut()?.next_entry())),
            kind::OTHER_STACK => {
                pairing.as_mut()?.leave_stack();
                Some(Item::Entry(INSIDE))
            }
            kind::CALL => match names.call(step.subject, step.position) {
                Call::Named(location) => Some(Item::Call(location)),
                Call::Unnamed(location) => {
                    is_named = false;
                    Some(Item::Call(location))
                }
                Call::Hidden => None,
            },
            _ => {
                has_chains = true;
                None
            }
        }));
        // A run that was cut has the next loop. Otherwise the outermost calls are of C functions, and need none.
        if let Some(pairing) = pairing.filter(|_| matches!(self.items.last(), Some(Item::Call(_)))) {
            self.items.push(Item::Entry(if self.is_cut() { pairing.next_entry() } else { INSIDE }));
        }
        if has_chains {
            let is_cut = self.is_cut();
            splice::merge_chains(&mut self.items, is_cut);
        }
        is_named
    }
}
