//! What is known of one address in the code cache.

use std::sync::{Arc, OnceLock};

use profiler_model::Location;
use profiler_unwind::Rule;

use super::arch::Steps;
use super::blob::{Blob, Content};
use super::nmethod::Nmethod;
use super::stubs::Codelet;
use crate::jit::account::Charge;

/// What kind of address a [`PcInfo`] is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Interpreter(Codelet),
    /// In an `nmethod`, a call or a safepoint that has a `PcDesc`. The frame has just its fixed size there.
    Call,
    /// Any other address in an `nmethod`.
    Compiled,
    /// Where a frame returns to that is to be deoptimized. Its own address is this far above its stack pointer.
    DeoptHandler(u64),
    NativeWrapper,
    /// Where Java code returns to a stub through which native code has called it.
    Upcall,
    /// Where a virtual thread's outermost frame on the stack returns to. Its callers are still in the heap.
    ReturnBarrier,
    Stub,
}

/// Innermost first.
pub type Frames = Arc<[Arc<Location>]>;

/// One address in the code cache.
pub struct PcInfo {
    pub blob: Arc<Blob>,
    pub place: Place,
    /// It is `None` if they could not be read, and empty in the interpreter.
    pub frames: Option<Frames>,
    /// Whether a call ends here, once that has been needed.
    pub follows_call: OnceLock<bool>,
    /// What the instructions around it do to the stack, likewise.
    pub steps: OnceLock<Steps>,
    /// The rules that all its paths suggest, likewise.
    pub rules: OnceLock<Box<[Rule]>>,
    pub _charge: Charge,
}

impl PcInfo {
    /// Whether it is in the code of a method, as opposed to a stub.
    pub fn is_java(&self) -> bool {
        !matches!(self.blob.content, Content::Stubs { .. })
    }

    pub fn nmethod(&self) -> Option<&Nmethod> {
        if let Content::Compiled(nmethod) = &self.blob.content { Some(nmethod) } else { None }
    }

    /// Whether a Java method can return here. Only that which enters a continuation is called by a native wrapper.
    pub fn takes_java_returns(&self) -> bool {
        !matches!(self.place, Place::Compiled | Place::Stub)
    }
}
