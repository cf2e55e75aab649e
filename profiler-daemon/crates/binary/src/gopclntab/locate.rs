//! Finds the table by way of `runtime.moduledata`, which points to it. The table's own section loses its name under
//! an external linker, and its header doesn't say where the code or the inlined calls are.

use object::elf::{self, Rela64};
use object::{LittleEndian as Le, pod};
use profiler_model::{ElfAddress, FileOffset};

use super::format::{GO_1_12, GO_1_13, GO_1_16, GO_1_18, GO_1_20};
use super::table::Table;
use crate::headers::{Headers, Section, read_bytes};
use crate::{ReadAt, arch};

/// The pointers of `runtime.moduledata` that are read, and which of them is the start of the code.
const MODULE_WORDS: usize = 44;
const MODULE_TEXT: usize = 22;
/// The start of the table: its version, under a pointer size of 8. The byte between them is left out.
const MAGIC_1_2: u64 = 0x0800_0000_ffff_fffb;
const MAGIC_1_16: u64 = 0x0800_0000_ffff_fffa;
const MAGIC_1_18: u64 = 0x0800_0000_ffff_fff0;
const MAGIC_1_20: u64 = 0x0800_0000_ffff_fff1;
/// The size of the header of Go 1.2, which the index follows.
const HEADER_1_2: u64 = 16;
/// Data is searched in windows of this many bytes, and only so far.
const WINDOW: u64 = 512 << 10;
const MAX_SEARCHED: u64 = 64 << 20;
const MAX_RELOCATIONS: u64 = 4 << 20;

impl Table {
    /// Returns nothing for a file without Go code, which its headers show.
    pub fn find(file: &(impl ReadAt + ?Sized), headers: &Headers) -> Option<Self> {
        let data = data_section(file, headers).filter(|_| headers.is_64)?;
        // lld leaves the pointers of position-independent code as zeroes, for the loader to fill in.
        [false, true].into_iter().find_map(|relocated| {
            (0..data.size.min(MAX_SEARCHED)).step_by(WINDOW as usize).find_map(|start| {
                let size = (data.size - start).min(WINDOW + 8 * MODULE_WORDS as u64);
                let bytes = read_bytes(file, FileOffset(data.offset.0.checked_add(start)?), size, u64::MAX).ok()?;
                let mut words: Vec<u64> = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
                if relocated {
                    relocate(file, headers, data.address.0.checked_add(start)?, &mut words);
                }
                words.array_windows().find_map(|module| {
                    from_module(file, headers, module).or_else(|| from_module_before_1_16(file, headers, module))
                })
            })
        })
    }
}

/// Where the module's description may be. Only Go has sections of these names, or a note of this one.
fn data_section(file: &(impl ReadAt + ?Sized), headers: &Headers) -> Option<Section> {
    if !headers.sections.is_empty() {
        return headers.section(".go.module").or_else(|| headers.section(".noptrdata")).cloned();
    }
    let notes = headers.segments.iter().filter(|segment| segment.kind == elf::PT_NOTE).take(4);
    let mut notes = notes.filter_map(|notes| read_bytes(file, notes.offset, notes.size, 4096).ok());
    notes.find(|notes| notes.windows(8).any(|kind_and_name| kind_and_name == b"\x04\0\0\0Go\0\0"))?;
    let data = headers.segments.iter().rfind(|it| it.kind == elf::PT_LOAD && it.flags & elf::PF_W != 0)?;
    Some(Section { address: data.address, offset: data.offset, size: data.size, ..Section::default() })
}

fn relocate(file: &(impl ReadAt + ?Sized), headers: &Headers, address: u64, words: &mut [u64]) -> Option<()> {
    const SIZE: u64 = size_of::<Rela64<Le>>() as u64;
    const AT_ONCE: u64 = 4096;
    let section = headers.section(".rela.dyn")?;
    let count = (section.size / SIZE).min(MAX_RELOCATIONS);
    for first in (0..count).step_by(AT_ONCE as usize) {
        let offset = FileOffset(section.offset.0.checked_add(first * SIZE)?);
        let bytes = read_bytes(file, offset, AT_ONCE.min(count - first) * SIZE, u64::MAX).ok()?;
        for relocation in pod::slice_from_all_bytes::<Rela64<Le>>(&bytes).ok()? {
            if relocation.r_type(Le, false) == arch::RELATIVE_RELOCATION
                && let Some(word) = words.get_mut((relocation.r_offset.get(Le).wrapping_sub(address) / 8) as usize)
            {
                *word = relocation.r_addend.get(Le) as u64;
            }
        }
    }
    Some(())
}

