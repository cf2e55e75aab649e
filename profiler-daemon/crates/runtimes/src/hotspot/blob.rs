//! What a `CodeBlob` is.

use std::ops::Range;

use super::code_cache::{Header, Identity, is_nmethod};
use super::layout::FrameLayout;
use super::nmethod::Nmethod;
use crate::jit::account::{Account, Charge};
use crate::jit::memory::Memory;
use crate::jit::proof::Seen;

pub enum Content {
    /// With its parts that are a `Codelet::Boundary`.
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

    pub fn is_adapter(&self) -> bool {
        self.is_stub("I2C/C2I adapters")
    }

    pub fn is_safepoint_stub(&self) -> bool {
        self.is_stub("SafepointBlob")
    }

    /// Whether it is in a stub whose name has this part.
    pub fn is_stub(&self, part: &str) -> bool {
        matches!(&self.content, Content::Stubs { name, .. } if name.contains(part))
    }
}
