//! Finds what the code cache holds at an address.
//!
//! The cache is a few `CodeHeap`s, each divided into segments. A block is a run of segments: a `HeapBlock` header and then
//! a `CodeBlob`. The segment map has a byte for each segment: 0 at a block's start, and otherwise a distance to go back.

use std::ops::Range;

use super::vm_structs::VmStructs;
use crate::jit::memory::{Field, Memory};

/// A segmented code cache has three.
const MAX_HEAPS: u64 = 8;
/// In the segment map: a segment that has never been allocated.
const UNUSED_SEGMENT: u8 = 0xff;
/// A hop goes back by up to 254 segments, but by fewer where free blocks were merged.
const MAX_HOPS: usize = 4096;
/// The part of the segment map that one read takes.
const MAP_WINDOW: u64 = 512;

struct Heap {
    /// All that is reserved for it, which never changes.
    addresses: Range<u64>,
    segment_map: u64,
    log2_segment_size: u64,
}

/// What tells a blob from any other that has had, or will have, its address. The JVM never reuses a compile id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Identity {
    /// The address of a C string, such as `nmethod`.
    pub name: u64,
    pub size: u64,
    /// This and the next mean something only in an `nmethod`. The method is 0 once the code is dead.
    pub method: u64,
    pub compile_id: u64,
}

/// The start of a `CodeBlob`.
pub struct Header {
    pub address: u64,
    pub identity: Identity,
    /// As many bytes as an `nmethod`'s header has.
    pub bytes: Vec<u8>,
}

pub struct CodeCache {
    heaps: Vec<Heap>,
    block_used: Field,
    block_header_size: usize,
    nmethod_size: usize,
    blob_name: Field,
    blob_size: Field,
    method: Field,
    compile_id: Field,
}

impl CodeCache {
    /// `None` if the tables lack a field, or the JVM has not made its heaps yet.
    pub fn read(tables: &VmStructs, memory: Memory<'_>) -> Option<Self> {
        let heaps = heap_addresses(tables, memory)?.into_iter().map(|heap| {
            let space = |space, end| memory.field(heap, tables.nested(space, end)?);
            let start = space("CodeHeap::_memory", "VirtualSpace::_low_boundary")?;
            Some(Heap {
                addresses: start..space("CodeHeap::_memory", "VirtualSpace::_high_boundary")?,
                segment_map: space("CodeHeap::_segmap", "VirtualSpace::_low_boundary")?,
                log2_segment_size: memory.field(heap, tables.field("CodeHeap::_log2_segment_size")?)?.min(63),
            })
        });
        Some(Self {
            heaps: heaps.collect::<Option<_>>()?,
            block_used: tables.nested("HeapBlock::_header", "HeapBlock::Header::_used")?,
            block_header_size: tables.size("HeapBlock")?,
            nmethod_size: tables.size("nmethod")?,
            blob_name: tables.field("CodeBlob::_name")?,
            blob_size: tables.field("CodeBlob::_size")?,
            method: tables.any_field(&["nmethod::_method", "CompiledMethod::_method"])?,
            compile_id: tables.field("nmethod::_compile_id")?,
        })
    }

    pub fn contains(&self, address: u64) -> bool {
        self.heaps.iter().any(|heap| heap.addresses.contains(&address))
    }

    /// The blob that holds `address`. The inner `None` is an address that is free.
    pub fn find(&self, memory: Memory<'_>, address: u64) -> Option<Option<Header>> {
        let heap = self.heaps.iter().find(|heap| heap.addresses.contains(&address))?;
        let Some(block) = heap.block_at(memory, address)? else { return Some(None) };
        let header = self.header(memory, block.checked_add(self.block_header_size as u64)?)?;
        Some(header.filter(|header| address.wrapping_sub(header.address) < header.identity.size))
    }

    /// The blob that starts at `address`. The inner `None` is a block that has been freed.
    pub fn header(&self, memory: Memory<'_>, address: u64) -> Option<Option<Header>> {
        let block = address.checked_sub(self.block_header_size as u64)?;
        let mut bytes = memory.bytes(block, self.block_header_size + self.nmethod_size)?;
        if self.block_used.of(&bytes)? == 0 {
            return Some(None);
        }
        bytes.drain(..self.block_header_size);
        let [name, size, method, compile_id] =
            [self.blob_name, self.blob_size, self.method, self.compile_id].map(|field| field.of(&bytes));
        let identity = Identity { name: name?, size: size?, method: method?, compile_id: compile_id? };
        Some(Some(Header { address, identity, bytes }))
    }
}

/// Whether a blob of this name is an `nmethod`: compiled Java, or the wrapper of a native method.
pub fn is_nmethod(name: &str) -> bool {
    matches!(name, "nmethod" | "native nmethod")
}

fn heap_addresses(tables: &VmStructs, memory: Memory<'_>) -> Option<Vec<u64>> {
    if let Some(only) = tables.field("CodeCache::_heap") {
        return Some(vec![memory.field(0, only)?]);
    }
    let array = memory.field(0, tables.field("CodeCache::_heaps")?)?;
    let count = memory.field(array, tables.any_field(&["GrowableArrayBase::_len", "GenericGrowableArray::_len"])?)?;
    let heaps = memory.field(array, tables.field("GrowableArray<int>::_data")?)?;
    (0..count.min(MAX_HEAPS)).map(|index| memory.element(heaps, index)).collect()
}

impl Heap {
    /// The start of the block that holds `address`. The inner `None` is a segment that is in no block.
    fn block_at(&self, memory: Memory<'_>, address: u64) -> Option<Option<u64>> {
        let mut segment = (address - self.addresses.start) >> self.log2_segment_size;
        let (mut first, mut window) = (u64::MAX, Vec::new());
        for _ in 0..MAX_HOPS {
            if segment < first {
                first = segment.saturating_sub(MAP_WINDOW - 1);
                window = memory.bytes(self.segment_map.checked_add(first)?, (segment - first) as usize + 1)?;
            }
            match window[(segment - first) as usize] {
                0 => return Some(Some(self.addresses.start + (segment << self.log2_segment_size))),
                UNUSED_SEGMENT => return Some(None),
                distance => segment = segment.checked_sub(distance.into())?,
            }
        }
        None
    }
}
