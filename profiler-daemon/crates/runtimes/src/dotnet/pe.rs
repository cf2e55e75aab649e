//! An assembly's PE image in a process's memory. It is mapped section by section, or lies there as it does in its file.

use super::bytes::{Bytes, number, number_at};

const MAX_SECTIONS: u64 = 32;
const SECTION_SIZE: usize = 40;
const DEBUG_DIRECTORY: u64 = 6;
const CLI_DIRECTORY: u64 = 14;
const CLI_HEADER_SIZE: u64 = 72;
const DEBUG_ENTRY_SIZE: usize = 28;
const MAX_DEBUG_DIRECTORY: u64 = 16 * DEBUG_ENTRY_SIZE as u64;

/// An entry of the debug directory.
pub struct DebugEntry {
    pub kind: u64,
    pub address: u64,
    pub size: u64,
}

pub struct Pe {
    base: u64,
    directories: u64,
    /// The section headers of an image that lies as in its file.
    flat: Option<Vec<u8>>,
}

impl Pe {
    /// The image at `base`, and the address of its metadata. The layout is the one in which that is found.
    pub fn read(memory: Bytes<'_>, base: u64) -> Option<(Self, u64)> {
        let header = base + memory.u32(base, 0x3c).filter(|_| memory.array(base, 0) == Some(*b"MZ"))?;
        let count = memory.u16(header, 6).filter(|&count| count <= MAX_SECTIONS)?;
        let directories = header + 24 + if memory.u16(header, 24)? == 0x20b { 112 } else { 96 };
        let sections = memory.vec(header + 24 + memory.u16(header, 20)?, count * SECTION_SIZE as u64)?;
        [Some(sections), None].into_iter().find_map(|flat| {
            let image = Self { base, directories, flat };
            let (cli, _) = image.directory(memory, CLI_DIRECTORY)?;
            let metadata =
                image.address(memory.u32(cli, 8).filter(|_| memory.u32(cli, 0) == Some(CLI_HEADER_SIZE))?)?;
            (memory.array(metadata, 0)? == *b"BSJB").then_some((image, metadata))
        })
    }

    fn address(&self, relative: u64) -> Option<u64> {
        let Some(sections) = &self.flat else { return Some(self.base + relative) };
        sections.chunks(SECTION_SIZE).find_map(|section| {
            let [start, size, offset] = [12, 16, 20].map(|at| number(&section[at..at + 4]));
            Some(self.base + offset + relative.checked_sub(start).filter(|&within| within < size)?)
        })
    }

    fn directory(&self, memory: Bytes<'_>, index: u64) -> Option<(u64, u64)> {
        Some((self.address(memory.u32(self.directories, 8 * index)?)?, memory.u32(self.directories, 8 * index + 4)?))
    }

    pub fn debug_entries(&self, memory: Bytes<'_>) -> Vec<DebugEntry> {
        let directory = self.directory(memory, DEBUG_DIRECTORY);
        let entries = directory.and_then(|(address, size)| memory.vec(address, size.min(MAX_DEBUG_DIRECTORY)));
        let entry = |entry: &[u8]| {
            let address = self.address(number_at(entry, 20, 4)?)?;
            Some(DebugEntry { kind: number_at(entry, 12, 4)?, size: number_at(entry, 16, 4)?, address })
        };
        entries.unwrap_or_default().chunks(DEBUG_ENTRY_SIZE).filter_map(entry).collect()
    }
}
