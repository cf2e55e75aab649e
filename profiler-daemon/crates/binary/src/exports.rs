//! Looks up a symbol that a file exports, as the dynamic linker would: a few small reads, and no need of sections.

use object::elf;
use profiler_model::{ElfAddress, FileOffset};

use super::ReadAt;
use super::headers::{Headers, read_bytes};

/// Room for some thousands of needed libraries.
const MAX_DYNAMIC: u64 = 64 << 10;
/// Linkers make chains of a few symbols.
const MAX_CHAIN: u64 = 64;
const SYMBOL_SIZE: u64 = 24;

/// A 64-bit file's dynamic symbols.
pub struct Exports<'a> {
    file: &'a dyn ReadAt,
    hashes: u64,
    symbols: u64,
    names: u64,
    /// In an executable, where the dynamic linker stores the address of its `r_debug`.
    pub debug_entry: Option<ElfAddress>,
}

impl<'a> Exports<'a> {
    /// `None` for a static program, and for one without a GNU hash table.
    pub fn of(file: &'a dyn ReadAt, headers: &Headers) -> Option<Self> {
        let segment = headers.segment(elf::PT_DYNAMIC)?;
        let dynamic = read_bytes(file, segment.offset, segment.size, MAX_DYNAMIC).ok()?;
        let entries = dynamic.as_chunks::<8>().0.as_chunks::<2>().0;
        let table = |wanted: i64| {
            let [_, address] = entries.iter().find(|[tag, _]| i64::from_le_bytes(*tag) == wanted)?;
            Some(headers.offset_of(ElfAddress(u64::from_le_bytes(*address)))?.0)
        };
        let debug_index = entries.iter().position(|[tag, _]| i64::from_le_bytes(*tag) == elf::DT_DEBUG);
        Some(Self {
            debug_entry: debug_index.map(|index| ElfAddress(segment.address.0.wrapping_add(16 * index as u64 + 8))),
            file,
            hashes: table(elf::DT_GNU_HASH)?,
            symbols: table(elf::DT_SYMTAB)?,
            names: table(elf::DT_STRTAB)?,
        })
    }

    fn words<const N: usize>(&self, table: u64, offset: u64) -> Option<[u64; N]> {
        let mut words = [[0; 4]; N];
        self.file.read_at(FileOffset(table.checked_add(offset)?), words.as_flattened_mut()).ok()?;
        Some(words.map(|word| u32::from_le_bytes(word).into()))
    }

    /// The address and the size of the symbol that the file defines by this name.
    pub fn symbol(&self, name: &str) -> Option<(ElfAddress, u64)> {
        let hash = u64::from(elf::gnu_hash(name.as_bytes()));
        let [bucket_count, first_hashed, filter_words] = self.words(self.hashes, 0)?;
        let buckets = 16 + 8 * filter_words;
        let [first] = self.words(self.hashes, buckets + 4 * hash.checked_rem(bucket_count)?)?;
        for index in first..first + MAX_CHAIN {
            let [link] = self.words(self.hashes, buckets + 4 * (bucket_count + index.checked_sub(first_hashed)?))?;
            if link | 1 == hash | 1
                && let Some(symbol) = self.defined_as(index, name)
            {
                return Some(symbol);
            }
            if link & 1 != 0 {
                break;
            }
        }
        None
    }

    fn defined_as(&self, index: u64, name: &str) -> Option<(ElfAddress, u64)> {
        let [name_offset, kind_and_section, low, high, size] = self.words(self.symbols, index * SYMBOL_SIZE)?;
        let mut found = vec![0; name.len() + 1];
        self.file.read_at(FileOffset(self.names.checked_add(name_offset)?), &mut found).ok()?;
        let is_defined = kind_and_section >> 16 != u64::from(elf::SHN_UNDEF);
        (is_defined && found.strip_suffix(&[0]) == Some(name.as_bytes()))
            .then_some((ElfAddress(high << 32 | low), size))
    }
}
