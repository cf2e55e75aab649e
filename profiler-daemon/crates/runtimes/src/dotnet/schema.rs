//! The columns of the metadata tables of ECMA-335, II.22, and of a portable PDB's first two.
//!
//! Tables lie back to back, so finding one takes the row sizes of all before it.

use self::Column::{Blob, Coded, Fixed, Guid, Row, Text};

pub const TYPE_DEF: usize = 0x02;
pub const METHOD_DEF: usize = 0x06;
pub const NESTED_CLASS: usize = 0x29;
pub const DOCUMENT: usize = 0x30;
pub const METHOD_DEBUG_INFORMATION: usize = 0x31;

#[derive(Clone, Copy)]
pub enum Column {
    /// So many bytes of constants.
    Fixed(u8),
    Text,
    Guid,
    Blob,
    /// An index into this table.
    Row(usize),
    /// An index into one of these tables, with so many bits that say which.
    Coded(u32, &'static [usize]),
}

const TYPE_DEF_OR_REF: Column = Coded(2, &[0x02, 0x01, 0x1b]);
const METHOD_DEF_OR_REF: Column = Coded(1, &[0x06, 0x0a]);
const IMPLEMENTATION: Column = Coded(2, &[0x26, 0x23, 0x27]);
const HAS_CUSTOM_ATTRIBUTE: Column = Coded(
    5,
    &[0, 1, 2, 4, 6, 8, 9, 0x0a, 0x0e, 0x11, 0x14, 0x17, 0x1a, 0x1b, 0x20, 0x23, 0x26, 0x27, 0x28, 0x2a, 0x2b, 0x2c],
);

/// It is `None` for a table that is not needed to find those that are read.
pub fn columns(table: usize) -> Option<&'static [Column]> {
    Some(match table {
        0x00 => &[Fixed(2), Text, Guid, Guid, Guid],                // Module
        0x01 => &[Coded(2, &[0x00, 0x1a, 0x23, 0x01]), Text, Text], // TypeRef
        TYPE_DEF => &[Fixed(4), Text, Text, TYPE_DEF_OR_REF, Row(0x04), Row(0x06)], // TypeDef
        0x04 | 0x17 => &[Fixed(2), Text, Blob],                     // Field, Property
        METHOD_DEF => &[Fixed(4), Fixed(4), Text, Blob, Row(0x08)], // MethodDef
        0x08 => &[Fixed(4), Text],                                  // Param
        0x09 => &[Row(0x02), TYPE_DEF_OR_REF],                      // InterfaceImpl
        0x0a => &[Coded(3, &[0x02, 0x01, 0x1a, 0x06, 0x1b]), Text, Blob], // MemberRef
        0x0b => &[Fixed(2), Coded(2, &[0x04, 0x08, 0x17]), Blob],   // Constant
        0x0c => &[HAS_CUSTOM_ATTRIBUTE, Coded(3, &[0x06, 0x0a]), Blob], // CustomAttribute
        0x0d => &[Coded(1, &[0x04, 0x08]), Blob],                   // FieldMarshal
        0x0e => &[Fixed(2), Coded(2, &[0x02, 0x06, 0x20]), Blob],   // DeclSecurity
        0x0f => &[Fixed(6), Row(0x02)],                             // ClassLayout
        0x10 | 0x1d => &[Fixed(4), Row(0x04)],                      // FieldLayout, FieldRVA
        0x11 | 0x1b => &[Blob],                                     // StandAloneSig, TypeSpec
        0x12 => &[Row(0x02), Row(0x14)],                            // EventMap
        0x14 => &[Fixed(2), Text, TYPE_DEF_OR_REF],                 // Event
        0x15 => &[Row(0x02), Row(0x17)],                            // PropertyMap
        0x18 => &[Fixed(2), Row(0x06), Coded(1, &[0x14, 0x17])],    // MethodSemantics
        0x19 => &[Row(0x02), METHOD_DEF_OR_REF, METHOD_DEF_OR_REF], // MethodImpl
        0x1a => &[Text],                                            // ModuleRef
        0x1c => &[Fixed(2), Coded(1, &[0x04, 0x06]), Text, Row(0x1a)], // ImplMap
        0x20 => &[Fixed(16), Blob, Text, Text],                     // Assembly
        0x23 => &[Fixed(12), Blob, Text, Text, Blob],               // AssemblyRef
        0x26 => &[Fixed(4), Text, Blob],                            // File
        0x27 => &[Fixed(8), Text, Text, IMPLEMENTATION],            // ExportedType
        0x28 => &[Fixed(8), Text, IMPLEMENTATION],                  // ManifestResource
        NESTED_CLASS => &[Row(0x02), Row(0x02)],
        DOCUMENT => &[Blob, Guid, Blob, Guid],
        METHOD_DEBUG_INFORMATION => &[Row(DOCUMENT), Blob],
        _ => return None,
    })
}

impl Column {
    /// Its bytes, given the flags for large heaps and the number of rows in each table.
    pub fn width(self, large_heaps: u8, rows: &[u64; 64]) -> u8 {
        let is_wide = match self {
            Fixed(width) => return width,
            Text => large_heaps & 1 != 0,
            Guid => large_heaps & 2 != 0,
            Blob => large_heaps & 4 != 0,
            Row(table) => rows[table] >= 1 << 16,
            Coded(bits, tables) => tables.iter().any(|&table| rows[table] >= 1 << (16 - bits)),
        };
        if is_wide { 4 } else { 2 }
    }
}
