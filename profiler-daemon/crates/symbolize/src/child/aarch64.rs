//! What the symbolizer knows of arm64: the instructions of PLT stubs and vDSO entry points, and the system call ABI.

use std::ffi::{c_char, c_int};
use std::ops::Range;

use object::elf;
use profiler_binary::aarch64::{Operand, instructions, is_adrp, operands};

/// A stub is `adrp`, `ldr`, `add` and `br`. With BTI or pointer authentication it has two instructions more.
const MAX_STUB: u64 = 24;
const BTI_C: u32 = 0xd503_245f;
/// The relocations that fill a GOT slot with a symbol's address.
pub const SYMBOL_RELOCATIONS: [u32; 2] = [elf::R_AARCH64_JUMP_SLOT, elf::R_AARCH64_GLOB_DAT];
/// The relocation that fills one with the result of an IFUNC resolver.
pub const IFUNC_RELOCATION: u32 = elf::R_AARCH64_IRELATIVE;
/// The start of the names of the vDSO's entry points.
pub const VDSO_PREFIX: &str = "__kernel_";

/// The part of a PLT that holds all of the stub at this offset in it.
pub fn around_stub(offset: u64) -> Range<u64> {
    (offset & !3).saturating_sub(MAX_STUB - 4)..offset.saturating_add(MAX_STUB)
}

/// The GOT slot through which the stub at `address` jumps. `block` is the code at `start`.
pub fn got_slot(block: &[u8], start: u64, address: u64) -> Option<u64> {
    let (here, instruction) = instructions(block, start).find(|&(pc, _)| pc == address & !3)?;
    let mut loads = operands(block, start).filter_map(|(pc, operand)| match operand {
        Operand::Memory(slot) => Some((pc, slot)),
        _ => None,
    });
    let load = if instruction == BTI_C || is_adrp(instruction) {
        loads.find(|&(pc, _)| pc > here)
    } else {
        loads.take_while(|&(pc, _)| pc <= here).last()
    };
    Some(load?.1)
}

/// The targets of the direct calls and unconditional jumps in `code`, which lies at `start`.
pub fn branch_targets(code: &[u8], start: u64, is_64: bool) -> impl Iterator<Item = u64> {
    operands(code, start).filter_map(move |(_, operand)| match operand {
        Operand::Call(target) | Operand::Jump(target) if is_64 => Some(target),
        _ => None,
    })
}

/// The path argument, if seccomp trapped `openat`.
pub fn path_being_opened(context: &libc::ucontext_t) -> Option<*const c_char> {
    let registers = &context.uc_mcontext.regs;
    (registers[8] == libc::SYS_openat as u64).then_some(registers[1] as _)
}

/// Sets what the trapped system call returns.
pub fn set_call_result(context: &mut libc::ucontext_t, result: c_int) {
    context.uc_mcontext.regs[0] = i64::from(result).cast_unsigned();
}
