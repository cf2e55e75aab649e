//! Reads the objects on Ruby's heap.

use profiler_common::ruby::Layout;

use super::state::Walk;
use crate::arch::is_pointer;
use crate::memory::read_user;
use crate::runtimes::definition::Bytes;

/// The lowest bits of an object's flags.
const TYPE: u32 = 0x1f;
pub const CLASS: u32 = 0x02;
pub const MODULE: u32 = 0x03;
pub const STRING: u32 = 0x05;
pub const ARRAY: u32 = 0x07;
const IMEMO: u32 = 0x1a;
const MOVED: u32 = 0x1e;
/// The internal objects, whose kind is in further bits.
const IMEMO_TYPE: u32 = 0xf000 | TYPE;
pub const SVAR: u32 = 0x2000 | IMEMO;
pub const METHOD_ENTRY: u32 = 0x6000 | IMEMO;
pub const ISEQ: u32 = 0x7000 | IMEMO;

/// No slot on the heap is smaller.
const SLOT: usize = 40;
/// `RMoved.destination`.
const DESTINATION: u8 = 16;
/// `RSTRING_NOEMBED`, and with the opposite sense `RARRAY_EMBED_FLAG`.
const EMBED_FLAG: u32 = 0x2000;
/// `ID_ENTRY_UNIT`: the symbol table is an array of arrays, each with a string and a symbol for this many IDs.
const IDS_PER_ARRAY: u64 = 512;
/// An operator's ID is below this, and is its own serial number. Others have theirs above four bits of scope.
const OPERATOR_IDS: u64 = 512;

/// The type of the object that [`ruby_read`] has read.
#[inline(always)]
pub fn type_of(walk: &Walk) -> u32 {
    let flags = walk.scratch.int(0);
    flags & if flags & TYPE == IMEMO { IMEMO_TYPE } else { TYPE }
}

/// Reads the start of an object into the scratch space. It returns where that is now, or 0 if it is no object.
///
/// While the heap is being compacted, references still lead to where objects were.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn ruby_read(slot: u32, value: u64) -> u64 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    if !is_pointer(value) || !walk.scratch.read(slot, value, SLOT) {
        return 0;
    } else if type_of(walk) != MOVED {
        return value;
    }
    let moved = walk.scratch.word(DESTINATION);
    if walk.scratch.read(slot, moved, SLOT) { moved } else { 0 }
}

/// Like [`ruby_read`], for an object of one type.
#[inline(always)]
pub fn read_as(slot: u32, walk: &Walk, value: u64, wanted: u32) -> Option<u64> {
    Some(ruby_read(slot, value)).filter(|&address| address != 0 && type_of(walk) == wanted)
}

/// The bytes of a string.
#[inline(always)]
pub fn text(slot: u32, walk: &Walk, value: u64) -> Bytes {
    let Some(string) = read_as(slot, walk, value, STRING) else { return Bytes::default() };
    let (flags, size) = (walk.scratch.int(0), walk.scratch.word(16));
    if flags & EMBED_FLAG != 0 {
        Bytes { address: walk.scratch.word(24), size }
    } else if walk.attachment.layout::<Layout>().has_packed_strings != 0 {
        Bytes { address: string + 16, size: (flags >> 14 & 31).into() }
    } else {
        Bytes { address: string + 24, size }
    }
}

/// An element of an array, which must have it, or 0 if `value` is no array.
#[inline(always)]
pub fn element(slot: u32, walk: &Walk, value: u64, index: u64) -> u64 {
    let Some(array) = read_as(slot, walk, value, ARRAY) else { return 0 };
    let start = if walk.scratch.int(0) & EMBED_FLAG != 0 { array + 16 } else { walk.scratch.word(32) };
    read_user(slot, start.wrapping_add(index.wrapping_mul(8)))
}

/// The string that is an ID's name, or 0.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn ruby_id_name(slot: u32, id: u64) -> u64 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let offset = walk.attachment.layout::<Layout>().symbol_ids;
    let ids = if offset == 0 { 0 } else { read_user(slot, walk.attachment.address.wrapping_add_signed(offset.into())) };
    let serial = if id < OPERATOR_IDS { id } else { id >> 4 };
    element(slot, walk, element(slot, walk, ids, serial / IDS_PER_ARRAY), serial % IDS_PER_ARRAY * 2)
}
