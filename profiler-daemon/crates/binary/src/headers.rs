//! The section and program headers of an ELF file of either class, and the small sections that link it to others.

use std::ffi::{CStr, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian as Le, Pod};
use profiler_model::{ElfAddress, FileOffset};

use super::ReadAt;

/// Linked files have tens of sections, and names to match.
const MAX_SECTIONS: usize = 4096;
const MAX_SECTION_NAMES: u64 = 1 << 20;
/// Notes and links hold a path or a digest.
const MAX_SMALL_SECTION: u64 = 64 << 10;

/// A section's header.
#[derive(Clone, Debug, Default)]
pub struct Section {
    /// Empty where it can't be read.
    pub name: String,
    /// `SHT_*`.
    pub kind: u32,
    /// `SHF_*`.
    pub flags: u64,
    /// Where it is loaded.
    pub address: ElfAddress,
    /// Where its bytes are.
    pub offset: FileOffset,
    /// In bytes.
    pub size: u64,
    /// The index of a section that belongs with it.
    pub link: u32,
}

impl Section {
    /// Whether `address` is in it, once loaded.
    pub fn contains(&self, address: ElfAddress) -> bool {
        self.flags & u64::from(elf::SHF_ALLOC) != 0 && address.0.wrapping_sub(self.address.0) < self.size
    }

    /// Reads all of it, unless it is larger than `limit`.
    pub fn read(&self, file: &(impl ReadAt + ?Sized), limit: u64) -> io::Result<Vec<u8>> {
        read_bytes(file, self.offset, self.size, limit)
    }
}

/// A program header.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    /// `PT_*`.
    pub kind: u32,
    /// `PF_*`.
    pub flags: u32,
    /// Where it is loaded.
    pub address: ElfAddress,
    /// Where its bytes are.
    pub offset: FileOffset,
    /// Its bytes in the file.
    pub size: u64,
    /// Its bytes once loaded.
    pub memory_size: u64,
}

/// What a file says of its own parts.
#[derive(Clone, Debug, Default)]
pub struct Headers {
    /// Whether it is of the 64-bit class.
    pub is_64: bool,
    /// Empty where the file has none, or they are damaged: a program runs without them.
    pub sections: Vec<Section>,
    /// Empty where they are damaged, as they may be in a debug file.
    pub segments: Vec<Segment>,
}

impl Headers {
    /// Fails unless the file starts as a little-endian ELF file.
    pub fn read(file: &(impl ReadAt + ?Sized)) -> io::Result<Self> {
        let mut start = [0; size_of::<FileHeader64<Le>>()];
        file.read_at(FileOffset(0), &mut start)?;
        Self::read_as::<FileHeader64<Le>>(&start, file)
            .or_else(|| Self::read_as::<FileHeader32<Le>>(&start, file))
            .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "not an ELF file"))
    }

    /// Whether [`Self::read`] would take the file for one. This reads only its first bytes.
    pub fn is_elf(file: &(impl ReadAt + ?Sized)) -> io::Result<bool> {
        let mut start = [0; size_of::<FileHeader64<Le>>()];
        file.read_at(FileOffset(0), &mut start)?;
        Ok(FileHeader64::<Le>::parse(&start[..]).is_ok_and(FileHeader::is_little_endian)
            || FileHeader32::<Le>::parse(&start[..]).is_ok_and(FileHeader::is_little_endian))
    }

    fn read_as<H: FileHeader<Endian = Le>>(start: &[u8], file: &(impl ReadAt + ?Sized)) -> Option<Self> {
        let header = H::parse(start).ok().filter(|header| header.is_little_endian())?;
        let segments = read_array::<H::ProgramHeader>(file, header.e_phoff(Le).into(), header.e_phnum(Le).into());
        let segments = segments.unwrap_or_default().into_iter().map(|segment| Segment {
            kind: segment.p_type(Le),
            flags: segment.p_flags(Le),
            address: ElfAddress(segment.p_vaddr(Le).into()),
            offset: FileOffset(segment.p_offset(Le).into()),
            size: segment.p_filesz(Le).into(),
            memory_size: segment.p_memsz(Le).into(),
        });
        let sections = read_sections(header, file).unwrap_or_default();
        Some(Self { is_64: header.is_class_64(), sections, segments: segments.collect() })
    }

    /// The section of this name, if it has bytes in the file.
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name && section.kind != elf::SHT_NOBITS && section.size > 0)
    }

    /// The first segment of this kind.
    pub fn segment(&self, kind: u32) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.kind == kind)
    }

    /// Where the byte that is loaded at `address` lies in the file.
    pub fn offset_of(&self, address: ElfAddress) -> Option<FileOffset> {
        self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD).find_map(|segment| {
            let within = address.0.checked_sub(segment.address.0).filter(|&within| within < segment.size)?;
            segment.offset.0.checked_add(within).map(FileOffset)
        })
    }

    /// Whether the file itself describes its functions in DWARF.
    pub fn has_dwarf(&self) -> bool {
        self.section(".debug_info").or_else(|| self.section(".zdebug_info")).is_some()
    }

    /// The GNU build ID, from a section or else from a segment.
    pub fn build_id(&self, file: &(impl ReadAt + ?Sized)) -> Option<Vec<u8>> {
        let sections = self.sections.iter().filter(|section| section.kind == elf::SHT_NOTE);
        let segments = self.segments.iter().filter(|segment| segment.kind == elf::PT_NOTE);
        let places = sections.map(|it| (it.offset, it.size)).chain(segments.map(|it| (it.offset, it.size)));
        places.take(16).find_map(|(offset, size)| {
            build_id_in_notes(&read_bytes(file, offset, size, MAX_SMALL_SECTION).ok()?).map(<[u8]>::to_vec)
        })
    }

    /// The name and the CRC of the separate debug file.
    pub fn debug_link(&self, file: &(impl ReadAt + ?Sized)) -> Option<(PathBuf, u32)> {
        let bytes = self.section(".gnu_debuglink")?.read(file, MAX_SMALL_SECTION).ok()?;
        let (path, rest) = split_path(&bytes)?;
        Some((path.file_name()?.into(), u32::from_le_bytes(*rest.last_chunk()?)))
    }

    /// The path and the identity of the file into which dwz moved the DWARF that several files share.
    pub fn supplement_link(&self, file: &(impl ReadAt + ?Sized)) -> Option<(PathBuf, Vec<u8>)> {
        match self.section(".gnu_debugaltlink") {
            Some(section) => {
                split_path(&section.read(file, MAX_SMALL_SECTION).ok()?).map(|(path, id)| (path, id.into()))
            }
            None => self.debug_sup(file),
        }
    }

    /// The identity by which [`Self::supplement_link`] refers to this file.
    pub fn supplement_id(&self, file: &(impl ReadAt + ?Sized)) -> Option<Vec<u8>> {
        self.debug_sup(file).map(|(_, id)| id).or_else(|| self.build_id(file))
    }

    /// DWARF 5's form: a version, a flag, the path, and a checksum after its length.
    fn debug_sup(&self, file: &(impl ReadAt + ?Sized)) -> Option<(PathBuf, Vec<u8>)> {
        let bytes = self.section(".debug_sup")?.read(file, MAX_SMALL_SECTION).ok()?;
        let (path, rest) = split_path(bytes.get(3..)?)?;
        Some((path, rest.get(1..)?.into()))
    }
}

