//! Typed reads of a runtime's memory. Each gives `None` if the address is not mapped, or the process has gone.

use std::ffi::CStr;

use profiler_binary::ReadAt;
use profiler_model::FileOffset;
use profiler_unwind::Text;

use super::pages::{PAGE, PageCache};
use super::proof::Seen;
use crate::plugin::ProcessReader;

/// The names of C++ types, fields and stubs are shorter than this.
const MAX_C_STRING: usize = 128;

/// An integer or a pointer in a C++ object.
#[derive(Clone, Copy)]
pub struct Field {
    pub offset: u64,
    /// From 1 to 8 bytes.
    pub size: usize,
}

impl Field {
    pub const fn pointer(offset: u64) -> Self {
        Self { offset, size: 8 }
    }

    /// Its value in a copy of the object.
    pub fn of(self, object: &[u8]) -> Option<u64> {
        let mut bytes = [0; 8];
        bytes[..self.size].copy_from_slice(object.get(usize::try_from(self.offset).ok()?..)?.get(..self.size)?);
        Some(u64::from_le_bytes(bytes))
    }

    /// The same, if its type is signed.
    pub fn signed(self, object: &[u8]) -> Option<i64> {
        let unused = 64 - 8 * self.size;
        Some((self.of(object)? << unused).cast_signed() >> unused)
    }

    /// The same field of a member that lies at `offset`.
    pub fn within(self, offset: u64) -> Self {
        Self { offset: self.offset.wrapping_add(offset), ..self }
    }
}

#[derive(Clone, Copy)]
pub struct Memory<'a>(Option<&'a dyn ReadAt>, &'a dyn ProcessReader);

impl<'a> Memory<'a> {
    pub fn of(process: &'a dyn ProcessReader) -> Self {
        Self(process.memory(), process)
    }

    /// The times of what has just been read of it, by a job that began at `now`.
    pub fn seen(self, now: u64) -> Seen {
        Seen::in_job(self.1, now)
    }

    /// Whether the process has ended, or runs another program. Then a read finds the file's end, and not a hole.
    pub fn is_gone(self) -> bool {
        let is_end = |error: std::io::Error| error.kind() == std::io::ErrorKind::UnexpectedEof;
        self.0.is_none_or(|memory| memory.read_at(FileOffset(0), &mut [0]).is_err_and(is_end))
    }

    /// The same memory as code, in which the bytes that a sample has brought from `address` count for more.
    pub fn with_sampled(self, address: u64, bytes: &'a [u8]) -> impl Text + 'a {
        Sampled(self, address, bytes)
    }

    /// Runs `read`, whose many small reads are of tables that do not change.
    pub fn in_pages<T>(self, read: impl FnOnce(Memory<'_>) -> T) -> T {
        let pages = self.0.map(PageCache::new);
        read(Memory(pages.as_ref().map(|pages| pages as _), self.1))
    }

    /// The caller caps `length`.
    pub fn bytes(self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.0?.read_at(FileOffset(address), &mut bytes).ok().map(|()| bytes)
    }

    /// Up to `length` bytes, of which those in later pages may not be mapped.
    pub fn at_most(self, address: u64, length: usize) -> Option<Vec<u8>> {
        let in_page = (PAGE - address % PAGE) as usize;
        self.bytes(address, length).or_else(|| self.bytes(address, Some(in_page).filter(|&it| it < length)?))
    }

    pub fn field(self, object: u64, Field { offset, size }: Field) -> Option<u64> {
        let mut bytes = [0; 8];
        self.0?.read_at(FileOffset(object.checked_add(offset)?), &mut bytes[..size]).ok()?;
        Some(u64::from_le_bytes(bytes))
    }

    pub fn pointer(self, address: u64) -> Option<u64> {
        self.field(address, Field::pointer(0))
    }

    pub fn words<const N: usize>(self, address: u64) -> Option<[u64; N]> {
        let mut words = [0; N];
        self.0?.read_at(FileOffset(address), bytemuck::cast_slice_mut(&mut words[..])).ok().map(|()| words)
    }

    /// The pointer at `index` in an array of them.
    pub fn element(self, array: u64, index: u64) -> Option<u64> {
        self.field(array, Field::pointer(index.checked_mul(8)?))
    }

    pub fn c_string(self, address: u64) -> Option<String> {
        let bytes = self.at_most(address, MAX_C_STRING)?;
        Some(CStr::from_bytes_until_nul(&bytes).ok()?.to_string_lossy().into_owned())
    }
}

struct Sampled<'a>(Memory<'a>, u64, &'a [u8]);

impl Text for Sampled<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let Self(memory, start, mut bytes) = *self;
        if address == start && !bytes.is_empty() {
            return std::io::Read::read(&mut bytes, buffer).unwrap_or(0);
        }
        memory.read(address, buffer)
    }
}

impl Text for Memory<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let bytes = self.at_most(address, buffer.len()).unwrap_or_default();
        buffer[..bytes.len()].copy_from_slice(&bytes);
        bytes.len()
    }
}
