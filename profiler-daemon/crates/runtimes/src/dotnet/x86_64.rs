//! .NET's frames on x86-64. The runtime describes them as Windows does, in an `UNWIND_INFO` for each function.
//!
//! ```text
//!   CFA -  8  return address
//!             the registers that the prologue has pushed, rbp first
//!             the locals, which after on-stack replacement include the frame that was replaced
//!   base      sp. In a function that allocates on the stack it is rbp, less an offset
//! ```
//!
//! The codes undo the prologue, last step first. An epilogue has none, and is told by its instructions.

use std::ops::Range;

use gimli::{Register, X86_64};
use profiler_model::Snapshot;
use profiler_unwind::Registers;

use super::bytes::{Bytes, number};

/// The callee-saved registers, with their numbers in instructions. The frame pointer comes first.
const SAVED: [(Register, u8); 6] =
    [(X86_64::RBP, 5), (X86_64::RBX, 3), (X86_64::R12, 12), (X86_64::R13, 13), (X86_64::R14, 14), (X86_64::R15, 15)];
const UNSAVED: u32 = u32::MAX;
const CHAINED: u8 = 4 << 3;
/// No epilogue is longer.
pub const EPILOGUE: u64 = 40;
/// The words that a stub may have pushed: a token, or the index and the module of an import.
pub const MAX_PUSHED_BY_STUB: u32 = 2;
/// The runtime copies its write barriers to the start of a page, so that it can patch them.
const BARRIERS: u64 = 0x400;

/// How to find a frame's caller. All but `frame_offset` are offsets from the base.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameRule {
    /// How far the frame pointer is above the base, if the stack pointer is not the base.
    frame_offset: Option<u32>,
    return_address: u32,
    saved: [u32; SAVED.len()],
}

/// The header and the codes of a function's `UNWIND_INFO`.
#[derive(PartialEq, Eq)]
pub struct UnwindInfo(pub Box<[u8]>);

impl UnwindInfo {
    pub fn read(memory: Bytes<'_>, address: u64) -> Option<Self> {
        let [.., count, _] = memory.array::<4>(address, 0).filter(|[kind, ..]| kind & (CHAINED | 7) == 1)?;
        Some(Self(memory.vec(address, 4 + 2 * u64::from(count))?.into()))
    }

    /// The rule at an offset in the function, unless that is in an epilogue.
    pub fn rule(&self, offset: u64) -> Option<FrameRule> {
        let (&[_, prologue, _, frame], mut codes) = self.0.split_first_chunk()?;
        let mut rule = FrameRule::pushed(0);
        while let Some(&[at, code]) = codes.split_off(..2) {
            let (operation, info) = (code & 0xf, code >> 4);
            let size = match (operation, info) {
                (0 | 2 | 3, _) => 0,
                (1, 0) | (4 | 8, _) => 2,
                (1, 1) | (5 | 9 | 11, _) => 4,
                _ => return None,
            };
            let operand = number(codes.split_off(..size)?) as u32;
            let scaled = if size == 2 { 8 * operand } else { operand };
            match operation {
                _ if offset < u64::from(at.min(prologue)) => {}
                0 => rule.pop(info)?,
                1 => rule.grow(scaled)?,
                2 => rule.grow(8 + 8 * u32::from(info))?,
                3 | 11 if frame & 0xf != SAVED[0].1 || rule.return_address != 0 => return None,
                3 => rule.frame_offset = Some(16 * u32::from(frame >> 4)),
                11 => rule.frame_offset = Some(operand.checked_mul(16)?),
                4 | 5 => rule.save(info, scaled),
                _ => {}
            }
        }
        Some(rule)
    }
}

impl FrameRule {
    /// That of code with no frame, which has pushed so many words.
    pub const fn pushed(words: u32) -> Self {
        Self { frame_offset: None, return_address: 8 * words, saved: [UNSAVED; _] }
    }

    fn grow(&mut self, bytes: u32) -> Option<()> {
        self.return_address = self.return_address.checked_add(bytes)?;
        Some(())
    }

    fn save(&mut self, register: u8, offset: u32) {
        if let Some(index) = SAVED.iter().position(|(_, number)| *number == register) {
            self.saved[index] = offset;
        }
    }

    fn pop(&mut self, register: u8) -> Option<()> {
        self.save(register, self.return_address);
        self.grow(8)
    }

