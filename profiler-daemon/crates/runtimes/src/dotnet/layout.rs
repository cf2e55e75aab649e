//! The offsets in one runtime's objects: from its descriptor, and from a table where that has none.

use super::arch::LOCK_EXCESS;
use super::bytes::Bytes;
use super::descriptor::Descriptor;

/// What a runtime's file shows.
#[derive(Clone, Copy)]
pub struct Exports {
    /// Its major version, which a private build does not have.
    pub version: Option<u32>,
    pub descriptor: Option<u64>,
    /// `g_dacTable`, a list of addresses for debuggers. The first is that of the range section map.
    pub dac_table: u64,
}

/// The descriptor of .NET 9 does not cover code, and .NET 8 has none. Nor has every single-file program.
const COMMON: &[(&str, u64)] = &[
    ("RangeSectionFragment.Next", 0),
    ("RangeSectionFragment.RangeSection", 24),
    ("RangeSection.RangeBegin", 0),
    ("RangeSection.RangeEndOpen", 8),
    ("RangeSection.Flags", 16),
    ("RangeSection.R2RModule", 32),
    ("RangeSection.HeapList", 40),
    ("CodeHeapListNode.MapBase", 32),
    ("CodeHeapListNode.HeaderMap", 40),
    ("RealCodeHeader.MethodDesc", 24),
    ("RealCodeHeader.NumUnwindInfos", 32),
    ("RealCodeHeader.UnwindInfos", 36),
    ("HashMap.Buckets", 16),
    ("ReadyToRunInfo.ReadyToRunHeader", 16),
    ("ReadyToRunInfo.CompositeInfo", 40),
    ("MethodDesc.Flags3AndTokenRemainder", 0),
    ("MethodDesc.ChunkIndex", 2),
    ("MethodDesc.Flags", 6),
    ("MethodDescChunk.!", 24),
    ("MethodDescChunk.MethodTable", 0),
    ("MethodDescChunk.FlagsAndTokenRange", 18),
    ("MethodTable.MTFlags2", 8),
    ("MethodTable.Module", 24),
];

/// The offset of a field of .NET 8 or 9, from that on x86-64 and the number of locks that precede the field.
const fn after_locks(offset: u64, locks: u64) -> u64 {
    offset + locks * LOCK_EXCESS
}

/// The offsets that differ between .NET 8, 9 and 10.
const BY_VERSION: &[(&str, [Option<u64>; 3])] = &[
    ("DynamicMethodDesc.MethodName", [Some(24), Some(32), Some(32)]),
    ("Module.Base", [None, Some(after_locks(288, 1)), Some(224)]),
    ("Module.Path", [None, Some(after_locks(272, 1)), Some(200)]),
    ("Module.ReadyToRunInfo", [Some(after_locks(1152, 5)), Some(after_locks(984, 4)), Some(704)]),
    ("ReadyToRunInfo.EntryPointToMethodDescMap", [Some(after_locks(432, 1)), Some(after_locks(432, 1)), Some(360)]),
];
/// The way from a `Module` of .NET 8 through its `PEAssembly` and `PEImage`, to its image's base and to its path.
const BASE_IN_8: &[u64] = &[after_locks(272, 1), 8, 120, 8];
const PATH_IN_8: &[u64] = &[after_locks(272, 1), 8, 16];

pub struct Layout {
    pub version: Option<u32>,
    /// The address of the range section map.
    pub range_map: u64,
    pub fragment_next: u64,
    pub fragment_section: u64,
    pub section_start: u64,
    pub section_end: u64,
    pub section_flags: u64,
    pub section_module: u64,
    pub section_heap: u64,
    pub heap_base: u64,
    pub heap_nibbles: u64,
    pub header_method: u64,
    pub header_count: u64,
    pub header_functions: u64,
    pub method_token: u64,
    pub method_index: u64,
    pub method_flags: u64,
    pub method_name: u64,
    pub chunk_size: u64,
    pub chunk_type: u64,
    pub chunk_token: u64,
    pub type_flags: u64,
    pub type_module: u64,
    pub module_base: Box<[u64]>,
    pub module_path: Box<[u64]>,
    pub module_precompiled: u64,
    pub precompiled_composite: u64,
    pub precompiled_header: u64,
    pub precompiled_methods: u64,
    pub map_buckets: u64,
}

impl Layout {
    /// It is `None` for a version that is not known, and until the runtime has started.
    pub fn read(memory: Bytes<'_>, exports: &Exports) -> Option<Self> {
        let descriptor = exports.descriptor.and_then(|address| Descriptor::read(memory, address));
        let contract = |name| descriptor.as_ref()?.contract(name);
        let contracts = ["ExecutionManager", "RuntimeTypeSystem", "Loader"].map(contract);
        let (column, range_map) = match (exports.version, contracts) {
            (_, [Some(1 | 2), Some(1), Some(1)]) => {
                (None, descriptor.as_ref()?.address(memory, "ExecutionManagerCodeRangeMapAddress")?)
            }
            (Some(version @ 8..=10), [None, None | Some(1), None | Some(1)]) => {
                (Some(version as usize - 8), memory.pointer(exports.dac_table, 0)?)
            }
            _ => return None,
        };
        let listed = |name| {
            let (column, common) = (column?, COMMON.iter().find(|(own, _)| *own == name));
            common.map(|(_, offset)| *offset).or_else(|| BY_VERSION.iter().find(|(own, _)| *own == name)?.1[column])
        };
        let offset = |name| descriptor.as_ref().and_then(|it| it.offset(name)).or_else(|| listed(name));
        let chain = |name, in_8: &[u64]| Some(if column == Some(0) { in_8.into() } else { [offset(name)?].into() });
        Some(Self {
            version: exports.version,
            range_map,
            fragment_next: offset("RangeSectionFragment.Next")?,
            fragment_section: offset("RangeSectionFragment.RangeSection")?,
            section_start: offset("RangeSection.RangeBegin")?,
            section_end: offset("RangeSection.RangeEndOpen")?,
            section_flags: offset("RangeSection.Flags")?,
            section_module: offset("RangeSection.R2RModule")?,
            section_heap: offset("RangeSection.HeapList")?,
            heap_base: offset("CodeHeapListNode.MapBase")?,
            heap_nibbles: offset("CodeHeapListNode.HeaderMap")?,
            header_method: offset("RealCodeHeader.MethodDesc")?,
            header_count: offset("RealCodeHeader.NumUnwindInfos")?,
            header_functions: offset("RealCodeHeader.UnwindInfos")?,
            method_token: offset("MethodDesc.Flags3AndTokenRemainder")?,
            method_index: offset("MethodDesc.ChunkIndex")?,
            method_flags: offset("MethodDesc.Flags")?,
            method_name: offset("DynamicMethodDesc.MethodName")?,
            chunk_size: offset("MethodDescChunk.!")?,
            chunk_type: offset("MethodDescChunk.MethodTable")?,
            chunk_token: offset("MethodDescChunk.FlagsAndTokenRange")?,
            type_flags: offset("MethodTable.MTFlags2")?,
            type_module: offset("MethodTable.Module")?,
            module_base: chain("Module.Base", BASE_IN_8)?,
            module_path: chain("Module.Path", PATH_IN_8)?,
            module_precompiled: offset("Module.ReadyToRunInfo")?,
            precompiled_composite: offset("ReadyToRunInfo.CompositeInfo")?,
            precompiled_header: offset("ReadyToRunInfo.ReadyToRunHeader")?,
            precompiled_methods: offset("ReadyToRunInfo.EntryPointToMethodDescMap")?,
            map_buckets: offset("HashMap.Buckets")?,
        })
    }
}
