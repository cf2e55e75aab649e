//! Says how a walker finds a file's thread-local variables, which the dynamic linker places.

use object::{LittleEndian, elf};
use profiler_common::interpreter::{GLIBC_DTV_STRIDE, ThreadLocals, tls_model};
use profiler_model::ElfAddress;

use super::{ElfFile, arch, distance};

impl ElfFile<'_> {
    /// `base` is the attachment's address.
    pub fn thread_locals(&self, base: ElfAddress) -> Option<ThreadLocals> {
        let segment = self.headers.segment(elf::PT_TLS)?;
        let locals = ThreadLocals {
            words: segment.memory_size.div_ceil(8).try_into().unwrap_or(u16::MAX),
            model: tls_model::EXECUTABLE,
            dtv_stride: if self.is_for_glibc() { GLIBC_DTV_STRIDE } else { 8 },
            ..ThreadLocals::default()
        };
        if self.is_executable() {
            return Some(locals);
        }
        let relocations = [".rela.dyn", ".rela.plt"].into_iter().filter_map(|name| self.section(name));
        relocations.into_iter().find_map(|bytes| {
            let entries = object::pod::slice_from_all_bytes::<elf::Rela64<LittleEndian>>(&bytes).ok()?;
            // One without a symbol is for the file's own variables.
            entries.iter().filter(|entry| entry.r_sym(LittleEndian, false) == 0).find_map(|entry| {
                let (model, word) = match entry.r_type(LittleEndian, false) {
                    arch::TLS_MODULE => (tls_model::MODULE, 0),
                    arch::TLS_OFFSET => (tls_model::OFFSET, 0),
                    arch::TLS_DESCRIPTOR => (tls_model::OFFSET, 8),
                    _ => return None,
                };
                let slot = distance(base, ElfAddress(entry.r_offset.get(LittleEndian).wrapping_add(word)))?;
                Some(ThreadLocals { slot, addend: entry.r_addend.get(LittleEndian).try_into().ok()?, model, ..locals })
            })
        })
    }
}
