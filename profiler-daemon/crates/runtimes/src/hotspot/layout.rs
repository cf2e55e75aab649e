//! All the offsets that are used of one JVM.

use std::ops::RangeInclusive;

use super::code_cache::CodeCache;
use super::method::MethodLayout;
use super::nmethod::NmethodLayout;
use super::stubs::StubLayout;
use super::vm_structs::VmStructs;
use crate::jit::memory::{Field, Memory};

/// The tables give offsets, but not the formats of frames, scopes and line tables. Those are known for these versions.
const VERSIONS: RangeInclusive<u64> = 8..=25;

/// What tells which method's code is at an address, in any version.
pub struct Layout {
    pub code_cache: CodeCache,
    pub method: MethodLayout,
    /// `None` in a version that is not known.
    pub frames: Option<FrameLayout>,
}

/// What else unwinding needs.
pub struct FrameLayout {
    pub version: u64,
    /// In words, with the return address.
    pub frame_size: Field,
    pub frame_complete: Field,
    pub nmethod: NmethodLayout,
    pub stubs: StubLayout,
}

impl Layout {
    /// `None` if the tables lack a field, or the JVM has not made its code cache yet.
    pub fn read(tables: &VmStructs, memory: Memory<'_>) -> Option<Self> {
        let version = tables.version(memory)?;
        Some(Self {
            code_cache: CodeCache::read(tables, memory)?,
            method: MethodLayout::new(tables, version)?,
            frames: FrameLayout::new(tables, version).filter(|_| VERSIONS.contains(&version)),
        })
    }
}

impl FrameLayout {
    fn new(tables: &VmStructs, version: u64) -> Option<Self> {
        Some(Self {
            version,
            frame_size: tables.field("CodeBlob::_frame_size")?,
            frame_complete: tables.field("CodeBlob::_frame_complete_offset")?,
            nmethod: NmethodLayout::new(tables, version)?,
            stubs: StubLayout::new(tables)?,
        })
    }
}
