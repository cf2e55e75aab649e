//! Reads `gHotSpotVMStructs` and `gHotSpotVMTypes`, which give the offset of each field and the size of each type.
//!
//! Each is an array that ends with an entry whose type has no name. Further symbols give the layout of an entry.

use foldhash::HashMap;

use crate::jit::memory::{Field, Memory};
use crate::plugin::ElfFile;

/// OpenJDK has about 900 fields and 800 types.
const MAX_ENTRIES: u64 = 8192;
/// An entry has 48 bytes at most.
const MAX_STRIDE: u64 = 256;
/// The largest type whose objects are read has 376 bytes.
const MAX_SIZE: u64 = 1024;
/// The types whose fields are used. Those of the others are not read.
const OWNERS: [&str; 21] = [
    "AbstractInterpreter",
    "Abstract_VM_Version",
    "CodeBlob",
    "CodeCache",
    "CodeHeap",
    "CompiledMethod",
    "ConstMethod",
    "ConstantPool",
    "GenericGrowableArray",
    "GrowableArray",
    "HeapBlock",
    "InstanceKlass",
    "InterpreterCodelet",
    "Klass",
    "Method",
    "PcDesc",
    "StubQueue",
    "StubRoutines",
    "Symbol",
    "VirtualSpace",
    "nmethod",
];

/// The array, the size of an entry, and where an entry has its type's name. Then the columns that are read.
const FIELD_SYMBOLS: [&str; 8] = [
    "gHotSpotVMStructs",
    "gHotSpotVMStructEntryArrayStride",
    "gHotSpotVMStructEntryTypeNameOffset",
    "gHotSpotVMStructEntryFieldNameOffset",
    "gHotSpotVMStructEntryTypeStringOffset",
    "gHotSpotVMStructEntryIsStaticOffset",
    "gHotSpotVMStructEntryOffsetOffset",
    "gHotSpotVMStructEntryAddressOffset",
];
const TYPE_SYMBOLS: [&str; 4] = [
    "gHotSpotVMTypes",
    "gHotSpotVMTypeEntryArrayStride",
    "gHotSpotVMTypeEntryTypeNameOffset",
    "gHotSpotVMTypeEntrySizeOffset",
];

/// The addresses of [`FIELD_SYMBOLS`] and [`TYPE_SYMBOLS`].
pub struct Symbols {
    pub fields: [u64; 8],
    pub types: [u64; 4],
}

fn try_map<T, const N: usize>(items: [T; N], map: impl Fn(T) -> Option<u64>) -> Option<[u64; N]> {
    items.into_iter().map(map).collect::<Option<Vec<_>>>()?.try_into().ok()
}

impl Symbols {
    pub fn find(file: &ElfFile<'_>) -> Option<Self> {
        let address = |name| Some(file.symbol(name)?.0.0);
        Some(Self { fields: try_map(FIELD_SYMBOLS, address)?, types: try_map(TYPE_SYMBOLS, address)? })
    }

    pub fn relocated(&self, bias: u64) -> Self {
        let relocate = |address: u64| address.wrapping_add(bias);
        Self { fields: self.fields.map(relocate), types: self.types.map(relocate) }
    }
}

#[derive(Default)]
pub struct VmStructs {
    /// By `Type::_field`. The offset of a static one is its address.
    fields: HashMap<String, Field>,
    sizes: HashMap<String, u64>,
}

impl VmStructs {
    pub fn read(memory: Memory<'_>, symbols: &Symbols) -> Option<Self> {
        let (value, mut tables) = (|symbol| memory.pointer(symbol), Self::default());
        let [array, stride, type_name, name, type_string, is_static, offset, address] = try_map(symbols.fields, value)?;
        for_each_entry(memory, [array, stride, type_name], |entry, owner| {
            let text = |column| memory.c_string(Field::pointer(column).of(entry)?);
            let is_static = Field { offset: is_static, size: 4 }.of(entry)? != 0;
            let offset = Field::pointer(if is_static { address } else { offset }).of(entry)?;
            let size = size_of_type(&text(type_string).unwrap_or_default());
            tables.fields.insert(format!("{owner}::{}", text(name)?), Field { offset, size });
            Some(())
        })?;
        let [array, stride, type_name, size] = try_map(symbols.types, value)?;
        for_each_entry(memory, [array, stride, type_name], |entry, name| {
            tables.sizes.insert(name.into(), Field::pointer(size).of(entry)?);
            Some(())
        })?;
        Some(tables)
    }

    pub fn field(&self, name: &str) -> Option<Field> {
        self.fields.get(name).copied()
    }

    /// The field by the first of its names that this version has.
    pub fn any_field(&self, names: &[&str]) -> Option<Field> {
        names.iter().find_map(|name| self.field(name))
    }

    /// The field `inner` of the member `outer`.
    pub fn nested(&self, outer: &str, inner: &str) -> Option<Field> {
        Some(self.field(inner)?.within(self.field(outer)?.offset))
    }

    /// The fields whose names start with `prefix`, without that.
    pub fn fields_with<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, Field)> {
        self.fields.iter().filter_map(move |(name, field)| Some((name.strip_prefix(prefix)?, *field)))
    }

    pub fn size(&self, name: &str) -> Option<usize> {
        self.sizes.get(name).filter(|size| (1..=MAX_SIZE).contains(size)).map(|&size| size as usize)
    }

    /// The Java version, such as 21.
    pub fn version(&self, memory: Memory<'_>) -> Option<u64> {
        let major = memory.field(0, self.field("Abstract_VM_Version::_vm_major_version")?)?;
        // Before 9, HotSpot had numbers of its own, and no security version.
        match self.field("Abstract_VM_Version::_vm_security_version") {
            None => major.checked_sub(17),
            Some(_) => Some(major),
        }
    }
}

/// Any type that is not listed is taken for a pointer.
fn size_of_type(name: &str) -> usize {
    match name {
        "bool" | "u1" => 1,
        "u2" | "int16_t" | "unsigned short" => 2,
        "int" | "u4" => 4,
        _ => 8,
    }
}

/// Calls `visit` with each entry of one of the [`OWNERS`], and with that type's name.
fn for_each_entry(
    memory: Memory<'_>,
    [array, stride, type_name]: [u64; 3],
    mut visit: impl FnMut(&[u8], &str) -> Option<()>,
) -> Option<()> {
    let mut owner = (0, String::new());
    for index in 0..MAX_ENTRIES {
        let entry = memory.bytes(array.checked_add(index.checked_mul(stride)?)?, stride.min(MAX_STRIDE) as usize)?;
        match Field::pointer(type_name).of(&entry)? {
            0 => break,
            name if name != owner.0 => owner = (name, memory.c_string(name).unwrap_or_default()),
            _ => {}
        }
        if OWNERS.iter().any(|wanted| owner.1.starts_with(wanted)) {
            visit(&entry, &owner.1)?;
        }
    }
    Some(())
}
