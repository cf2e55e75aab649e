//! HotSpot's frames on x86-64.
//!
//! ```text
//!            compiled                             interpreted
//!   CFA -  8  return address             fp +  8  return address
//!   CFA - 16  caller's rbp               fp       caller's rbp
//!             ...                        fp -  8  caller's sp, which the locals lie below
//!   sp = CFA - the blob's frame size     fp - 16  its own sp at the call that it is in, or else 0
//!                                        fp - 24  Method*
//!                                        fp - 64  bytecode pointer, which 8 has at fp - 56
//! ```
//!
//! Compiled code saves rbp and then uses it as any other register. It keeps no other register for its caller.

use gimli::{Register, X86_64};
use profiler_model::Snapshot;
use profiler_unwind::Registers;

const FP: Register = X86_64::RBP;
/// The interpreter saves its bytecode pointer in the frame only at calls.
pub const BYTECODE_POINTER: Register = X86_64::R13;
/// The return address and the saved frame pointer.
const LINKAGE: u64 = 16;
/// No method's arguments and locals take more.
const MAX_LOCALS: u64 = 8 << 16;

const POP_RBP: u8 = 0x5d;
const SUB_RSP_BYTE: &[u8] = &[0x48, 0x83, 0xec];
const SUB_RSP_LONG: &[u8] = &[0x48, 0x81, 0xec];
const MOV_RBP_RSP: &[u8] = &[0x48, 0x8b, 0xec];
/// `mov [rsp + offset], rbp`, with an offset of one byte and of four.
const STORE_RBP: [&[u8]; 2] = [&[0x48, 0x89, 0x6c, 0x24], &[0x48, 0x89, 0xac, 0x24]];

/// The registers of a frame that matter to its callers.
#[derive(Clone, Copy)]
pub struct Link {
    pub pc: u64,
    pub sp: u64,
    pub fp: u64,
}

/// A word of the snapshot, or else its address.
fn word(stack: &Snapshot, address: u64) -> Result<u64, u64> {
    stack.word(address).ok_or(address)
}

impl Link {
    pub fn of(registers: &Registers) -> Self {
        Self { pc: registers.pc(), sp: registers.sp(), fp: registers.get(FP).unwrap_or(0) }
    }

    /// `like` are any registers of the thread.
    pub fn registers(self, like: &Registers) -> Registers {
        let mut registers = like.only(self.pc, self.sp);
        registers.set(FP, Some(self.fp));
        registers
    }

    /// The caller of a whole frame that ends at `cfa`.
    fn above(stack: &Snapshot, cfa: u64) -> Result<Self, u64> {
        Ok(Self { pc: word(stack, cfa.wrapping_sub(8))?, sp: cfa, fp: word(stack, cfa.wrapping_sub(LINKAGE))? })
    }

    /// Its caller, if its frame has this size.
    pub fn by_size(self, stack: &Snapshot, size: u64) -> Result<Self, u64> {
        Self::above(stack, self.sp.wrapping_add(size))
    }

    /// Its caller, if it keeps a frame pointer.
    pub fn by_frame_pointer(self, stack: &Snapshot) -> Result<Self, u64> {
        Self::above(stack, self.fp.wrapping_add(LINKAGE))
    }

    /// Its caller, if the return address is at `slot`: that of a frame that has saved the frame pointer, and that of one
    /// that has not touched it.
    pub fn returning_at(self, stack: &Snapshot, slot: u64) -> impl Iterator<Item = Self> {
        let saved = Self::above(stack, slot.wrapping_add(8)).ok().filter(|_| slot > self.sp && slot != self.fp);
        let kept = stack.word(slot).map(|pc| Self { pc, sp: slot.wrapping_add(8), fp: self.fp });
        saved.into_iter().chain(kept)
    }

