//! Finds the entry of `.eh_frame` or `.debug_frame` for an address, reading as little of the file as it can.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use gimli::{BaseAddresses, CieOrFde, DebugFrame, EhFrame, EndianSlice, LittleEndian, UnwindSection};
use object::{CompressedData, CompressionFormat, elf};
use profiler_model::{ElfAddress, FileOffset};
use profiler_support::metrics;
use prometheus::IntGauge;

use super::ReadAt;
use super::headers::{Headers, Section, read_bytes};

/// A table without a header has to be read whole once, to be indexed.
const MAX_INDEXED_SECTION: u64 = 32 << 20;
/// The memory for all such indexes. A file that does not fit is unwound by its instructions.
const MAX_INDEX_BYTES: i64 = 64 << 20;
/// The longest entries in real programs have some 100 KB.
const MAX_ENTRY: u64 = 1 << 20;
/// The start of `.eh_frame_hdr` as every linker writes it: version 1, and 32-bit entries relative to the header.
const USUAL_HEADER: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
const HEADER_SIZE: u64 = 12;

static INDEX_BYTES: LazyLock<IntGauge> =
    LazyLock::new(|| metrics::gauge("unwind_index_bytes", "Memory that indexes of unwind tables take."));

/// Which section a table is. Their entries differ a little.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableKind {
    /// `.eh_frame`.
    Eh,
    /// `.debug_frame`.
    Debug,
}

/// One function's entry behind the common entry that it refers to: a whole table, as far as gimli can tell.
pub struct Fde {
    /// How to read it.
    pub kind: TableKind,
    /// Both entries.
    pub bytes: Vec<u8>,
    /// Where the function's entry starts in `bytes`.
    pub offset: usize,
    /// The address at which `bytes` would have to start for the entry's relative pointers to be right.
    pub address: u64,
}

impl Fde {
    /// The addresses of its function.
    pub fn function(&self) -> Option<Range<u64>> {
        let (bases, bytes) = (BaseAddresses::default().set_eh_frame(self.address), &self.bytes);
        let fde = match self.kind {
            TableKind::Eh => {
                EhFrame::new(bytes, LittleEndian).fde_from_offset(&bases, self.offset.into(), EhFrame::cie_from_offset)
            }
            TableKind::Debug => DebugFrame::new(bytes, LittleEndian).fde_from_offset(
                &bases,
                self.offset.into(),
                DebugFrame::cie_from_offset,
            ),
        };
        fde.ok().map(|fde| fde.initial_address()..fde.end_address())
    }
}

enum Finder {
    /// The sorted table in `.eh_frame_hdr`, which stays in the file.
    Header { address: ElfAddress, offset: FileOffset, count: u64 },
    /// Each function's start with its entry's place in the section, sorted.
    Index { section: ElfAddress, starts: Box<[(u64, u32)]> },
}

/// A way to find entries.
pub struct FrameTable {
    kind: TableKind,
    finder: Finder,
    /// `.debug_frame` itself, which may have been compressed or in another file.
    bytes: Box<[u8]>,
}

fn word(file: &(impl ReadAt + ?Sized), offset: u64) -> Option<u32> {
    let mut bytes = [0; 4];
    file.read_at(FileOffset(offset), &mut bytes).ok()?;
    Some(u32::from_le_bytes(bytes))
}

/// Takes the letters `B` and `G` out of each common entry's augmentation, since gimli refuses them. They have no data,
/// and say only that arm64 code signs with its second key, or tags its stack. `DW_CFA_nop` fills the entry up again.
fn drop_flag_augmentations(mut entries: &mut [u8], kind: TableKind) -> Option<()> {
    let common_id = if kind == TableKind::Eh { [0; 4] } else { [0xff; 4] };
    loop {
        let length = u32::from_le_bytes(*entries.first_chunk()?) as usize;
        let entry = entries.split_off_mut(..4 + length)?;
        // The augmentation follows the length, the id and the version.
        let is_common = entry.get(4..8) == Some(&common_id);
        let Some(rest) = entry.get_mut(9..).filter(|_| is_common) else { continue };
        for flag in *b"BG" {
            if let Some(at) = rest.iter().take_while(|&&letter| letter != 0).position(|&letter| letter == flag) {
                rest[at] = gimli::DW_CFA_nop.0;
                rest[at..].rotate_left(1);
            }
        }
    }
}

impl FrameTable {
    /// Registers this module's metric.
    pub fn declare_metrics() {
        LazyLock::force(&INDEX_BYTES);
    }

    /// The file's `.eh_frame`, by its header or else by its section.
    pub fn eh_frame(headers: &Headers, file: &dyn ReadAt) -> Option<Self> {
        if let Some(header) = headers.segment(elf::PT_GNU_EH_FRAME)
            && word(file, header.offset.0).map(u32::to_le_bytes) == Some(USUAL_HEADER)
        {
            let count = word(file, header.offset.0.checked_add(8)?)?.into();
            let finder = Finder::Header { address: header.address, offset: header.offset, count };
            return Some(Self { kind: TableKind::Eh, finder, bytes: Box::default() });
        }
        let section = headers.section(".eh_frame")?;
        let mut bytes = section.read(file, MAX_INDEXED_SECTION).ok()?;
        drop_flag_augmentations(&mut bytes, TableKind::Eh);
        let starts = index(&EhFrame::new(&bytes, LittleEndian), section.address);
        Self::indexed(TableKind::Eh, section.address, starts, Box::default())
    }

