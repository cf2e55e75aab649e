//! Finds the function behind a PLT stub. Linkers lay stubs out differently, but each jumps through a slot of the
//! GOT, and that slot's relocation names the function.

use object::LittleEndian as Le;
use object::elf::{self, Rela64};
use profiler_binary::ReadAt;
use profiler_binary::headers::{Headers, Section, read_bytes};
use profiler_model::{ElfAddress, FileOffset};

use super::arch::{IFUNC_RELOCATION, SYMBOL_RELOCATIONS, around_stub, got_slot};
use super::table::{Table, for_each_record};

#[derive(Clone, Copy)]
enum Target {
    Symbol(u32),
    /// The function that picks an implementation for this CPU. Its symbol has the public name.
    Resolver(ElfAddress),
}

/// The GOT's slots, read when the first stub is met.
#[derive(Default)]
pub struct Plt {
    slots: Option<Vec<(u64, Target)>>,
}

impl Plt {
    /// Whether `address` is among the stubs.
    pub fn covers(headers: &Headers, address: ElfAddress) -> bool {
        section_of(headers, address).is_some()
    }

    /// The symbol that the stub at `address` leads to.
    pub fn target(
        &mut self,
        file: &(impl ReadAt + ?Sized),
        headers: &Headers,
        address: ElfAddress,
        symbol_at: impl Fn(ElfAddress) -> Option<String>,
    ) -> Option<String> {
        let slot = slot_of(file, section_of(headers, address)?, address)?;
        let slots = self.slots.get_or_insert_with(|| read_slots(file, headers));
        match slots.get(slots.binary_search_by_key(&slot, |&(slot, _)| slot).ok()?)?.1 {
            Target::Symbol(index) => Table::dynamic(file, headers)?.name_by_index(file, index),
            Target::Resolver(resolver) => symbol_at(resolver),
        }
    }
}

fn section_of(headers: &Headers, address: ElfAddress) -> Option<&Section> {
    let is_plt = |section: &Section| matches!(&*section.name, ".plt" | ".plt.sec" | ".plt.got" | ".iplt");
    headers.sections.iter().find(|section| headers.is_64 && section.contains(address) && is_plt(section))
}

fn slot_of(file: &(impl ReadAt + ?Sized), section: &Section, address: ElfAddress) -> Option<u64> {
    let around = around_stub(address.0.wrapping_sub(section.address.0));
    let length = around.end.min(section.size).checked_sub(around.start)?;
    let block = read_bytes(file, FileOffset(section.offset.0.checked_add(around.start)?), length, length).ok()?;
    got_slot(&block, section.address.0.wrapping_add(around.start), address.0)
}

fn read_slots(file: &(impl ReadAt + ?Sized), headers: &Headers) -> Vec<(u64, Target)> {
    let mut slots = Vec::new();
    let is_dynamic = |it: &&Section| it.kind == elf::SHT_RELA && it.flags & u64::from(elf::SHF_ALLOC) != 0;
    for section in headers.sections.iter().filter(is_dynamic).take(4) {
        for_each_record(file, section, |relocation: &Rela64<Le>| {
            let target = match relocation.r_type(Le, false) {
                kind if SYMBOL_RELOCATIONS.contains(&kind) => Target::Symbol(relocation.r_sym(Le, false)),
                IFUNC_RELOCATION => Target::Resolver(ElfAddress(relocation.r_addend.get(Le) as u64)),
                _ => return,
            };
            slots.push((relocation.r_offset.get(Le), target));
        });
    }
    slots.sort_unstable_by_key(|&(slot, _)| slot);
    slots
}
