//! ECMA-335 metadata, which assemblies and portable PDBs both consist of. Only the rows that are asked for are read.
//!
//! The crates for this format (`dotscope`, `clrmeta`, `windows-metadata`) all need the whole of it in memory. That is
//! megabytes for each large assembly, where a name takes a few hundred bytes of reads.

use std::ops::Range;

use super::bytes::{Bytes, number};
use super::schema::{self, DOCUMENT, METHOD_DEBUG_INFORMATION, METHOD_DEF, NESTED_CLASS, TYPE_DEF};

/// The tables that are read.
const KEPT: [usize; 5] = [TYPE_DEF, METHOD_DEF, NESTED_CLASS, DOCUMENT, METHOD_DEBUG_INFORMATION];
const MAX_COLUMNS: usize = 6;
const MAX_STREAMS: u64 = 16;
/// The sequence points of a method of 10,000 statements.
const MAX_BLOB: u64 = 64 << 10;
const MAX_NESTING: usize = 16;
/// The lowest three bits of a type's flags are its visibility, and all from this one on are those of nested types.
const NESTED_PUBLIC: u64 = 2;

#[derive(Clone, Copy, Default)]
struct Table {
    address: u64,
    rows: u64,
    widths: [u8; MAX_COLUMNS],
}

impl Table {
    fn row_size(&self) -> u64 {
        self.widths.iter().copied().map(u64::from).sum()
    }
}

/// Where its parts are.
#[derive(Default)]
pub struct Metadata {
    tables: [Table; KEPT.len()],
    strings: Range<u64>,
    blobs: Range<u64>,
    /// Where a PDB has its ID.
    pub pdb_id: Option<u64>,
}

/// A method as its compiler has called it.
#[derive(Debug, PartialEq, Eq)]
pub struct Declaration {
    pub namespace: String,
    /// The outermost first.
    pub types: Vec<String>,
    pub method: String,
}

/// Takes a compressed integer off `bytes`, and gives it with the number of its bits.
pub fn compressed(bytes: &mut &[u8]) -> Option<(u64, u32)> {
    let (size, bits) = *[(1, 7), (2, 14), (4, 29)].get(bytes.first()?.leading_ones() as usize)?;
    let own = bytes.split_off(..size)?;
    Some((own.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)) & ((1 << bits) - 1), bits))
}

impl Metadata {
    pub fn read(source: Bytes<'_>, root: u64) -> Option<Self> {
        let streams = root + 16 + source.u32(root, 12).filter(|_| source.array(root, 0) == Some(*b"BSJB"))?;
        let (mut metadata, mut header) = (Self::default(), streams + 4);
        for _ in 0..source.u16(streams, 2)?.min(MAX_STREAMS) {
            let (start, name) = (root + source.u32(header, 0)?, source.utf8(header + 8)?);
            let addresses = start..start + source.u32(header, 4)?;
            match &*name {
                "#~" | "#-" => metadata.read_tables(source, start)?,
                "#Strings" => metadata.strings = addresses,
                "#Blob" => metadata.blobs = addresses,
                "#Pdb" => metadata.pdb_id = Some(start),
                _ => {}
            }
            header += 8 + (name.len() as u64 + 1).next_multiple_of(4);
        }
        Some(metadata)
    }

    fn read_tables(&mut self, source: Bytes<'_>, stream: u64) -> Option<()> {
        let ([large_heaps], valid) = (source.array(stream, 6)?, source.u64(stream, 8)?);
        let present = || (0..64).filter(|table| valid >> table & 1 != 0);
        let (counts, mut rows) = (source.vec(stream + 24, 4 * u64::from(valid.count_ones()))?, [0; 64]);
        present().zip(counts.chunks(4)).for_each(|(table, count)| rows[table] = number(count));
        let mut address = stream + 24 + counts.len() as u64;
        for (index, columns) in present().map_while(|index| Some((index, schema::columns(index)?))) {
            let mut table = Table { address, rows: rows[index], widths: [0; _] };
            table.widths.iter_mut().zip(columns).for_each(|(width, column)| *width = column.width(large_heaps, &rows));
            address += table.rows * table.row_size();
            if let Some(slot) = KEPT.iter().position(|&kept| kept == index) {
                self.tables[slot] = table;
            }
        }
        Some(())
    }

    fn table(&self, index: usize) -> Table {
        KEPT.iter().position(|&kept| kept == index).map(|slot| self.tables[slot]).unwrap_or_default()
    }

    /// The columns of a row. Rows count from 1.
    pub fn row(&self, source: Bytes<'_>, table: usize, row: u64) -> Option<[u64; MAX_COLUMNS]> {
        let table = Some(self.table(table)).filter(|table| (1..=table.rows).contains(&row))?;
        let bytes = source.vec(table.address + (row - 1) * table.row_size(), table.row_size())?;
        let mut rest = &bytes[..];
        Some(table.widths.map(|width| number(rest.split_off(..width.into()).unwrap_or_default())))
    }

    fn string(&self, source: Bytes<'_>, index: u64) -> Option<String> {
        source.utf8(Some(self.strings.start + index).filter(|address| self.strings.contains(address))?)
    }

    pub fn blob(&self, source: Bytes<'_>, index: u64) -> Option<Vec<u8>> {
        let address = self.blobs.start + index;
        let prefix = source.vec(address, self.blobs.end.checked_sub(address)?.min(4))?;
        let mut rest = &prefix[..];
        let (length, _) = compressed(&mut rest).filter(|(length, _)| *length <= MAX_BLOB)?;
        source.vec(address + (prefix.len() - rest.len()) as u64, length)
    }

    /// The type that encloses a nested one. The table is sorted by the latter.
    fn enclosing(&self, source: Bytes<'_>, nested: u64) -> Option<u64> {
        let mut rows = 1..self.table(NESTED_CLASS).rows + 1;
        while !rows.is_empty() {
            let middle = rows.start.midpoint(rows.end);
            match self.row(source, NESTED_CLASS, middle)? {
                [own, enclosing, ..] if own == nested => return Some(enclosing),
                [own, ..] if own < nested => rows.start = middle + 1,
                _ => rows.end = middle,
            }
        }
        None
    }

    /// It is `None` unless the type has the method, which proves that both rows belong to this metadata.
    pub fn declaration(&self, source: Bytes<'_>, mut owner: u64, method: u64) -> Option<Declaration> {
        let mut row = self.row(source, TYPE_DEF, owner)?;
        let is_last = owner == self.table(TYPE_DEF).rows;
        let end = if is_last { u64::MAX } else { self.row(source, TYPE_DEF, owner + 1)?[5] };
        let [_, _, name, ..] = self.row(source, METHOD_DEF, method).filter(|_| (row[5]..end).contains(&method))?;
        let mut types = vec![self.string(source, row[1])?];
        while row[0] & 7 >= NESTED_PUBLIC {
            owner = self.enclosing(source, owner).filter(|_| types.len() < MAX_NESTING)?;
            row = self.row(source, TYPE_DEF, owner)?;
            types.insert(0, self.string(source, row[1])?);
        }
        Some(Declaration { namespace: self.string(source, row[2])?, types, method: self.string(source, name)? })
    }
}
