//! An ELF file in which runtimes are being looked for. Most are stripped, so little can be relied on but what the dynamic
//! linker and the unwinder need.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod functions;
mod reference;
mod symtab;
mod thread_locals;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use std::cell::OnceCell;

#[cfg(target_arch = "aarch64")]
use aarch64 as arch;
use profiler_binary::headers::Headers;
use profiler_binary::{Exports, FrameTable, ReadAt};
use profiler_model::ElfAddress;
#[cfg(target_arch = "x86_64")]
use x86_64 as arch;

/// The most bytes of a section that are searched.
const MAX_SECTION: u64 = 64 << 20;

/// A 64-bit ELF file that is being looked at for the first time.
pub struct ElfFile<'a> {
    pub content: &'a dyn ReadAt,
    pub headers: &'a Headers,
    /// `None` in a static program.
    pub exports: Option<Exports<'a>>,
    /// These are read when they are first needed.
    symtab: OnceCell<Option<symtab::Symbols>>,
    eh_frame: OnceCell<Option<FrameTable>>,
}

impl<'a> ElfFile<'a> {
    pub fn new(content: &'a dyn ReadAt, headers: &'a Headers) -> Self {
        let (symtab, eh_frame) = Default::default();
        Self { content, headers, exports: Exports::of(content, headers), symtab, eh_frame }
    }

    /// The address and the size of a dynamic symbol that the file defines.
    pub fn symbol(&self, name: &str) -> Option<(ElfAddress, u64)> {
        self.exports.as_ref()?.symbol(name)
    }

    /// The same for one of an interpreter's, which a program need not export.
    fn interpreter_symbol(&self, name: &str) -> Option<(ElfAddress, u64)> {
        let is_wanted = || self.is_executable() && symtab::MARKS.iter().all(|mark| self.symbol(mark).is_none());
        let read = || is_wanted().then(|| symtab::read(self.content, self.headers)).flatten();
        self.symbol(name).or_else(|| self.symtab.get_or_init(read).as_ref()?.get(name.as_bytes()).copied())
    }

    /// The address of one of an interpreter's symbols.
    pub fn address(&self, name: &str) -> Option<ElfAddress> {
        Some(self.interpreter_symbol(name)?.0)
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
        self.headers.section(".note.ABI-tag").is_some()
            || self.find_string(".dynstr", |name| (name == b"libc.so.6").then_some(())).is_some()
    }

    /// Whether it is a program, static or not, and no library.
    fn is_executable(&self) -> bool {
        self.exports.as_ref().is_none_or(|exports| exports.debug_entry.is_some())
    }

    fn section(&self, name: &str) -> Option<Vec<u8>> {
        self.headers.section(name)?.read(self.content, MAX_SECTION).ok()
    }
}

/// The offset of one address in a file from another, as a layout has room for it.
pub fn distance(from: ElfAddress, to: ElfAddress) -> Option<i32> {
    to.0.wrapping_sub(from.0).cast_signed().try_into().ok()
}