    /// The likely caller of compiled code that is about to run the instruction `code`.
    ///
    /// The stack pointer is a multiple of 16 in a whole frame, and not when only the return address is left.
    pub fn by_instruction(self, stack: &Snapshot, code: &[u8], size: u64) -> Option<Self> {
        let locals = size.saturating_sub(LINKAGE);
        let has_operand = |prefix: &[u8], length: usize| {
            code.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(&locals.to_le_bytes()[..length]))
        };
        let has_only_linkage = code.first() == Some(&POP_RBP)
            || code.starts_with(MOV_RBP_RSP)
            || has_operand(SUB_RSP_BYTE, 1)
            || has_operand(SUB_RSP_LONG, 4);
        if !self.sp.is_multiple_of(16) {
            self.returning_at(stack, self.sp).next()
        } else if has_only_linkage {
            self.by_size(stack, LINKAGE).ok()
        } else if has_operand(STORE_RBP[0], 1) || has_operand(STORE_RBP[1], 4) || is_store_at_sp(code, locals) {
            Some(Self { fp: self.fp, ..self.by_size(stack, size).ok()? })
        } else {
            self.by_size(stack, size).ok()
        }
    }
}

/// `mov [rsp], rbp`, in a frame that has no locals.
fn is_store_at_sp(code: &[u8], locals: u64) -> bool {
    locals == 0 && code.starts_with(&[0x48, 0x89, 0x2c, 0x24])
}

/// The fixed part of an interpreted frame.
pub struct InterpretedFrame {
    pub method: u64,
    pub bytecode_pointer: u64,
    /// Its stack pointer at the call of the Java method that it is in, if any.
    pub calling_sp: Option<u64>,
    pub caller: Link,
}

/// The bytes that the fixed part has below the frame pointer.
fn fixed_size(version: u64) -> u64 {
    if version == 8 { 64 } else { 72 }
}

impl InterpretedFrame {
    /// The inner `None` is a frame pointer that has no whole frame below it.
    pub fn at(link: Link, stack: &Snapshot, version: u64) -> Result<Option<Self>, u64> {
        if link.fp.checked_sub(link.sp).is_none_or(|size| size < fixed_size(version)) {
            return Ok(None);
        }
        let below = |offset: u64| word(stack, link.fp - offset);
        // Since 22 it is a number of words from the frame pointer.
        let absolute = |sp: u64| if sp.cast_signed() < 0 { link.fp.wrapping_add(sp.wrapping_mul(8)) } else { sp };
        Ok(Some(Self {
            method: below(24)?,
            bytecode_pointer: below(fixed_size(version) - 8)?,
            calling_sp: Some(below(16)?).filter(|&sp| sp != 0).map(absolute),
            caller: Link { sp: below(8)?, ..link.by_frame_pointer(stack)? },
        }))
    }
}

/// The likely callers of code that moves arguments between the interpreter's places and compiled code's, or that builds
/// or removes an interpreted frame. It holds the return address and the caller's stack pointer in registers for a while.
pub fn callers_in_transition(registers: &Registers, stack: &Snapshot, version: u64) -> Vec<Link> {
    let (link, get) = (Link::of(registers), |register| registers.get(register));
    let Link { sp, fp, .. } = link;
    let (top, rax, r13) = (stack.word(sp), get(X86_64::RAX), get(X86_64::R13));
    let half_built = link.by_frame_pointer(stack).ok().and_then(|caller| match fp.checked_sub(sp)? {
        0 => Some(Link { sp: r13?, ..caller }).filter(|_| rax == Some(caller.pc)),
        size => Some(Link { sp: stack.word(fp - 8)?, ..caller }).filter(|_| size < fixed_size(version)),
    });
    let (rbx, r11) = (get(X86_64::RBX), get(X86_64::R11));
    let entering = [(top, r13), (rax, r13)];
    let leaving = [(top, rbx), (r13, rbx), (top, r11), (get(X86_64::RDI), r11)];
    let adapting = [(top, sp.checked_add(8)), (rax, r11), (rax, Some(sp))];
    let pairs = entering.into_iter().chain(leaving).chain(adapting);
    let links = half_built.into_iter().chain(pairs.filter_map(|(pc, sp)| Some(Link { pc: pc?, sp: sp?, fp })));
    links.filter(|caller| caller.sp.wrapping_sub(sp) < MAX_LOCALS).collect()
}
