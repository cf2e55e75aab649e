//! .NET's unwind codes on arm64: an `.xdata` record of Microsoft's "ARM64 exception handling" for each function.
//!
//! ```text
//!   header   code words: 5 | epilogues: 5 | E | X | version: 2 | instructions: 18
//!   and if both counts are 0                      code words: 8 | epilogues: 16
//!   scopes   index of an epilogue's first code: 10 | 4 bits | its first instruction: 18
//!   codes    one for each instruction of the prologue, last first, and then those of each epilogue
//! ```
//!
//! With `E` there are no scopes: one epilogue ends the function, and its index takes the place of their number. The JIT, which
//! also compiles ReadyToRun code, never packs a record into the function's entry.

use std::ops::Range;

use gimli::{AArch64, Register};

use super::bytes::{Bytes, number};
use super::frame::{FrameRule, UNSAVED};

/// The bytes by which a lock of .NET 8 or 9 is larger than on x86-64. A lock of 10 has one size.
pub const LOCK_EXCESS: u64 = 8;
/// No native frame is found by another register.
pub const SAVED: [Register; 1] = [AArch64::X29];
/// A `RUNTIME_FUNCTION` has the offsets of its start and its record.
pub const ENTRY_SIZE: u64 = 8;
/// A stub pushes nothing.
pub const STUB_RULES: [FrameRule; 1] = [FrameRule::EMPTY];
/// The runtime copies its write barriers to the start of a page, so that it can patch them.
const BARRIERS: u64 = 0x400;
/// `ret`, and `stlr x15, [x14]`.
const RETURN: u64 = 0xd65f_03c0;
const STORE_REFERENCE: u64 = 0xc89f_fdcf;

const LENGTH_MASK: u64 = 0x3_ffff;
const HAS_ONE_EPILOGUE: u64 = 1 << 21;
/// The JIT makes far fewer in one function.
const MAX_EPILOGUES: u64 = 4096;
const END: u32 = 0xe4;
/// The codes after it are those of the function that this one is a fragment of.
const END_CHAINED: u32 = 0xe5;

/// The end of the function that has this entry.
pub fn function_end(memory: Bytes<'_>, entry: &[u8], base: u64) -> Option<u64> {
    let record = Some(number(entry.get(4..8)?)).filter(|record| record % 4 == 0)?;
    Some(base + number(&entry[..4]) + 4 * (memory.u32(base, record)? & LENGTH_MASK))
}

/// The sizes of a record's header, scopes and codes, and the header's number of epilogues.
fn sizes(word: impl Fn(u64) -> Option<u64>) -> Option<([u64; 3], u64)> {
    let first = word(0).filter(|first| first >> 18 & 3 == 0)?;
    let (header, words, count) = match first >> 22 {
        0 => (8, word(4)? >> 16 & 0xff, word(4)? & 0xffff),
        counts => (4, counts >> 5, counts & 31),
    };
    let scopes = if first & HAS_ONE_EPILOGUE == 0 { count } else { 0 };
    (scopes <= MAX_EPILOGUES).then_some(([header, 4 * scopes, 4 * words], count))
}

/// The codes up to the end, each as a big-endian number.
fn codes(mut bytes: &[u8]) -> impl Iterator<Item = u32> {
    let next = move || {
        let length = match bytes.first()? {
            0xc0..=0xdf | 0xe2 => 2,
            0xe7 => 3,
            0xe0 => 4,
            _ => 1,
        };
        Some(bytes.split_off(..length)?.iter().fold(0, |code, &byte| code << 8 | u32::from(byte)))
    };
    std::iter::from_fn(next).take_while(|&code| code != END)
}

/// A function's record.
#[derive(PartialEq, Eq)]
pub struct UnwindInfo(pub Box<[u8]>);

impl UnwindInfo {
    pub fn read(memory: Bytes<'_>, address: u64) -> Option<Self> {
        Some(Self(memory.vec(address, sizes(|offset| memory.u32(address, offset))?.0.iter().sum())?.into()))
    }

