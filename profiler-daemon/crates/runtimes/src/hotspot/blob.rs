//! What a `CodeBlob` is, and what is known of one address in it.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use profiler_model::Location;
use profiler_unwind::Rule;

use super::arch::Steps;
use super::code_cache::{Header, Identity, is_nmethod};
use super::layout::FrameLayout;
use super::nmethod::Nmethod;
use super::stubs::Codelet;
use crate::jit::account::{Account, Charge};
use crate::jit::memory::Memory;
use crate::jit::proof::Seen;

pub enum Content {
    /// With its parts that are a [`Codelet::Boundary`].
    Interpreter(Vec<Range<u64>>),
    Compiled(Nmethod),
    /// The code that calls a native method. It has no `PcDesc`s.
    NativeWrapper(u64),
    /// With the entry points that it is known to have, and their names.
    Stubs {
        name: String,
        entries: Vec<(u64, Box<str>)>,
    },
}

pub struct Blob {
    pub addresses: Range<u64>,
    pub identity: Identity,
    pub seen: Seen,
    /// In bytes, with the return address. It is 0 if its frames have no fixed size.
    pub frame_size: u64,
    /// From its first instruction to where its frame is complete.
    pub prologue: Range<u64>,
    pub content: Content,
    _charge: Charge,
}

impl Blob {
    pub fn read(
        layout: &FrameLayout,
        memory: Memory<'_>,
        header: &Header,
        seen: Seen,
        account: &Account,
    ) -> Option<Self> {
        let Header { address, identity, .. } = *header;
        let (name, addresses) = (memory.c_string(identity.name)?, address..address.checked_add(identity.size)?);
        let (content, bytes) = match &*name {
            "Interpreter" => (Content::Interpreter(memory.in_pages(|it| layout.stubs.boundaries(it))?), 0),
            "nmethod" => {
                let nmethod = layout.nmethod.read(memory, header)?;
                let bytes = nmethod.size();
                (Content::Compiled(nmethod), bytes)
            }
            _ if is_nmethod(&name) => (Content::NativeWrapper(identity.method), 0),
            _ => {
                let has_entries = name.starts_with("StubRoutines");
                let entries =
                    if has_entries { memory.in_pages(|it| layout.stubs.entries(it, &addresses)) } else { Vec::new() };
                let bytes = 64 * entries.len();
                (Content::Stubs { name, entries }, bytes)
            }
        };
        let frame_size = u64::try_from(layout.frame_size.signed(&header.bytes)?).unwrap_or(0).checked_mul(8)?;
        let code = layout.nmethod.code(header)?;
        let prologue = code..code.wrapping_add_signed(layout.frame_complete.signed(&header.bytes)?);
        let _charge = account.charge(size_of::<Self>() + 64 + bytes);
        Some(Self { addresses, identity, seen, frame_size, prologue, content, _charge })
    }

    /// Whether `identity` is its own. A stub's is short, and code follows it that may be patched.
    pub fn is(&self, identity: Identity) -> bool {
        match self.content {
            Content::Compiled(_) | Content::NativeWrapper(_) => identity == self.identity,
            _ => (identity.name, identity.size) == (self.identity.name, self.identity.size),
        }
    }
}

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

    pub fn is_adapter(&self) -> bool {
        self.is_stub("I2C/C2I adapters")
    }

    pub fn is_safepoint_stub(&self) -> bool {
        self.is_stub("SafepointBlob")
    }

    /// Whether it is in a stub whose name has this part.
    pub fn is_stub(&self, part: &str) -> bool {
        matches!(&self.blob.content, Content::Stubs { name, .. } if name.contains(part))
    }

    /// Whether a Java method can return here. Only that which enters a continuation is called by a native wrapper.
    pub fn takes_java_returns(&self) -> bool {
        !matches!(self.place, Place::Compiled | Place::Stub)
    }
}
