//! The machine code of a method, whether the JIT has compiled it or it was precompiled.

use std::ops::Range;

use super::bytes::number;

/// The main part of a method, or one of its handlers, which are called funclets and have frames of their own.
#[derive(Clone, PartialEq, Eq)]
pub struct RuntimeFunction {
    pub addresses: Range<u64>,
    /// The address of its `UNWIND_INFO`.
    pub unwind_info: u64,
}

impl RuntimeFunction {
    pub const SIZE: u64 = 12;

    /// The entries of a table, whose addresses count from `base`.
    pub fn all(table: &[u8], base: u64) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator {
        table.chunks_exact(Self::SIZE as usize).map(move |entry| {
            let [start, end, unwind_info] = [0, 4, 8].map(|at| base + number(&entry[at..at + 4]));
            Self { addresses: start..end, unwind_info }
        })
    }
}

/// Where the offsets of a method's IL are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DebugInfo {
    /// The first word of this header points at them.
    InHeader(u64),
    /// In an image's array, which is at this address.
    InImage {
        array: u64,
        index: u64,
    },
    None,
}

/// One function of a method.
#[derive(Clone, PartialEq, Eq)]
pub struct Body {
    /// Where the method's main part starts.
    pub start: u64,
    pub function: RuntimeFunction,
    /// The address of its `MethodDesc`.
    pub method: Option<u64>,
    pub debug_info: DebugInfo,
}

/// What a section has at an address.
pub enum Found {
    Method(Body),
    Stub,
}