    /// The rule at an offset in the function.
    pub fn rule(&self, offset: u64) -> Option<FrameRule> {
        let word = |offset: u64| self.0.get(offset as usize..offset as usize + 4).map(number);
        let (([header, scopes, _], count), first, at) = (sizes(word)?, word(0)?, offset / 4);
        let from = |index: u64| codes(self.0.get((header + scopes + index) as usize..).unwrap_or_default());
        let steps = |index: u64| from(index).take_while(|&code| code != END_CHAINED).count() as u64;
        // An epilogue has one more instruction than codes: its return.
        let epilogue = match first & HAS_ONE_EPILOGUE {
            0 => (header..header + scopes)
                .step_by(4)
                .filter_map(word)
                .map(|it| (it & LENGTH_MASK, it >> 22))
                .take_while(|it| it.0 <= at)
                .last(),
            _ => Some(((first & LENGTH_MASK).checked_sub(steps(count) + 1)?, count)),
        };
        let (index, done) = match epilogue {
            _ if at < steps(0) => (0, steps(0) - at),
            Some((start, index)) if (start..=start + steps(index)).contains(&at) => (index, at - start),
            _ => (0, 0),
        };
        undo(from(index).skip(done as usize))
    }

    /// The codes hold at every instruction.
    pub fn interrupted_rule(
        &self,
        function: &Range<u64>,
        pc: u64,
        _: impl FnOnce(u64) -> Option<Vec<u8>>,
    ) -> Option<FrameRule> {
        self.rule(pc - function.start)
    }
}

/// The rule of a frame that these codes take down.
fn undo(codes: impl Iterator<Item = u32>) -> Option<FrameRule> {
    let (mut rule, mut further) = (FrameRule::EMPTY, 0);
    for code in codes {
        // Most codes of two bytes have a register, and a number of words.
        let (x, z) = (19 + (code >> 6 & 15), 8 * (code & 63));
        // It stores these registers at an offset, once it has lowered the stack pointer by a size.
        let (registers, offset, size) = match code {
            // `alloc_s`, `alloc_m` and `alloc_l`.
            0..=0x1f => (0..0, 0, 16 * code),
            0xc000..=0xc7ff => (0..0, 0, 16 * (code & 0x7ff)),
            0xe000_0000..=0xe0ff_ffff => (0..0, 0, 16 * (code & 0xff_ffff)),
            // `save_r19r20_x`, `save_fplr` and `save_fplr_x`.
            0x20..=0x3f => (19..21 + further, 0, 8 * (code & 31)),
            0x40..=0x7f => (29..31, z, 0),
            0x80..=0xbf => (29..31, 0, z + 8),
            // `save_regp` and `save_reg`, each also with `_x`.
            0xc800..=0xcbff => (x..x + 2 + further, z, 0),
            0xcc00..=0xcfff => (x..x + 2 + further, 0, z + 8),
            0xd000..=0xd3ff => (x..x + 1, z, 0),
            0xd400..=0xd5ff => (19 + (code >> 5 & 15)..20 + (code >> 5 & 15), 0, 8 * (code & 31) + 8),
            // `save_lrpair`, whose first register is never the frame pointer.
            0xd600..=0xd7ff => (30..31, z + 8, 0),
            // `save_fregp_x` and `save_freg_x`.
            0xda00..=0xdbff => (0..0, 0, z + 8),
            0xde00..=0xdeff => (0..0, 0, 8 * (code & 31) + 8),
            // `save_fregp`, `save_freg`, `nop` and `pac_sign_lr`.
            0xd800..=0xd9ff | 0xdc00..=0xddff | 0xe3 | 0xfc | END_CHAINED => (0..0, 0, 0),
            // `set_fp` and `add_fp`.
            0xe1 | 0xe200..=0xe2ff if rule.return_address == UNSAVED => {
                rule = FrameRule {
                    frame_offset: Some(if code == 0xe1 { 0 } else { 8 * (code & 0xff) }),
                    ..FrameRule::EMPTY
                };
                continue;
            }
            // `save_next`: the pair that the next code saves has another after it.
            0xe6 => {
                further += 2;
                continue;
            }
            _ => return None,
        };
        let cfa = rule.cfa;
        for (register, place) in [(29, &mut rule.saved[0]), (30, &mut rule.return_address)] {
            if registers.contains(&register) {
                *place = cfa.checked_add(offset + 8 * (register - registers.start))?;
            }
        }
        (rule.cfa, further) = (cfa.checked_add(size)?, 0);
    }
    Some(rule)
}

