//! Finds precompiled code in a ReadyToRun image.
//!
//! The image lists its functions by address. Before the runtime first calls a method, it notes the method's entry point in
//! a hash table. A funclet follows its method, and is not in that table.

use std::ops::Range;

use super::body::{Body, DebugInfo, Found, RuntimeFunction};
use super::bytes::{Bytes, number};
use super::layout::Layout;

const SIGNATURE: [u8; 4] = *b"RTR\0";
const MAX_SECTIONS: u64 = 64;
const RUNTIME_FUNCTIONS: u64 = 102;
const DEBUG_INFO: u64 = 105;
const DELAY_LOAD_THUNKS: u64 = 106;
const HOT_COLD_MAP: u64 = 120;
const MAX_FUNCLETS: u64 = 256;
/// A bucket has four keys and then four values. The first value's highest bit says that a key has gone on to another.
const BUCKET: u64 = 64;
const MAX_PROBES: u32 = 64;

pub struct Image {
    base: u64,
    functions: Range<u64>,
    thunks: Range<u64>,
    debug_info: Option<u64>,
    /// The functions from this index on are the cold parts of methods, which they do not follow.
    first_cold: u64,
    /// Where the pointer to the hash table's buckets is.
    buckets: u64,
}

impl Image {
    /// Several modules share a composite image, and its table.
    pub fn read(layout: &Layout, memory: Bytes<'_>, base: u64, module: u64) -> Option<Self> {
        let info = memory.follow(module, &[layout.module_precompiled, layout.precompiled_composite])?;
        let header = memory.pointer(info, layout.precompiled_header)?;
        let count =
            memory.u32(header, 12).filter(|&it| it <= MAX_SECTIONS && memory.array(header, 0) == Some(SIGNATURE))?;
        let sections = memory.vec(header + 16, 12 * count)?;
        let section = |kind| {
            let entry = sections.chunks(12).find(|entry| number(&entry[..4]) == kind)?;
            let start = base + number(&entry[4..8]);
            Some(start..start + number(&entry[8..]))
        };
        let cold = section(HOT_COLD_MAP).filter(|map| !map.is_empty());
        Some(Self {
            base,
            functions: section(RUNTIME_FUNCTIONS)?,
            thunks: section(DELAY_LOAD_THUNKS).unwrap_or_default(),
            debug_info: section(DEBUG_INFO).map(|section| section.start),
            first_cold: cold.map_or(Some(u64::MAX), |map| memory.u32(map.start, 0))?,
            buckets: info + layout.precompiled_methods + layout.map_buckets,
        })
    }

    fn function(&self, memory: Bytes<'_>, index: u64) -> Option<RuntimeFunction> {
        let entry = memory.vec(self.functions.start + index * RuntimeFunction::SIZE, RuntimeFunction::SIZE)?;
        RuntimeFunction::read(memory, &entry, self.base)
    }

    fn start(&self, memory: Bytes<'_>, index: u64) -> Option<u64> {
        Some(self.base + memory.u32(self.functions.start, index * RuntimeFunction::SIZE)?)
    }

    /// The `MethodDesc` whose code starts at `entry`. The table is doubly hashed, and its first bucket holds its size.
    fn method_at(memory: Bytes<'_>, buckets: u64, size: u32, entry: u64) -> Option<Option<u64>> {
        let step = 1 + ((entry >> 5) as u32).wrapping_add(1) % (size - 1);
        for probe in 0..MAX_PROBES.min(size) {
            let index = ((entry >> 2) as u32).wrapping_add(probe.wrapping_mul(step)) % size;
            let bucket = memory.array::<{ BUCKET as usize }>(buckets, BUCKET * (u64::from(index) + 1))?;
            let word = |slot: usize| number(&bucket[8 * slot..][..8]);
            if let Some(slot) = (0..4).find(|&slot| word(slot) == entry) {
                return Some(Some(word(4 + slot) << 1));
            }
            if word(4) >> 63 == 0 {
                return Some(None);
            }
        }
        None
    }

    /// The index, the start and the `MethodDesc` of the method that has the function at `index`.
    fn owner(&self, memory: Bytes<'_>, index: u64) -> Option<(u64, u64, u64)> {
        let buckets = memory.pointer(self.buckets, 0).filter(|_| index < self.first_cold)?;
        let size = u32::try_from(memory.u64(buckets, 0)?).ok().filter(|&size| size > 1)?;
        for index in (index.saturating_sub(MAX_FUNCLETS)..=index).rev() {
            let start = self.start(memory, index)?;
            if let Some(method) = Self::method_at(memory, buckets, size, start)? {
                // A table that has grown meanwhile has been freed, and may have seemed to lack a later entry.
                return (memory.pointer(self.buckets, 0)? == buckets).then_some((index, start, method));
            }
        }
        None
    }

    pub fn find(&self, memory: Bytes<'_>, address: u64) -> Option<Found> {
        if self.thunks.contains(&address) {
            return Some(Found::Stub);
        }
        let (mut index, mut end) = (0, (self.functions.end - self.functions.start) / RuntimeFunction::SIZE);
        while index + 1 < end {
            let middle = index.midpoint(end);
            if self.start(memory, middle)? <= address { index = middle } else { end = middle }
        }
        let Some(function) = Some(self.function(memory, index)?).filter(|it| it.addresses.contains(&address)) else {
            return Some(Found::Stub);
        };
        let owner = self.owner(memory, index);
        let debug_info = self.debug_info.zip(owner).map(|(array, (index, ..))| DebugInfo::InImage { array, index });
        Some(Found::Method(Body {
            start: owner.map_or(function.addresses.start, |(_, start, _)| start),
            function,
            method: owner.map(|(.., method)| method),
            debug_info: debug_info.unwrap_or(DebugInfo::None),
        }))
    }
}
