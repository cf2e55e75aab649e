//! An index of a binary's function symbols, from every table that it has. It takes 16 bytes a function: the names
//! stay in the files.

use std::io::Read;

use object::elf;
use profiler_binary::ReadAt;
use profiler_binary::headers::Headers;
use profiler_model::ElfAddress;
use profiler_support::cache::Cache;

use super::functions;
use super::table::{Symbol, Table};
use crate::demangle;

/// Inflated, MiniDebugInfo is a symbol table and its strings.
const MAX_MINI_DEBUG_INFO: u64 = 64 << 20;
/// How many symbols may lie between an address and the start of the function that holds it.
const MAX_NESTED: usize = 64;
/// Folding identical code can give an address thousands of names.
const MAX_ALIASES: usize = 16;

#[derive(Clone, Copy)]
struct Entry {
    start: u64,
    name: u32,
    /// The size, above one bit for a global symbol and two for the index of its table.
    packed: u32,
}

impl Entry {
    fn new(symbol: Symbol, table: usize) -> Self {
        let size = symbol.size.min((u32::MAX >> 3).into()) as u32;
        let packed = size << 3 | u32::from(symbol.is_global) << 2 | table as u32;
        Self { start: symbol.address, name: symbol.name, packed }
    }

    fn size(&self) -> u64 {
        (self.packed >> 3).into()
    }

    fn is_global(&self) -> bool {
        self.packed & 4 != 0
    }

    fn table(&self) -> usize {
        (self.packed & 3) as usize
    }
}

enum SymbolFile {
    Binary,
    DebugFile,
    MiniDebugInfo(Vec<u8>),
}

/// The index. Its methods take the files that it was read from.
#[derive(Default)]
pub struct Symbols {
    entries: Vec<Entry>,
    tables: Vec<(Table, SymbolFile)>,
    /// Whether static functions are listed too.
    is_full: bool,
}

impl Symbols {
    /// Reads what can be read.
    pub fn read<F: ReadAt + ?Sized>(binary: &F, headers: &Headers, debug: Option<&F>) -> Self {
        let mut symbols = Self::default();
        if let Some(debug) = debug
            && let Ok(headers) = Headers::read(debug)
            && let Some(table) = Table::full(&headers)
        {
            symbols.index(debug, &headers, &table);
            symbols.tables.push((table, SymbolFile::DebugFile));
        } else if let Some(table) = Table::full(headers) {
            symbols.index(binary, headers, &table);
            symbols.tables.push((table, SymbolFile::Binary));
        } else if let Some(bytes) = mini_debug_info(binary, headers)
            && let Ok(headers) = Headers::read(&bytes[..])
            && let Some(table) = Table::full(&headers)
        {
            symbols.index(&bytes[..], &headers, &table);
            symbols.tables.push((table, SymbolFile::MiniDebugInfo(bytes)));
        }
        symbols.is_full = !symbols.entries.is_empty();
        if let Some(table) = Table::dynamic(binary, headers) {
            symbols.index(binary, headers, &table);
            symbols.tables.push((table, SymbolFile::Binary));
        }
        symbols.entries.sort_unstable_by_key(|entry| entry.start);
        symbols.entries.shrink_to_fit();
        symbols
    }

    fn index(&mut self, file: &(impl ReadAt + ?Sized), headers: &Headers, table: &Table) {
        let is_code = |index: u16| {
            headers.sections.get(usize::from(index)).is_some_and(|it| it.flags & u64::from(elf::SHF_EXECINSTR) != 0)
        };
        table.for_each(file, |symbol| {
            // Arm's `$x` and `$d` only mark where instructions and data begin.
            let is_mapping_symbol =
                || !symbol.is_global && table.name(file, symbol.name).is_some_and(|name| name.starts_with('$'));
            let is_function = match symbol.kind {
                elf::STT_FUNC | elf::STT_GNU_IFUNC => symbol.section != elf::SHN_UNDEF,
                // Assembly often leaves the type out.
                elf::STT_NOTYPE => is_code(symbol.section) && !is_mapping_symbol(),
                _ => false,
            };
            if is_function && symbol.name != 0 {
                self.entries.push(Entry::new(symbol, self.tables.len()));
            }
        });
    }

