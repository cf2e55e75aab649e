//! An ELF file in which runtimes are being looked for. Most are stripped, so all that can be relied on is what the dynamic
//! linker and the unwinder need.

mod functions;
mod thread_locals;
mod x86_64;

use profiler_binary::headers::Headers;
use profiler_binary::{Exports, ReadAt};
use profiler_model::ElfAddress;
use x86_64 as arch;

/// The most bytes of a section that are searched.
const MAX_SECTION: u64 = 64 << 20;

/// A 64-bit ELF file that is being looked at for the first time.
pub struct ElfFile<'a> {
    pub content: &'a dyn ReadAt,
    pub headers: &'a Headers,
    /// `None` in a static program.
    pub exports: Option<Exports<'a>>,
}

impl ElfFile<'_> {
    /// The address and the size of a dynamic symbol that the file defines.
    pub fn symbol(&self, name: &str) -> Option<(ElfAddress, u64)> {
        self.exports.as_ref()?.symbol(name)
    }

    /// The address alone.
    pub fn address(&self, name: &str) -> Option<ElfAddress> {
        Some(self.symbol(name)?.0)
    }

    /// The bytes that are loaded at `address`.
    pub fn read<const N: usize>(&self, address: ElfAddress) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.content.read_at(self.headers.offset_of(address)?, &mut bytes).ok().map(|()| bytes)
    }

    /// What `find` makes of the first C string in a section that it takes.
    pub fn find_string<T>(&self, section: &str, find: impl FnMut(&[u8]) -> Option<T>) -> Option<T> {
        self.section(section)?.split(|&byte| byte == 0).find_map(find)
    }

    /// Whether it was linked against glibc. If not, it is taken to be for musl.
    pub fn is_for_glibc(&self) -> bool {
        self.find_string(".dynstr", |name| (name == b"libc.so.6").then_some(())).is_some()
    }

    fn section(&self, name: &str) -> Option<Vec<u8>> {
        self.headers.section(name)?.read(self.content, MAX_SECTION).ok()
    }
}

/// The offset of one address in a file from another, as a layout has room for it.
pub fn distance(from: ElfAddress, to: ElfAddress) -> Option<i32> {
    to.0.wrapping_sub(from.0).cast_signed().try_into().ok()
}
