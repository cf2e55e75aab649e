//! Finds the table by way of `runtime.moduledata`, which points to it. The table's own section loses its name under
//! an external linker, and its header doesn't say where the code or the inlined calls are.

use object::elf::{self, Rela64};
use object::{LittleEndian as Le, pod};

use super::{GO_1_18, GO_1_20, Table};
use crate::binary::ReadAt;
use crate::binary::headers::{Headers, Section, read_bytes};
use crate::model::{ElfAddress, FileOffset};

/// The pointers of `runtime.moduledata` that are read, and which of them is the start of the code.
const MODULE_WORDS: usize = 41;
const MODULE_TEXT: usize = 22;
/// Data is searched in windows of this many bytes, and only so far.
const WINDOW: u64 = 512 << 10;
const MAX_SEARCHED: u64 = 64 << 20;
const MAX_RELOCATIONS: u64 = 4 << 20;

/// See [`Table::find`].
pub fn table(file: &(impl ReadAt + ?Sized), headers: &Headers) -> Option<Table> {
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
            // The header's address, then a slice of the names that follow it: an address, a length and a capacity.
            let looks_right =
                |it: &&[u64; MODULE_WORDS]| (64..=256).contains(&it[1].wrapping_sub(it[0])) && it[2] == it[3];
            words.array_windows().filter(looks_right).find_map(|module| from_module(file, headers, module))
        })
    })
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
            if relocation.r_type(Le, false) == elf::R_X86_64_RELATIVE
                && let Some(word) = words.get_mut((relocation.r_offset.get(Le).wrapping_sub(address) / 8) as usize)
            {
                *word = relocation.r_addend.get(Le) as u64;
            }
        }
    }
    Some(())
}

fn from_module(file: &(impl ReadAt + ?Sized), headers: &Headers, module: &[u64; MODULE_WORDS]) -> Option<Table> {
    let start = headers.offset_of(ElfAddress(module[0]))?;
    let mut header = [[0; 8]; 9];
    file.read_at(start, header.as_flattened_mut()).ok()?;
    let [magic, count, _, _, names, units, files, pc_values, functions] = header.map(u64::from_le_bytes);
    // The version, under an instruction size of 1 and a pointer size of 8.
    let layout = match magic {
        0x0801_0000_ffff_fff0 => GO_1_18,
        0x0801_0000_ffff_fff1 => GO_1_20,
        _ => return None,
    };
    let part = |offset| start.0.checked_add(offset).map(FileOffset);
    // The module's layout has no version. If the bounds of the types aren't just before, the field has moved.
    let &[types, types_end, _, function_data] = module.get(..=layout.module_gofunc)?.last_chunk()?;
    Some(Table {
        layout,
        text: ElfAddress(module[MODULE_TEXT]),
        count: u32::try_from(count).ok()?.into(),
        names: part(names).filter(|_| module[1].wrapping_sub(module[0]) == names)?,
        units: part(units)?,
        files: part(files)?,
        pc_values: part(pc_values)?,
        functions: part(functions)?,
        function_data: headers.offset_of(ElfAddress(function_data)).filter(|_| types < types_end),
    })
}
