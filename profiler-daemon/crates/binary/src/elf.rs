//! What is kept of an ELF file for as long as some process maps it.

use std::io;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use object::elf;
use profiler_model::{ElfAddress, FileOffset};

use super::debug_file::hex;
use super::headers::{Headers, Segment};
use super::{Fingerprint, FrameTable, ReadAt};

/// Where a 64-bit file's header has its entry point.
const ENTRY_OFFSET: FileOffset = FileOffset(24);

/// One content, however many paths and processes it has. It holds no descriptor.
pub struct Binary {
    /// A short stand-in for the fingerprint, never used for another.
    pub id: u64,
    /// Its identity.
    pub fingerprint: Fingerprint,
    /// In hexadecimal, or empty.
    pub build_id: String,
    /// Where a program starts.
    pub entry: ElfAddress,
    /// The segments, and the sections that hold unwind tables.
    pub headers: Headers,
    /// `.eh_frame`, found when it is first needed.
    pub eh_frame: OnceLock<Option<FrameTable>>,
    /// `.debug_frame`, from this file or its debug file, read when `.eh_frame` first lacks an address.
    pub debug_frame: OnceLock<Option<FrameTable>>,
    /// How many reads through [`super::Pages`] have failed.
    pub(super) failed_reads: AtomicU64,
}

impl Binary {
    /// Reads the headers.
    pub fn read(file: &dyn ReadAt, mut headers: Headers, fingerprint: Fingerprint) -> io::Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let mut entry = [0; 8];
        file.read_at(ENTRY_OFFSET, &mut entry)?;
        let build_id = headers.build_id(file).map(|id| hex(&id)).unwrap_or_default();
        headers.sections.retain(|section| section.name == ".eh_frame" || section.name == ".debug_frame");
        headers.sections.shrink_to_fit();
        headers
            .segments
            .retain(|segment| matches!(segment.kind, elf::PT_LOAD | elf::PT_DYNAMIC | elf::PT_GNU_EH_FRAME));
        Ok(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            fingerprint,
            build_id,
            entry: ElfAddress(u64::from_le_bytes(entry)),
            headers,
            eh_frame: OnceLock::new(),
            debug_frame: OnceLock::new(),
            failed_reads: AtomicU64::new(0),
        })
    }

    /// The result of `parse`, unless a read of the file failed meanwhile. It may then lack anything.
    pub fn unless_failed<T>(&self, parse: impl FnOnce() -> T) -> Option<T> {
        let before = self.failed_reads.load(Ordering::Relaxed);
        Some(parse()).filter(|_| self.failed_reads.load(Ordering::Relaxed) == before)
    }

    fn loads(&self) -> impl Iterator<Item = &Segment> {
        self.headers.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD)
    }

    /// From its first byte of code to its last, as the kernel notes them for an executable.
    pub fn code(&self) -> Range<u64> {
        let code = || self.loads().filter(|segment| segment.flags & elf::PF_X != 0);
        let (starts, ends) = (code().map(|it| it.address.0), code().map(|it| it.address.0.saturating_add(it.size)));
        starts.min().unwrap_or(0)..ends.max().unwrap_or(0)
    }

    /// The address of the page that is mapped from `offset`.
    ///
    /// lld and mold let segments share a page of the file and load it at two addresses, so it matters whether the
    /// mapping is one of code. A page in which two segments of code start has no one address.
    pub fn page_address(&self, offset: FileOffset, is_code: bool) -> Option<ElfAddress> {
        let page = rustix::param::page_size() as u64;
        let first_page = |segment: &Segment| segment.offset.0 / page * page;
        let holds = |segment: &&Segment| {
            (first_page(segment)..segment.offset.0.saturating_add(segment.size)).contains(&offset.0)
        };
        let fit = |segment: &&Segment| ((segment.flags & elf::PF_X != 0) != is_code, first_page(segment) != offset.0);
        let segment = self.loads().filter(holds).min_by_key(fit)?;
        let shift = |segment: &Segment| segment.address.0.wrapping_sub(segment.offset.0);
        let is_rival = |other: &Segment| fit(&other) == (false, false) && shift(other) != shift(segment);
        if is_code && self.loads().filter(holds).any(is_rival) {
            return None;
        }
        Some(ElfAddress(shift(segment).wrapping_add(offset.0)))
    }

    /// Reads what is loaded at `address`, as far as its segment goes. It returns the number of bytes.
    pub fn read_loaded(&self, file: &dyn ReadAt, address: ElfAddress, buffer: &mut [u8]) -> usize {
        let within =
            |segment: &Segment| address.0.checked_sub(segment.address.0).filter(|&within| within < segment.size);
        let Some((segment, within)) = self.loads().find_map(|segment| Some((segment, within(segment)?))) else {
            return 0;
        };
        let length = (segment.size - within).min(buffer.len() as u64) as usize;
        file.read_at(FileOffset(segment.offset.0.wrapping_add(within)), &mut buffer[..length]).map_or(0, |()| length)
    }
}
