//! .NET's unwind codes on x86-64: an `UNWIND_INFO` for each function. An epilogue has none, and is told by its instructions.

use std::ops::Range;

use gimli::{Register, X86_64};

use super::bytes::{Bytes, number};
use super::frame::FrameRule;

/// The offsets in [`layout`](super::layout) are this architecture's.
pub const LOCK_EXCESS: u64 = 0;
/// The callee-saved registers, the frame pointer first, and their numbers in instructions.
pub const SAVED: [Register; 6] = [X86_64::RBP, X86_64::RBX, X86_64::R12, X86_64::R13, X86_64::R14, X86_64::R15];
const NUMBERS: [u8; 6] = [5, 3, 12, 13, 14, 15];
/// A `RUNTIME_FUNCTION` has the offsets of its start, its end and its `UNWIND_INFO`.
pub const ENTRY_SIZE: u64 = 12;
const CHAINED: u8 = 4 << 3;
/// No epilogue is longer.
const EPILOGUE: u64 = 40;
/// A stub may have pushed a token, or the index and the module of an import.
pub const STUB_RULES: [FrameRule; 3] = [FrameRule::pushed(0), FrameRule::pushed(1), FrameRule::pushed(2)];
/// The runtime copies its write barriers to the start of a page, so that it can patch them.
const BARRIERS: u64 = 0x400;

/// The end of the function that has this entry.
pub fn function_end(_: Bytes<'_>, entry: &[u8], base: u64) -> Option<u64> {
    Some(base + number(entry.get(4..8)?))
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
                3 | 11 if frame & 0xf != NUMBERS[0] || rule.return_address != 0 => return None,
                3 => rule.frame_offset = Some(16 * u32::from(frame >> 4)),
                11 => rule.frame_offset = Some(operand.checked_mul(16)?),
                4 | 5 => rule.save(info, scaled),
                _ => {}
            }
        }
        Some(rule)
    }

    /// The rule at `pc`, where the function was interrupted. `code` reads up to so many bytes there.
    pub fn interrupted_rule(
        &self,
        function: &Range<u64>,
        pc: u64,
        code: impl FnOnce(u64) -> Option<Vec<u8>>,
    ) -> Option<FrameRule> {
        let by_codes = self.rule(pc - function.start)?;
        Some(FrameRule::of_epilogue(&code(EPILOGUE.min(function.end - pc))?, pc, function).unwrap_or(by_codes))
    }
}

impl FrameRule {
    /// That of code with no frame, which has pushed so many words.
    const fn pushed(words: u32) -> Self {
        Self { cfa: 8 * words + 8, return_address: 8 * words, ..Self::EMPTY }
    }

    fn grow(&mut self, bytes: u32) -> Option<()> {
        self.cfa = self.cfa.checked_add(bytes)?;
        self.return_address = self.cfa - 8;
        Some(())
    }

    fn save(&mut self, register: u8, offset: u32) {
        if let Some(index) = NUMBERS.iter().position(|number| *number == register) {
            self.saved[index] = offset;
        }
    }

    fn pop(&mut self, register: u8) -> Option<()> {
        self.save(register, self.return_address);
        self.grow(8)
    }

    /// The rule at `pc`, if the `code` there does nothing but take the frame down and leave `function`.
    fn of_epilogue(code: &[u8], pc: u64, function: &Range<u64>) -> Option<Self> {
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

#[cfg(test)]
mod tests {
    use super::super::frame::UNSAVED;
    use super::*;

    fn rule(frame_offset: Option<u32>, return_address: u32, [rbp, rbx]: [u32; 2]) -> Option<FrameRule> {
        Some(FrameRule {
            frame_offset,
            cfa: return_address + 8,
            return_address,
            saved: [rbp, rbx, UNSAVED, UNSAVED, UNSAVED, UNSAVED],
        })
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