/// Finds the GNU build ID in a series of ELF notes.
pub fn build_id_in_notes(notes: &[u8]) -> Option<&[u8]> {
    let mut notes = object::read::elf::NoteIterator::<FileHeader64<Le>>::new(Le, 4, notes).ok()?;
    std::iter::from_fn(|| notes.next().ok()?)
        .find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(Le) == elf::NT_GNU_BUILD_ID)
        .map(|note| note.desc())
}

/// Reads `size` bytes, unless that is more than `limit`.
pub fn read_bytes(file: &(impl ReadAt + ?Sized), offset: FileOffset, size: u64, limit: u64) -> io::Result<Vec<u8>> {
    if size > limit {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut bytes = vec![0; size as usize];
    file.read_at(offset, &mut bytes)?;
    Ok(bytes)
}

fn split_path(bytes: &[u8]) -> Option<(PathBuf, &[u8])> {
    let path = CStr::from_bytes_until_nul(bytes).ok()?.to_bytes();
    Some((OsStr::from_bytes(path).into(), bytes.get(path.len() + 1..)?))
}

fn read_array<T: Pod>(file: &(impl ReadAt + ?Sized), offset: u64, count: usize) -> Option<Vec<T>> {
    if offset == 0 || count > MAX_SECTIONS {
        return None;
    }
    let bytes = read_bytes(file, FileOffset(offset), (count * size_of::<T>()) as u64, u64::MAX).ok()?;
    Some(object::pod::slice_from_all_bytes(&bytes).ok()?.to_vec())
}

fn read_sections<H: FileHeader<Endian = Le>>(header: &H, file: &(impl ReadAt + ?Sized)) -> Option<Vec<Section>> {
    let raw = read_array::<H::SectionHeader>(file, header.e_shoff(Le).into(), header.e_shnum(Le).into())?;
    let names = raw.get(usize::from(header.e_shstrndx(Le)))?;
    let (offset, size) = (FileOffset(names.sh_offset(Le).into()), names.sh_size(Le).into());
    let names = read_bytes(file, offset, size, MAX_SECTION_NAMES).ok()?;
    let name = |at: u32| {
        let rest = names.get(at as usize..)?;
        CStr::from_bytes_until_nul(rest.get(..256).unwrap_or(rest)).ok()?.to_str().ok()
    };
    let sections = raw.iter().map(|section| Section {
        name: name(section.sh_name(Le)).unwrap_or_default().to_owned(),
        kind: section.sh_type(Le),
        flags: section.sh_flags(Le).into(),
        address: ElfAddress(section.sh_addr(Le).into()),
        offset: FileOffset(section.sh_offset(Le).into()),
        size: section.sh_size(Le).into(),
        link: section.sh_link(Le),
    });
    Some(sections.collect())
}
