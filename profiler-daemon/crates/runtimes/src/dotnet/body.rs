//! The machine code of a method, whether the JIT has compiled it or it was precompiled.

use std::ops::Range;

use super::arch;
use super::bytes::{Bytes, number};

/// The main part of a method, or one of its handlers, which are called funclets and have frames of their own.
#[derive(Clone, PartialEq, Eq)]
pub struct RuntimeFunction {
    pub addresses: Range<u64>,
    /// The address of its unwind codes, with their header.
    pub unwind_info: u64,
}

impl RuntimeFunction {
    /// The size of a table's entry. That has offsets of 4 bytes: first of its start, and last of its unwind codes.
    pub const SIZE: u64 = arch::ENTRY_SIZE;

    /// The function of an entry whose offsets count from `base`.
    pub fn read(memory: Bytes<'_>, entry: &[u8], base: u64) -> Option<Self> {
        let [start, unwind_info] = [entry.first_chunk::<4>()?, entry.last_chunk()?].map(|it| base + number(it));
        Some(Self { addresses: start..arch::function_end(memory, entry, base)?, unwind_info })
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
