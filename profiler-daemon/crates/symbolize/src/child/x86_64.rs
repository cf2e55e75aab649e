//! What the symbolizer knows of x86-64: the instructions of PLT stubs and vDSO entry points, and the system call ABI.

use std::ffi::{c_char, c_int};
use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl};
use object::elf;

/// An aligned block of this size holds one PLT stub, or two short ones.
const PLT_BLOCK: u64 = 16;
/// The relocations that fill a GOT slot with a symbol's address.
pub const SYMBOL_RELOCATIONS: [u32; 2] = [elf::R_X86_64_JUMP_SLOT, elf::R_X86_64_GLOB_DAT];
/// The relocation that fills one with the result of an IFUNC resolver.
pub const IFUNC_RELOCATION: u32 = elf::R_X86_64_IRELATIVE;
/// The start of the names of the vDSO's entry points.
pub const VDSO_PREFIX: &str = "__vdso_";

/// The part of a PLT that holds all of the stub at this offset in it.
pub fn around_stub(offset: u64) -> Range<u64> {
    let start = offset / PLT_BLOCK * PLT_BLOCK;
    start..start.saturating_add(PLT_BLOCK)
}

/// The GOT slot through which the stub at `address` jumps. `block` is the code at `start`.
pub fn got_slot(block: &[u8], start: u64, address: u64) -> Option<u64> {
    let decoder = Decoder::with_ip(64, block, start, DecoderOptions::NONE);
    let jumps = decoder.into_iter().filter(|it| it.flow_control() == FlowControl::IndirectBranch);
    let jump = jumps.reduce(|first, second| if address < second.ip() { first } else { second })?;
    jump.is_ip_rel_memory_operand().then(|| jump.ip_rel_memory_address())
}

/// The targets of the direct calls and unconditional jumps in `code`, which lies at `start`.
pub fn branch_targets(code: &[u8], start: u64, is_64: bool) -> impl Iterator<Item = u64> {
    Decoder::with_ip(if is_64 { 64 } else { 32 }, code, start, DecoderOptions::NONE)
        .into_iter()
        .filter(|it| matches!(it.flow_control(), FlowControl::UnconditionalBranch | FlowControl::Call))
        .map(|it| it.near_branch_target())
        .filter(|&target| target != 0)
}

/// The path argument, if seccomp trapped `openat`, as glibc calls it, or `open`, as musl does.
pub fn path_being_opened(context: &libc::ucontext_t) -> Option<*const c_char> {
    let register = |number: c_int| context.uc_mcontext.gregs[number as usize];
    match register(libc::REG_RAX) {
        libc::SYS_open => Some(register(libc::REG_RDI) as _),
        libc::SYS_openat => Some(register(libc::REG_RSI) as _),
        _ => None,
    }
}

/// Sets what the trapped system call returns.
pub fn set_call_result(context: &mut libc::ucontext_t, result: c_int) {
    context.uc_mcontext.gregs[libc::REG_RAX as usize] = result.into();
}
