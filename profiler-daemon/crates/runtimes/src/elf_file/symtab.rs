//! The symbols of a program that has an interpreter linked in, and does not export it.

use foldhash::HashMap;
use object::{LittleEndian, elf};
use profiler_binary::ReadAt;
use profiler_binary::headers::Headers;
use profiler_model::ElfAddress;

/// Every program's names are searched once, so only so many bytes of them are. An interpreter has a megabyte or two.
const MAX_NAMES: u64 = 4 << 20;
const MAX_TABLE: u64 = 64 << 20;
/// No name that is looked up is as long.
const MAX_NAME: usize = 32;
/// What each interpreter is detected by.
pub const MARKS: [&str; 4] = ["_PyRuntime", "ruby_api_version", "zend_vm_kind", "Perl_runops_standard"];

/// Addresses and sizes, by name.
pub type Symbols = HashMap<Box<[u8]>, (ElfAddress, u64)>;

/// A program's `.symtab`, if it has one of [`MARKS`].
pub fn read(content: &dyn ReadAt, headers: &Headers) -> Option<Symbols> {
    let names = headers.section(".strtab")?.read(content, MAX_NAMES).ok()?;
    names.split(|&byte| byte == 0).find(|name| MARKS.iter().any(|mark| mark.as_bytes() == *name))?;
    let table = headers.section(".symtab")?.read(content, MAX_TABLE).ok()?;
    let symbols = object::pod::slice_from_all_bytes::<elf::Sym64<LittleEndian>>(&table).ok()?;
    let defined = symbols.iter().filter(|symbol| symbol.st_shndx.get(LittleEndian) != elf::SHN_UNDEF);
    let entries = defined.take(MAX_NAMES as usize / 16).filter_map(|symbol| {
        let rest = names.get(symbol.st_name.get(LittleEndian) as usize..)?;
        let name = rest.iter().take(MAX_NAME).take_while(|&&byte| byte != 0).copied().collect();
        Some((name, (ElfAddress(symbol.st_value.get(LittleEndian)), symbol.st_size.get(LittleEndian))))
    });
    Some(entries.collect())
}