    /// The file's `.debug_frame`.
    pub fn debug_frame(headers: &Headers, file: &dyn ReadAt) -> Option<Self> {
        let mut bytes = inflate(headers.section(".debug_frame")?, file)?;
        drop_flag_augmentations(&mut bytes, TableKind::Debug);
        let starts = index(&DebugFrame::new(&bytes, LittleEndian), ElfAddress(0));
        Self::indexed(TableKind::Debug, ElfAddress(0), starts, bytes.into())
    }

    fn indexed(kind: TableKind, section: ElfAddress, starts: Box<[(u64, u32)]>, bytes: Box<[u8]>) -> Option<Self> {
        let table = Self { kind, finder: Finder::Index { section, starts }, bytes };
        INDEX_BYTES.add(table.memory());
        (INDEX_BYTES.get() <= profiler_support::capacity::scaled(MAX_INDEX_BYTES as usize) as i64).then_some(table)
    }

    fn memory(&self) -> i64 {
        let index = if let Finder::Index { starts, .. } = &self.finder { size_of_val(&**starts) } else { 0 };
        (index + self.bytes.len()) as i64
    }

    /// The entry of the last function that starts at or before `address`. That function may end before it.
    pub fn entry(&self, headers: &Headers, file: &dyn ReadAt, address: ElfAddress) -> Option<Fde> {
        let at = self.find(file, address)?;
        let read = |at: u64| match self.kind {
            TableKind::Eh => read_entry(file, headers.offset_of(ElfAddress(at))?.0),
            TableKind::Debug => read_entry(&*self.bytes, at),
        };
        let mut own = read(at)?;
        let link = u64::from(word(&*own, 4)?);
        let mut bytes = read(if self.kind == TableKind::Eh { at.checked_add(4)?.checked_sub(link)? } else { link })?;
        drop_flag_augmentations(&mut bytes, self.kind);
        let offset = bytes.len();
        let new_link = if self.kind == TableKind::Eh { offset as u32 + 4 } else { 0 };
        own.get_mut(4..8)?.copy_from_slice(&new_link.to_le_bytes());
        bytes.append(&mut own);
        Some(Fde { kind: self.kind, bytes, offset, address: at.wrapping_sub(offset as u64) })
    }

    /// The entry's address, or its offset in `.debug_frame`.
    fn find(&self, file: &dyn ReadAt, wanted: ElfAddress) -> Option<u64> {
        match &self.finder {
            Finder::Index { section, starts } => {
                let (_, offset) =
                    starts.get(starts.partition_point(|&(start, _)| start <= wanted.0).checked_sub(1)?)?;
                section.0.checked_add((*offset).into())
            }
            Finder::Header { address, offset, count } => {
                let field = |row: u64, column: u64| {
                    let relative = word(file, offset.0.checked_add(HEADER_SIZE + row * 8 + column * 4)?)?;
                    Some(address.0.wrapping_add_signed((relative as i32).into()))
                };
                let (mut low, mut high) = (0, *count);
                while low < high {
                    let middle = low.midpoint(high);
                    (low, high) = if field(middle, 0)? <= wanted.0 { (middle + 1, high) } else { (low, middle) };
                }
                field(low.checked_sub(1)?, 1)
            }
        }
    }
}

impl Drop for FrameTable {
    fn drop(&mut self) {
        INDEX_BYTES.sub(self.memory());
    }
}

fn read_entry(file: &(impl ReadAt + ?Sized), offset: u64) -> Option<Vec<u8>> {
    read_bytes(file, FileOffset(offset), u64::from(word(file, offset)?) + 4, MAX_ENTRY).ok()
}

fn index<'a>(section: &impl UnwindSection<EndianSlice<'a, LittleEndian>>, address: ElfAddress) -> Box<[(u64, u32)]> {
    let bases = BaseAddresses::default().set_eh_frame(address.0);
    let (mut entries, mut starts) = (section.entries(&bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        // Linkers leave the entries of functions that they discarded, with the address 0.
        if let CieOrFde::Fde(entry) = entry
            && let Ok(entry) = entry.parse(UnwindSection::cie_from_offset)
            && entry.initial_address() != 0
            && entry.len() != 0
        {
            starts.push((entry.initial_address(), entry.offset() as u32));
        }
    }
    starts.sort_unstable();
    starts.into()
}

fn inflate(section: &Section, file: &dyn ReadAt) -> Option<Vec<u8>> {
    let bytes = section.read(file, MAX_INDEXED_SECTION).ok()?;
    if section.flags & u64::from(elf::SHF_COMPRESSED) == 0 {
        return Some(bytes);
    }
    let format =
        if word(&*bytes, 0)? == elf::ELFCOMPRESS_ZSTD { CompressionFormat::Zstandard } else { CompressionFormat::Zlib };
    let uncompressed_size = u64::from(word(&*bytes, 8)?);
    let compressed = CompressedData { format, data: bytes.get(24..)?, uncompressed_size };
    (uncompressed_size <= MAX_INDEXED_SECTION).then(|| compressed.decompress().ok().map(Cow::into_owned))?
}