    /// The symbol of the function that holds `address`, as it stands in the table.
    pub fn name<F: ReadAt + ?Sized>(
        &self,
        binary: &F,
        headers: &Headers,
        debug: Option<&F>,
        address: ElfAddress,
    ) -> Option<String> {
        self.best_name(binary, debug, &self.aliases(binary, headers, address)?)
    }

    /// The same, demangled. It is kept in `known`, since a hot function has many addresses.
    pub fn readable_name<F: ReadAt + ?Sized>(
        &self,
        (binary, headers, debug): (&F, &Headers, Option<&F>),
        address: ElfAddress,
        known: &mut Cache<(u64, usize), String>,
    ) -> Option<String> {
        let aliases = self.aliases(binary, headers, address)?;
        let key = (aliases.first()?.start, aliases.len());
        known.get(&key).or_else(|| {
            let name = demangle::readable(&self.best_name(binary, debug, &aliases)?);
            known.insert(key, name.clone());
            Some(name)
        })
    }

    fn aliases(&self, binary: &(impl ReadAt + ?Sized), headers: &Headers, address: ElfAddress) -> Option<Vec<&Entry>> {
        let before = self.entries.get(..self.entries.partition_point(|entry| entry.start <= address.0))?;
        let holds = |entry: &&Entry| address.0 - entry.start < entry.size();
        Some(match before.iter().rev().take(MAX_NESTED).find(holds) {
            Some(found) => starting_at(before, found.start).iter().filter(holds).take(MAX_ALIASES).collect(),
            None => {
                let last = starting_at(before, before.last()?.start);
                let is_unsized = last.iter().all(|entry| entry.size() == 0);
                (is_unsized && self.reaches(binary, headers, last.first()?.start, address)).then_some(())?;
                last.iter().take(MAX_ALIASES).collect()
            }
        })
    }

    fn best_name<F: ReadAt + ?Sized>(&self, binary: &F, debug: Option<&F>, aliases: &[&Entry]) -> Option<String> {
        let named = aliases.iter().filter_map(|entry| {
            let name = match self.tables.get(entry.table())? {
                (table, SymbolFile::Binary) => table.name(binary, entry.name),
                (table, SymbolFile::DebugFile) => table.name(debug?, entry.name),
                (table, SymbolFile::MiniDebugInfo(bytes)) => table.name(&bytes[..], entry.name),
            };
            Some((name?, entry.is_global()))
        });
        named.min_by(|a, b| rank(&a.0, a.1).cmp(&rank(&b.0, b.1))).map(|(name, _)| name)
    }

    /// Whether a symbol without a size extends to `address`. The code there may be a function whose symbol is gone.
    fn reaches(&self, binary: &(impl ReadAt + ?Sized), headers: &Headers, start: u64, address: ElfAddress) -> bool {
        let in_one_section =
            || headers.sections.iter().any(|it| it.contains(ElfAddress(start)) && it.contains(address));
        match functions::last_before(binary, headers, address) {
            _ if start == address.0 => true,
            Some(function) if function.start > start => false,
            Some(function) if function.contains(&start) => function.contains(&address.0),
            _ => self.is_full && in_one_section(),
        }
    }
}

fn starting_at(entries: &[Entry], start: u64) -> &[Entry] {
    let (from, to) = (entries.partition_point(|it| it.start < start), entries.partition_point(|it| it.start <= start));
    entries.get(from..to).unwrap_or_default()
}

/// Sorts first the alias that a programmer would have called: `read`, not `__libc_read`; `free`, not `cfree`.
fn rank(symbol: &str, is_global: bool) -> (bool, usize, usize, &str) {
    let name = demangle::plain(symbol);
    (!is_global, name.len() - name.trim_start_matches('_').len(), name.len(), name)
}

fn mini_debug_info(binary: &(impl ReadAt + ?Sized), headers: &Headers) -> Option<Vec<u8>> {
    let packed = headers.section(".gnu_debugdata")?.read(binary, MAX_MINI_DEBUG_INFO).ok()?;
    let mut bytes = Vec::new();
    xz2::read::XzDecoder::new(&packed[..]).take(MAX_MINI_DEBUG_INFO).read_to_end(&mut bytes).ok()?;
    bytes.shrink_to_fit();
    Some(bytes)
}
