//! What is particular to arm64 in a file: the addresses in its instructions, and its relocations.

use object::elf;
use profiler_binary::aarch64::{Operand, operands};

use super::reference::Reference;

/// The relocation that gives a module's index in the DTV.
pub const TLS_MODULE: u32 = elf::R_AARCH64_TLS_DTPMOD;
/// That which gives a variable's offset from the thread pointer.
pub const TLS_OFFSET: u32 = elf::R_AARCH64_TLS_TPREL;
/// That which gives a function and, for a library that was loaded at the start, such an offset.
pub const TLS_DESCRIPTOR: u32 = elf::R_AARCH64_TLSDESC;

/// The addresses in `code`, which is at `address`.
pub fn references(code: &[u8], address: u64) -> Vec<Reference> {
    let references = operands(code, address).map(|(pc, operand)| match operand {
        Operand::Call(target) => Reference::Call(target, pc.wrapping_add(4)),
        Operand::Jump(target) => Reference::Jump(target),
        Operand::Branch(target) => Reference::Branch(target),
        Operand::Base(data) | Operand::Memory(data) => Reference::Data(data),
    });
    references.collect()
}
