//! Goes from a `MethodDesc` to the assembly and the rows that declare its method.
//!
//! A type's `MethodDesc`s lie in chunks. A chunk's header has the `MethodTable` and the upper 12 bits of the method's row,
//! and the `MethodDesc` has the lower 12.

use super::bytes::Bytes;
use super::layout::Layout;

const CLASSIFICATION: u64 = 7;
const DYNAMIC: u64 = 7;
const TOKEN_BITS: u32 = 12;
const ALIGNMENT: u64 = 8;

pub enum Method {
    Declared {
        module: u64,
        type_row: u64,
        row: u64,
    },
    /// A `DynamicMethod` or one of the runtime's IL stubs. It has no metadata, only a name.
    Dynamic(String),
}

impl Method {
    pub fn read(layout: &Layout, memory: Bytes<'_>, address: u64) -> Option<Self> {
        if memory.u16(address, layout.method_flags)? & CLASSIFICATION == DYNAMIC {
            return Some(Self::Dynamic(memory.utf8(memory.pointer(address, layout.method_name)?)?));
        }
        let [index] = memory.array(address, layout.method_index)?;
        let chunk = address.checked_sub(ALIGNMENT * u64::from(index) + layout.chunk_size)?;
        let part = |object, offset| Some(memory.u16(object, offset)? & ((1 << TOKEN_BITS) - 1));
        let row = part(chunk, layout.chunk_token)? << TOKEN_BITS | part(address, layout.method_token)?;
        let table = memory.pointer(chunk, layout.chunk_type)?;
        let flags = memory.u32(table, layout.type_flags)?;
        Some(match layout.version {
            Some(8) => {
                Self::Declared { module: module_in_8(layout, memory, table, flags)?, type_row: flags >> 16, row }
            }
            _ => Self::Declared { module: memory.pointer(table, layout.type_module)?, type_row: flags >> 8, row },
        })
    }
}

/// A `MethodTable` of .NET 8 has the module that it was loaded for. If another declares it, as it may a generic type, that is
/// in an optional slot. Each of the lowest five flags takes one such slot: first the two in the table's last 16 bytes, and
/// then those after the pointers to its virtual methods, of which there is one for eight methods.
fn module_in_8(layout: &Layout, memory: Bytes<'_>, table: u64, flags: u64) -> Option<u64> {
    const HAS_MODULE_OVERRIDE: u64 = 0x10;
    const VIRTUALS: u64 = 12;
    const FIRST_SLOT: u64 = 48;
    let offset = match u64::from((flags & (HAS_MODULE_OVERRIDE - 1)).count_ones()) {
        _ if flags & HAS_MODULE_OVERRIDE == 0 => layout.type_module,
        // The second flag always takes the second slot.
        1 if flags & 3 == 2 => FIRST_SLOT,
        slot @ (0 | 1) => FIRST_SLOT + 8 * slot,
        slot => FIRST_SLOT + 8 * (slot + memory.u16(table, VIRTUALS)?.div_ceil(8)),
    };
    memory.pointer(table, offset)
}
