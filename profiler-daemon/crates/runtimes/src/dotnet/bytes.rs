//! Reads numbers and strings of a process's memory, a file or a buffer alike. Each read gives `None` past the end.

use profiler_binary::ReadAt;
use profiler_model::FileOffset;

/// Names of generic methods that implement an interface run to a few hundred bytes.
const MAX_STRING: u64 = 1024;
/// Strings are read in aligned pieces of this size, so that none reaches into a page that the string does not.
const PIECE: u64 = 64;

#[derive(Clone, Copy)]
pub struct Bytes<'a>(pub &'a dyn ReadAt);

/// A little-endian number of up to 8 bytes.
pub fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

impl Bytes<'_> {
    /// The caller caps `length`.
    pub fn vec(self, address: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; usize::try_from(length).ok()?];
        self.0.read_at(FileOffset(address), &mut bytes).ok().map(|()| bytes)
    }

    pub fn array<const N: usize>(self, address: u64, offset: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_at(FileOffset(address.checked_add(offset)?), &mut bytes).ok().map(|()| bytes)
    }

    pub fn u16(self, address: u64, offset: u64) -> Option<u64> {
        Some(number(&self.array::<2>(address, offset)?))
    }

    pub fn u32(self, address: u64, offset: u64) -> Option<u64> {
        Some(number(&self.array::<4>(address, offset)?))
    }

    pub fn u64(self, address: u64, offset: u64) -> Option<u64> {
        self.array(address, offset).map(u64::from_le_bytes)
    }

    /// It is `None` if the pointer is null. No address is so high that adding a 32-bit offset or two would overflow.
    pub fn pointer(self, object: u64, offset: u64) -> Option<u64> {
        self.u64(object, offset).filter(|pointer| (1..1 << 57).contains(pointer))
    }

    /// Follows a chain of pointers, each at its offset in the object before.
    pub fn follow(self, object: u64, offsets: &[u64]) -> Option<u64> {
        offsets.iter().try_fold(object, |object, &offset| self.pointer(object, offset))
    }

    /// The bytes before the first unit of `width` zeros.
    fn terminated(self, address: u64, width: usize) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        while (bytes.len() as u64) < MAX_STRING {
            let at = address.checked_add(bytes.len() as u64)?;
            bytes.extend(self.vec(at, PIECE - at % PIECE)?);
            if let Some(end) = bytes.chunks_exact(width).position(|unit| number(unit) == 0) {
                bytes.truncate(end * width);
                return Some(bytes);
            }
        }
        None
    }

    pub fn utf8(self, address: u64) -> Option<String> {
        String::from_utf8(self.terminated(address, 1)?).ok()
    }

    pub fn utf16(self, address: u64) -> Option<String> {
        let units: Vec<_> = self.terminated(address, 2)?.chunks(2).map(|unit| number(unit) as u16).collect();
        String::from_utf16(&units).ok()
    }
}
