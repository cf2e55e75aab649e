//! An assembly's PE image in a process's memory. It is mapped section by section, or lies there as it does in its file.

use object::pe::{
    IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR, IMAGE_DIRECTORY_ENTRY_DEBUG, ImageCor20Header, ImageDataDirectory,
    ImageDebugDirectory, ImageDosHeader, ImageNtHeaders32, ImageNtHeaders64, ImageSectionHeader,
};
use object::read::pe::ImageNtHeaders;
use object::{LittleEndian as LE, pod};

use super::bytes::Bytes;

/// No assembly is smaller, and this holds the headers of 15 sections. Compilers make four at most.
const HEADERS_SIZE: u64 = 1024;
const MAX_DEBUG_ENTRIES: usize = 16;

/// An entry of the debug directory.
pub struct DebugEntry {
    pub kind: u32,
    pub address: u64,
    pub size: u64,
}

pub struct Pe {
    base: u64,
    debug: Option<ImageDataDirectory>,
    /// The section headers of an image that lies as in its file.
    flat: Option<Vec<ImageSectionHeader>>,
}

impl Pe {
    /// The image at `base`, and the address of its metadata. The layout is the one in which that is found.
    pub fn read(memory: Bytes<'_>, base: u64) -> Option<(Self, u64)> {
        let headers = memory.vec(base, HEADERS_SIZE)?;
        Self::parse::<ImageNtHeaders64>(memory, base, &headers)
            .or_else(|| Self::parse::<ImageNtHeaders32>(memory, base, &headers))
    }

    fn parse<H: ImageNtHeaders>(memory: Bytes<'_>, base: u64, headers: &[u8]) -> Option<(Self, u64)> {
        let mut offset = ImageDosHeader::parse(headers).ok()?.nt_headers_offset().into();
        let (nt_headers, directories) = H::parse(headers, &mut offset).ok()?;
        let sections = nt_headers.sections(headers, offset).ok()?.iter().copied().collect();
        let cli = directories.get(IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR)?.virtual_address.get(LE);
        [Some(sections), None].into_iter().find_map(|flat| {
            let image = Self { base, debug: directories.get(IMAGE_DIRECTORY_ENTRY_DEBUG).copied(), flat };
            let bytes = memory.vec(image.address(cli)?, size_of::<ImageCor20Header>() as u64)?;
            let (cli, _) = pod::from_bytes::<ImageCor20Header>(&bytes).ok()?;
            let metadata = image.address(cli.meta_data.virtual_address.get(LE))?;
            let is_found = cli.cb.get(LE) as usize == bytes.len() && memory.array(metadata, 0)? == *b"BSJB";
            is_found.then_some((image, metadata))
        })
    }

    fn address(&self, relative: u32) -> Option<u64> {
        let offset = match &self.flat {
            Some(sections) => sections.iter().find_map(|section| section.pe_file_range_at(relative))?.0,
            None => relative,
        };
        Some(self.base + u64::from(offset))
    }

    pub fn debug_entries(&self, memory: Bytes<'_>) -> Option<Vec<DebugEntry>> {
        let (relative, size) = self.debug?.address_range();
        let count = (size as usize / size_of::<ImageDebugDirectory>()).min(MAX_DEBUG_ENTRIES);
        let bytes = memory.vec(self.address(relative)?, (count * size_of::<ImageDebugDirectory>()) as u64)?;
        let entry = |entry: &ImageDebugDirectory| {
            let address = self.address(entry.address_of_raw_data.get(LE))?;
            Some(DebugEntry { kind: entry.typ.get(LE), size: entry.size_of_data.get(LE).into(), address })
        };
        Some(pod::slice_from_all_bytes(&bytes).ok()?.iter().filter_map(entry).collect())
    }
}