/// The module starts with the header's address, and then a slice of the names that follow the header.
fn from_module(file: &(impl ReadAt + ?Sized), headers: &Headers, module: &[u64; MODULE_WORDS]) -> Option<Table> {
    let [table, names_address, length, capacity, ..] = *module;
    let names_offset = names_address.wrapping_sub(table);
    if !(64..=256).contains(&names_offset) || length != capacity {
        return None;
    }
    let start = headers.offset_of(ElfAddress(table))?;
    let [magic, count, _, rest @ ..] = header::<9>(file, start)?;
    let (magic, quantum) = split_magic(magic)?;
    let (format, text, function_data, parts) = match magic {
        MAGIC_1_16 => (GO_1_16, 0, Some(0), rest.first_chunk()?),
        MAGIC_1_18 => (GO_1_18, module[MODULE_TEXT], function_data(&module[35..]), rest.last_chunk()?),
        MAGIC_1_20 => (GO_1_20, module[MODULE_TEXT], function_data(&module[37..]), rest.last_chunk()?),
        _ => return None,
    };
    let [names, units, files, pc_values, functions] = *parts;
    let part = |offset| start.0.checked_add(offset).map(FileOffset);
    Some(Table {
        format,
        quantum,
        text: ElfAddress(text),
        count: u32::try_from(count).ok()?.into(),
        names: part(names).filter(|_| names_offset == names)?,
        units: part(units)?,
        files: part(files)?,
        pc_values: part(pc_values)?,
        functions: part(functions)?,
        records: part(functions)?,
        function_data: function_data.map(ElfAddress),
        headers: without_sections(headers),
    })
}

/// Finds `gofunc` among the module's fields from `types` on. They have no version, so their values must tell.
fn function_data(fields: &[u64]) -> Option<u64> {
    match *fields {
        // Go 1.27: a length within the types stands between their bounds, and the place of the itabs after them.
        [types, length, end, _, _, _, gofunc, ..] if types < end && length <= end - types => Some(gofunc),
        [types, end, _, gofunc, ..] if types < end => Some(gofunc),
        _ => None,
    }
}

/// The module starts with slices of the whole table, of its index, and of its list of files.
fn from_module_before_1_16(
    file: &(impl ReadAt + ?Sized),
    headers: &Headers,
    module: &[u64; MODULE_WORDS],
) -> Option<Table> {
    let [table, length, capacity, index, _, _, files, ..] = *module;
    if index.wrapping_sub(table) != HEADER_1_2 || length != capacity {
        return None;
    }
    let start = headers.offset_of(ElfAddress(table))?;
    let [magic, count] = header(file, start)?;
    let (MAGIC_1_2, quantum) = split_magic(magic)? else { return None };
    Some(Table {
        // Only a section that came with Go 1.13 tells where the inlined calls are.
        format: if headers.section(".go.buildinfo").is_some() { GO_1_13 } else { GO_1_12 },
        quantum,
        text: ElfAddress(0),
        count: u32::try_from(count).ok()?.into(),
        names: start,
        units: headers.offset_of(ElfAddress(files))?,
        files: start,
        pc_values: start,
        functions: FileOffset(start.0.checked_add(HEADER_1_2)?),
        records: start,
        function_data: (!headers.sections.is_empty()).then_some(ElfAddress(0)),
        headers: without_sections(headers),
    })
}

/// The table's first word without the size of the smallest instruction, and that size.
fn split_magic(word: u64) -> Option<(u64, u64)> {
    let quantum = word >> 48 & 0xff;
    quantum.is_power_of_two().then_some((word ^ quantum << 48, quantum))
}

fn header<const N: usize>(file: &(impl ReadAt + ?Sized), start: FileOffset) -> Option<[u64; N]> {
    let mut header = [[0; 8]; N];
    file.read_at(start, header.as_flattened_mut()).ok()?;
    Some(header.map(u64::from_le_bytes))
}

fn without_sections(headers: &Headers) -> Headers {
    Headers { is_64: headers.is_64, sections: Vec::new(), segments: headers.segments.clone() }
}
