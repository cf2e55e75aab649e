//! Finds functions that have no symbol, by the instructions of those that have one and by their FDEs.

use std::ops::Range;

use profiler_binary::FrameTable;
use profiler_model::ElfAddress;

use super::reference::Reference;
use super::{ElfFile, arch};

/// No larger function is read. An evaluation loop has some tens of kilobytes.
const MAX_FUNCTION: u64 = 1 << 20;
/// The most parts or callees of one function that are looked at.
const MAX_TARGETS: usize = 64;

impl ElfFile<'_> {
    /// The code that the FDE at `address` covers.
    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        let table = self.eh_frame.get_or_init(|| FrameTable::eh_frame(self.headers, self.content)).as_ref()?;
        table.entry(self.headers, self.content, ElfAddress(address))?.function().filter(|code| code.contains(&address))
    }

    /// The code of a function that has a symbol.
    pub fn function(&self, name: &str) -> Option<Range<u64>> {
        self.interpreter_symbol(name).map(|(start, size)| start.0..start.0.saturating_add(size))
    }

    /// All the parts of those of these functions that have symbols.
    pub fn code_of(&self, names: &[&str]) -> Vec<Range<u64>> {
        names.iter().filter_map(|name| self.function(name)).flat_map(|function| self.parts(function)).collect()
    }

    /// A function's code, and the cold parts that the compiler has split off. A tail call enters another function only
    /// at its start, and without a condition.
    pub fn parts(&self, function: Range<u64>) -> Vec<Range<u64>> {
        let mut parts = vec![function.clone()];
        let jumps = self.references(&function).into_iter().filter_map(|reference| match reference {
            Reference::Jump(target) => Some((target, false)),
            Reference::Branch(target) => Some((target, true)),
            _ => None,
        });
        for (target, is_conditional) in jumps {
            if parts.len() < MAX_TARGETS && !parts.iter().any(|part| part.contains(&target)) {
                parts.extend(self.function_at(target).filter(|part| is_conditional || part.start != target));
            }
        }
        parts
    }

    /// The functions that one calls directly, or ends by jumping to.
    pub fn callees(&self, function: &Range<u64>) -> Vec<Range<u64>> {
        let targets = self.references(function).into_iter().filter_map(|reference| match reference {
            Reference::Call(target, _) | Reference::Jump(target) if !function.contains(&target) => Some(target),
            _ => None,
        });
        let starts = targets.take(MAX_TARGETS);
        starts.filter_map(|start| self.function_at(start).filter(|callee| callee.start == start)).collect()
    }

    /// The return address of one of a function's direct calls.
    pub fn return_address_in(&self, function: &Range<u64>) -> Option<ElfAddress> {
        self.references(function).into_iter().rev().find_map(|reference| match reference {
            Reference::Call(_, next) => Some(ElfAddress(next)),
            _ => None,
        })
    }

    /// The variables that a function uses by their addresses.
    pub fn variables(&self, function: &Range<u64>) -> impl Iterator<Item = ElfAddress> + use<> {
        self.references(function).into_iter().filter_map(|reference| match reference {
            Reference::Data(address) => Some(ElfAddress(address)),
            _ => None,
        })
    }

    fn references(&self, function: &Range<u64>) -> Vec<Reference> {
        let mut code = vec![0; function.end.saturating_sub(function.start).min(MAX_FUNCTION) as usize];
        let offset = self.headers.offset_of(ElfAddress(function.start));
        let is_read = offset.is_some_and(|offset| self.content.read_at(offset, &mut code).is_ok());
        if is_read { arch::references(&code, function.start) } else { Vec::new() }
    }
}
