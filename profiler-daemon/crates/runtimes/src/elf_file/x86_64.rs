//! What is particular to x86-64 in a file: the addresses in its instructions, and its relocations.

use iced_x86::{Decoder, DecoderOptions, FlowControl, OpKind, Register};
use object::elf;

use super::reference::Reference;

/// The relocation that gives a module's index in the DTV.
pub const TLS_MODULE: u32 = elf::R_X86_64_DTPMOD64;
/// That which gives a variable's offset from the thread pointer.
pub const TLS_OFFSET: u32 = elf::R_X86_64_TPOFF64;
/// That which gives a function and, for a library that was loaded at the start, such an offset.
pub const TLS_DESCRIPTOR: u32 = elf::R_X86_64_TLSDESC;

/// The addresses in `code`, which is at `address`.
pub fn references(code: &[u8], address: u64) -> Vec<Reference> {
    let instructions = Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter();
    let references = instructions.filter_map(|instruction| {
        let (target, has_memory) =
            (instruction.near_branch_target(), instruction.op_kinds().any(|it| it == OpKind::Memory));
        let is_absolute = instruction.memory_base() == Register::None && !instruction.has_segment_prefix();
        match instruction.flow_control() {
            FlowControl::Call => Some(Reference::Call(target, instruction.next_ip())),
            FlowControl::UnconditionalBranch => Some(Reference::Jump(target)),
            FlowControl::ConditionalBranch => Some(Reference::Branch(target)),
            _ if has_memory && (instruction.is_ip_rel_memory_operand() || is_absolute) => {
                Some(Reference::Data(instruction.memory_displacement64()))
            }
            _ => None,
        }
    });
    references.collect()
}
