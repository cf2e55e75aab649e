//! A small cache of files' pages. A binary search of a table reads the same few pages again and again.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Binary, ReadAt};
use crate::cache::Cache;
use crate::model::FileOffset;

const PAGE: u64 = 4096;
/// 4 MiB.
const MAX_PAGES: usize = 1024;
/// A longer read would only push other pages out.
const MAX_CACHED_READ: usize = 4 * PAGE as usize;

/// A binary's id and a page's number.
type Key = (u64, u64);

/// The cache, shared by all files.
pub struct Pages(Mutex<Cache<Key, Arc<[u8]>>>);

impl Default for Pages {
    fn default() -> Self {
        Self(Mutex::new(Cache::new("pages", MAX_PAGES)))
    }
}

impl Pages {
    /// Reads `binary` from its open `file`, through the cache.
    pub fn reader<'a>(&'a self, binary: &Binary, file: &'a File) -> impl ReadAt + 'a {
        Reader { pages: self, id: binary.id, file }
    }

    /// Forgets the pages that were not read since the last call.
    pub fn age(&self) {
        self.0.lock().age();
    }
}

struct Reader<'a> {
    pages: &'a Pages,
    id: u64,
    file: &'a File,
}

impl Reader<'_> {
    fn page(&self, number: u64) -> io::Result<Arc<[u8]>> {
        if let Some(page) = self.pages.0.lock().get(&(self.id, number)) {
            return Ok(page);
        }
        let mut bytes = [0; PAGE as usize];
        let length = FileExt::read_at(self.file, &mut bytes, number * PAGE)?;
        let page: Arc<[u8]> = bytes[..length].into();
        self.pages.0.lock().insert((self.id, number), page.clone());
        Ok(page)
    }
}

impl ReadAt for Reader<'_> {
    fn read_at(&self, FileOffset(mut offset): FileOffset, mut buffer: &mut [u8]) -> io::Result<()> {
        if buffer.len() > MAX_CACHED_READ {
            return self.file.read_exact_at(buffer, offset);
        }
        while !buffer.is_empty() {
            let page = self.page(offset / PAGE)?;
            let bytes = page.get((offset % PAGE) as usize..).filter(|rest| !rest.is_empty());
            let bytes = bytes.ok_or(io::ErrorKind::UnexpectedEof)?;
            let (now, later) = buffer.split_at_mut(bytes.len().min(buffer.len()));
            now.copy_from_slice(&bytes[..now.len()]);
            (offset, buffer) = (offset + now.len() as u64, later);
        }
        Ok(())
    }
}
