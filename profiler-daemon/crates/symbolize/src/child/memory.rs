//! Measures the child's memory, and gives back what it can.

use std::fs::File;
use std::io::{Read, Seek};

use rustix::mm::Advice;

/// The child's own entries in `/proc`, opened before it was confined.
pub struct Memory {
    statm: Option<File>,
    maps: Option<File>,
    /// The mappings and the resident bytes of files before any target's was read: our own code.
    own_maps: String,
    own_code: u64,
}

impl Memory {
    /// Must be called before the seccomp filter is installed.
    pub fn open() -> Self {
        let [statm, maps] = ["/proc/self/statm", "/proc/self/maps"].map(|path| File::open(path).ok());
        let mut memory = Self { own_maps: read(maps.as_ref()), own_code: 0, statm, maps };
        memory.own_code = memory.resident().map_or(0, |(_, mapped)| mapped);
        memory
    }

    /// The bytes in use. `copies` count in full, though the kernel shows only their pages that were touched.
    pub fn footprint(&self, copies: u64) -> u64 {
        let (heap, mapped) = self.resident().unwrap_or_default();
        heap + mapped.saturating_sub(self.own_code).max(copies)
    }

    /// Hands the pages of targets' files back to the page cache. Opening DWARF touches far more than naming does.
    pub fn release_file_pages(&self) {
        let maps = read(self.maps.as_ref());
        let is_targets =
            |line: &&str| line.contains(" r--s ") && !line.contains("/memfd:") && !self.own_maps.contains(line);
        for line in maps.lines().filter(is_targets) {
            let mut bounds = line.split(['-', ' ']).map(|bound| usize::from_str_radix(bound, 16));
            if let (Some(Ok(start)), Some(Ok(end))) = (bounds.next(), bounds.next()) {
                // SAFETY: the mapping is shared and read-only, so the same bytes come back when they are next read.
                let _ = unsafe { rustix::mm::madvise(start as *mut _, end - start, Advice::LinuxDontNeed) };
            }
        }
    }

    /// Resident bytes: anonymous ones, and those of files.
    fn resident(&self) -> Option<(u64, u64)> {
        let text = read(self.statm.as_ref());
        let mut pages = text.split(' ').map(|field| field.parse::<u64>().ok());
        let (all, shared) = (pages.nth(1)??, pages.next()??);
        let page = rustix::param::page_size() as u64;
        Some((all.saturating_sub(shared) * page, shared * page))
    }
}

fn read(file: Option<&File>) -> String {
    let mut bytes = Vec::with_capacity(256);
    if let Some(mut file) = file {
        let _ = file.rewind().and_then(|()| file.take(1 << 20).read_to_end(&mut bytes));
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
