//! The seam through which parsers read a file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::model::FileOffset;

/// Bytes that can be read at any position.
pub trait ReadAt {
    /// Fills all of `buffer`, or fails.
    fn read_at(&self, offset: FileOffset, buffer: &mut [u8]) -> io::Result<()>;
}

impl ReadAt for File {
    fn read_at(&self, offset: FileOffset, buffer: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(buffer, offset.0)
    }
}

impl ReadAt for [u8] {
    fn read_at(&self, offset: FileOffset, buffer: &mut [u8]) -> io::Result<()> {
        let bytes = usize::try_from(offset.0).ok().and_then(|start| self.get(start..)?.get(..buffer.len()));
        buffer.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }
}
