//! What is known of one address in code. It is relative to the address, so that processes can share it.

use std::sync::{Arc, OnceLock};

use crate::instructions::{Call, Confidence, Role};
use crate::rule::Rule;

/// Where an address's bytes came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// An ELF file.
    #[default]
    File,
    /// A function in one that its runtime has a table for. That is exact, so nothing else is tried.
    Runtime,
    /// The process's memory, where they were generated.
    Generated,
    /// The process's memory, since the file could not be read.
    Unreadable,
    /// Nowhere: there was no time to read them.
    Unavailable,
}

/// The frames of an interpreter's generated code, which has no table and keeps no frame pointer.
#[derive(Clone, Copy, Debug)]
pub enum JitEntry {
    /// They hold nothing but pushed registers, as YJIT's do.
    PushOnly,
    /// The callee jumps to that code, which runs in its frame, as PHP's does. That frame is as it is at the return address
    /// which lies this far from the call's last byte.
    InCallee(i32),
}

/// What is known of one address.
#[derive(Debug, Default)]
pub struct PcInfo {
    /// Where the bytes came from.
    pub origin: Origin,
    /// For a return address, what precedes it.
    pub call: Call,
    /// What is special about it.
    pub role: Role,
    /// Whether a [`JitUnwinder`](crate::JitUnwinder) is to be asked first.
    pub is_managed: bool,
    /// For a return address, the generated code that its call may have entered.
    pub jit_entry: Option<JitEntry>,
    /// The rule in a table.
    pub rule: Option<Arc<Rule>>,
    /// How far back its function starts, if a table says so.
    pub function_offset: Option<u32>,
    /// What its instructions show, once that has been needed.
    pub exits: OnceLock<Box<[Exit]>>,
}

impl PcInfo {
    /// Whether this could be a live return address.
    pub(crate) fn may_be_returned_to(&self) -> bool {
        self.call != Call::None
            || matches!(self.role, Role::SignalReturn | Role::FiberRoot)
            || self.role == Role::Root && self.origin == Origin::Runtime
    }
}

/// A way out of a function, found by following its instructions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exit {
    /// How sure it is.
    pub confidence: Confidence,
    /// The caller's registers, if it is right.
    pub rule: Arc<Rule>,
}