/// Whether `pc` is in the copy of the write barriers. It starts with a lone `ret`, and soon stores a reference.
pub fn is_in_write_barrier(memory: Bytes<'_>, pc: u64) -> bool {
    let start = memory.array::<256>(pc & !0xfff, 0).filter(|_| pc & 0xfff < BARRIERS);
    start.is_some_and(|start| number(&start[..4]) == RETURN && start.chunks(4).any(|it| number(it) == STORE_REFERENCE))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The frame offset, the CFA and the place of the frame record at each instruction.
    fn rules(words: &[u32], codes: &[u8]) -> Vec<(Option<u32>, u32, Option<u32>)> {
        let record = [bytemuck::cast_slice(words), codes].concat();
        let info = UnwindInfo::read(Bytes(&record), 0).unwrap();
        let rules = (0..u64::from(words[0]) & LENGTH_MASK).map(|index| info.rule(4 * index).unwrap());
        let record = |rule: FrameRule| Some(rule.saved[0]).filter(|&fp| fp != UNSAVED && fp + 8 == rule.return_address);
        rules.map(|rule| (rule.frame_offset, rule.cfa, record(rule))).collect()
    }

    #[test]
    fn only_the_steps_that_a_prologue_has_taken_or_an_epilogue_has_left_are_undone() {
        // stp x29, x30, [sp, #-32]!; str x19, [sp, #24]; mov x29, sp; nop; ldr x19, [sp, #24]; ldp x29, x30, [sp], #32; ret; nop
        let found = rules(&[2 << 27 | 1 << 22 | 8, 1 << 22 | 4], &[0xe1, 0xd0, 3, 0x83, 0xe4, 0xe4, 0xe4, 0xe4]);
        let (none, saved, whole) = ((None, 0, None), (None, 32, Some(0)), (Some(0), 32, Some(0)));
        assert_eq!(found, [none, saved, saved, whole, saved, saved, none, whole]);
    }

    #[test]
    fn a_frame_record_may_follow_the_other_registers_above_a_large_frame() {
        // stp x27, x28, [sp, #-32]!; stp x29, x30, [sp, #16]; add x29, sp, #16; sub sp, sp, #4096; nop; and an epilogue that
        // begins with sub sp, x29, #16
        let found = rules(&[1 << 21 | 9, 2 << 16 | 2], &[0xc1, 0, 0xe2, 2, 0xe6, 0xce, 3, 0xe4]);
        let (none, first, saved, whole) =
            ((None, 0, None), (None, 32, None), (None, 32, Some(16)), (Some(16), 32, Some(16)));
        assert_eq!(found, [none, first, saved, whole, whole, whole, saved, first, none]);
    }

    #[test]
    fn a_fragment_has_no_prologue() {
        assert_eq!(rules(&[1 << 27 | 1], &[0xe5, 0x40, 0x02, 0xe4]), [(None, 32, Some(0))]);
    }

    proptest! {
        #![proptest_config(profiler_support::seeded(2048))]
        #[test]
        fn any_record_is_decoded_without_a_panic(header in any::<u32>(), rest in any::<[u8; 32]>(), offset in 0..256u64) {
            UnwindInfo([&(header & 0xf8e0_003f).to_le_bytes()[..], &rest].concat().into()).rule(offset);
        }
    }
}
