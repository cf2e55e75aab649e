//! Turns many small reads of memory that does not change into a few of whole pages.

use std::cell::RefCell;
use std::io;

use foldhash::HashMap;
use profiler_binary::ReadAt;
use profiler_model::FileOffset;

/// No page is smaller.
pub const PAGE: u64 = 4096;
/// HotSpot's tables, with their strings, touch about a hundred.
const MAX_PAGES: usize = 256;

pub struct PageCache<'a> {
    source: &'a dyn ReadAt,
    /// By their addresses. One that can't be read whole is empty.
    pages: RefCell<HashMap<u64, Vec<u8>>>,
}

impl<'a> PageCache<'a> {
    pub fn new(source: &'a dyn ReadAt) -> Self {
        Self { source, pages: RefCell::default() }
    }
}

impl ReadAt for PageCache<'_> {
    fn read_at(&self, offset: FileOffset, buffer: &mut [u8]) -> io::Result<()> {
        let (within, mut pages) = (offset.0 % PAGE, self.pages.borrow_mut());
        if pages.len() == MAX_PAGES {
            pages.clear();
        }
        let page = pages.entry(offset.0 - within).or_insert_with_key(|&start| {
            let mut page = vec![0; PAGE as usize];
            self.source.read_at(FileOffset(start), &mut page).map_or(Vec::new(), |()| page)
        });
        page.read_at(FileOffset(within), buffer).or_else(|_| self.source.read_at(offset, buffer))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_gives_what_the_source_would_also_across_pages_and_at_its_end() {
        let source: Vec<_> = (0..PAGE + 100).map(|index| (index % 251) as u8).collect();
        let read = |from: &dyn ReadAt, offset| {
            let mut bytes = [0; 8];
            from.read_at(FileOffset(offset), &mut bytes).ok().map(|()| bytes)
        };
        let cache = PageCache::new(&source);
        for offset in [0, 100, PAGE - 4, PAGE + 92, PAGE + 93, u64::MAX] {
            assert_eq!(read(&cache, offset), read(&source, offset));
        }
    }
}