    /// The rule at `pc`, if the `code` there does nothing but take the frame down and leave `function`.
    pub fn of_epilogue(code: &[u8], pc: u64, function: &Range<u64>) -> Option<Self> {
        let (mut rule, mut rest) = (Self::pushed(0), code);
        loop {
            let next = pc.wrapping_add((code.len() - rest.len()) as u64);
            let length = match *rest {
                // vzeroupper
                [0xc5, 0xf8, 0x77, ..] => 3,
                // add rsp, size
                [0x48, 0x83, 0xc4, size @ ..0x80, ..] => rule.grow(size.into()).map(|()| 4)?,
                [0x48, 0x81, 0xc4, a, b, c, d @ ..0x80, ..] => {
                    rule.grow(u32::from_le_bytes([a, b, c, d])).map(|()| 7)?
                }
                // pop
                [opcode @ 0x58..=0x5f, ..] => rule.pop(opcode - 0x58).map(|()| 1)?,
                [0x41, opcode @ 0x58..=0x5f, ..] => rule.pop(opcode - 0x50).map(|()| 2)?,
                [0xc3, ..] => return Some(rule),
                // A tail call jumps through memory, or has a REX.W prefix. A switch does neither.
                [0xff, operand, ..] | [0x40..=0x47, 0xff, operand, ..] if operand & 0x38 == 0x20 => {
                    return (operand < 0xc0).then_some(rule);
                }
                [0x48..=0x4f, 0xff, operand, ..] if operand & 0x38 == 0x20 => return Some(rule),
                [0xe9, a, b, c, d, ..] => {
                    let target = next.wrapping_add(5).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
                    return (target == function.start || !function.contains(&target)).then_some(rule);
                }
                _ => return None,
            };
            rest = &rest[length..];
        }
    }
}

/// Whether `pc` is in the copy of the write barriers. It starts with a lone `ret`, and soon has `mov [rdi], rsi`.
pub fn is_in_write_barrier(memory: Bytes<'_>, pc: u64) -> bool {
    let start = memory.array::<64>(pc & !0xfff, 0).filter(|_| pc & 0xfff < BARRIERS);
    start.is_some_and(|start| start[0] == 0xc3 && start.windows(3).any(|code| code == [0x48, 0x89, 0x37]))
}

/// A frame's registers. Most that were saved are never needed, so only their places are kept.
#[derive(Clone, Copy)]
pub struct Link<'a> {
    pub pc: u64,
    pub sp: u64,
    /// 0 for a register that still has its value in `first`.
    places: [u64; SAVED.len()],
    first: &'a Registers,
}

impl<'a> Link<'a> {
    pub fn of(first: &'a Registers) -> Self {
        Self { pc: first.pc(), sp: first.sp(), places: [0; _], first }
    }

    fn saved(&self, index: usize, stack: &Snapshot) -> Option<u64> {
        if self.places[index] == 0 { self.first.get(SAVED[index].0) } else { stack.word(self.places[index]) }
    }

    /// The error is the address of a word that the snapshot lacks, if that is why there is none.
    pub fn caller(mut self, rule: &FrameRule, stack: &Snapshot) -> Result<Self, Option<u64>> {
        let base = match rule.frame_offset {
            None => self.sp,
            Some(offset) => {
                let base = self.saved(0, stack).and_then(|fp| fp.checked_sub(offset.into()));
                base.filter(|&base| base >= self.sp).ok_or(None)?
            }
        };
        let at = base.checked_add(rule.return_address.into()).filter(|&at| at < u64::MAX - 8).ok_or(None)?;
        for (place, offset) in self.places.iter_mut().zip(rule.saved).filter(|(_, offset)| *offset != UNSAVED) {
            *place = base.wrapping_add(offset.into());
        }
        Ok(Self { pc: stack.word(at).ok_or(Some(at))?, sp: at + 8, ..self })
    }

    pub fn registers(&self, stack: &Snapshot) -> Registers {
        let mut registers = self.first.only(self.pc, self.sp);
        (0..SAVED.len()).for_each(|index| registers.set(SAVED[index].0, self.saved(index, stack)));
        registers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(frame_offset: Option<u32>, return_address: u32, [rbp, rbx]: [u32; 2]) -> Option<FrameRule> {
        Some(FrameRule { frame_offset, return_address, saved: [rbp, rbx, UNSAVED, UNSAVED, UNSAVED, UNSAVED] })
    }

    #[test]
    fn only_the_steps_that_a_prologue_has_taken_are_undone() {
        // 1: push rbp; 2: push rbx; 9: sub rsp, 0x100; 14: lea rbp, [rsp + 0x20]
        let info = UnwindInfo([1, 14, 5, 0x25, 14, 0x03, 9, 0x01, 0x20, 0, 2, 0x30, 1, 0x50].into());
        assert_eq!(info.rule(0), Some(FrameRule::pushed(0)));
        assert_eq!(info.rule(2), rule(None, 16, [8, 0]));
        assert_eq!(info.rule(9), rule(None, 0x110, [0x108, 0x100]));
        assert_eq!(info.rule(500), rule(Some(0x20), 0x110, [0x108, 0x100]));
    }

    #[test]
    fn an_epilogue_ends_in_a_return_or_a_tail_call() {
        let at = |code: &[u8]| FrameRule::of_epilogue(code, 0x110, &(0x100..0x200));
        assert_eq!(at(&[0x48, 0x83, 0xc4, 24, 0x5b, 0x5d, 0xc3]), rule(None, 40, [32, 24]));
        for tail_call in [&[0x48, 0xff, 0xe0][..], &[0xff, 0x25], &[0xe9, 0, 1, 0, 0]] {
            assert_eq!(at(tail_call), Some(FrameRule::pushed(0)));
        }
        for other in [&[0xff, 0xe0][..], &[0x41, 0xff, 0xe0], &[0xe9, 9, 0, 0, 0], &[0x48, 0x83, 0xc4, 16, 0x90]] {
            assert_eq!(at(other), None);
        }
    }
}
