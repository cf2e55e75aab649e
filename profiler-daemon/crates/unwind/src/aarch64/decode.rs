//! Decodes A64 by the groups of the Arm Architecture Reference Manual's "A64 instruction set encoding".
//!
//! A group has its target in the same field throughout, so an instruction that is added to it later is still known to
//! change that register.

use gimli::AArch64;

use super::abi::{LR, ZERO};
use super::instruction::{Instruction, LENGTH, Word};
use super::transfers;
use crate::instructions::Text;
use crate::symbolic::Condition;

/// The instruction with these bits, which lies at `pc`.
pub fn decode(bits: u32, pc: u64) -> Instruction {
    let word = Word(bits);
    match word.field(25, 4) {
        0b0000 if !word.bit(31) => Instruction::Trap,
        0b0010 => scalable(word),
        0b1000 | 0b1001 => immediate(word, pc),
        0b1010 | 0b1011 => control(word, pc),
        0b0100 | 0b0110 | 0b1100 | 0b1110 => transfers::decode(word),
        0b0101 | 0b1101 => registers(word),
        0b0111 | 0b1111 => vector(word),
        _ => Instruction::Inert,
    }
}

/// The instructions in `bytes`, which lie at `pc`, each with its address.
pub fn decode_all(bytes: &[u8], pc: u64) -> impl DoubleEndedIterator<Item = (u64, Instruction)> + ExactSizeIterator {
    bytes.as_chunks().0.iter().enumerate().map(move |(index, bytes)| {
        let pc = pc.wrapping_add(LENGTH * index as u64);
        (pc, decode(u32::from_le_bytes(*bytes), pc))
    })
}

/// The bits of the instruction at `pc`.
pub fn word_at(text: &dyn Text, pc: u64) -> Option<u32> {
    let mut bytes = [0; LENGTH as usize];
    (text.read(pc, &mut bytes) == bytes.len()).then(|| u32::from_le_bytes(bytes))
}

/// "Data Processing -- Immediate".
fn immediate(word: Word, pc: u64) -> Instruction {
    let (is_wide, to, from) = (word.bit(31), word.register(0), word.register(5));
    let narrow = |value: i64| if is_wide { value } else { value & 0xffff_ffff };
    match word.field(23, 3) {
        0b000 | 0b001 => {
            let offset = word.signed(5, 19) << 2 | i64::from(word.field(29, 2));
            let (base, offset) = if word.bit(31) { (pc & !0xfff, offset << 12) } else { (pc, offset) };
            Instruction::Address { to, address: base.wrapping_add_signed(offset) }
        }
        0b010 => {
            let (to, from) = (if word.bit(29) { to } else { word.register_or_sp(0) }, word.register_or_sp(5));
            let amount = i64::from(word.field(10, 12)) << (12 * word.field(22, 1));
            let offset = if word.bit(30) { -amount } else { amount };
            if is_wide {
                Instruction::Add { to, from, offset }
            } else {
                Instruction::Compute { to, from: [from, ZERO] }
            }
        }
        // `addg` and `subg`, which also change the tag.
        0b011 if !word.bit(22) => {
            let offset = i64::from(word.field(16, 6)) * if word.bit(30) { -16 } else { 16 };
            Instruction::Add { to: word.register_or_sp(0), from: word.register_or_sp(5), offset }
        }
        0b100 if word.field(29, 2) == 0b01 && from == ZERO => {
            Instruction::Number { to: word.register_or_sp(0), value: narrow(bit_mask(word).cast_signed()) }
        }
        0b100 if word.field(29, 2) != 0b11 => Instruction::Compute { to: word.register_or_sp(0), from: [from, ZERO] },
        0b101 => {
            let (bits, shift) = (i64::from(word.field(5, 16)), 16 * word.field(21, 2));
            match word.field(29, 2) {
                0b00 => Instruction::Number { to, value: narrow(!(bits << shift)) },
                0b10 => Instruction::Number { to, value: bits << shift },
                _ => Instruction::Insert { to, bits, shift },
            }
        }
        _ => Instruction::Compute { to, from: [from, ZERO] },
    }
}

/// A logical instruction's immediate: a run of ones, rotated within an element that is repeated.
fn bit_mask(word: Word) -> u64 {
    let size = 1 << (word.field(22, 1) << 6 | !word.field(10, 6) & 0x3f | 1).ilog2();
    let run = u64::MAX >> (63 - word.field(10, 6) % size);
    (0..64).step_by(size as usize).fold(0, |mask, at| mask | run << at).rotate_right(word.field(16, 6))
}

/// "Data Processing -- Register".
fn registers(word: Word) -> Instruction {
    let (to, left, right) = (word.register(0), word.register(5), word.register(16));
    let sign = if word.bit(30) { -1 } else { 1 };
    if word.is(0xffe0_ffe0, 0xaa00_03e0) {
        Instruction::Add { to, from: right, offset: 0 }
    } else if word.is(0x9f20_fc00, 0x8b00_0000) {
        Instruction::AddRegister { to, left, right, sign }
    } else if word.is(0x1fe0_0000, 0x0b20_0000) {
        // The extended forms, which alone can name the stack pointer. `uxtx` and `sxtx` with no shift change nothing.
        let (to, left) = (if word.bit(29) { to } else { word.register_or_sp(0) }, word.register_or_sp(5));
        match word.is(0x8000_7c00, 0x8000_6000) {
            true if to == ZERO => Instruction::Compare(left, right),
            true => Instruction::AddRegister { to, left, right, sign },
            false => Instruction::Compute { to, from: [left, right] },
        }
    } else if word.is(0xffff_8000, 0xdac1_0000) && word.field(10, 5) <= 0b10001 {
        // `pacia`, `autia`, `xpaci` and their kin.
        Instruction::Inert
    } else if word.is(0x1fe0_0000, 0x1a40_0000) || word.is(0x1fe0_0000, 0x1a00_0000) && word.field(10, 6) != 0 {
        // `ccmp`, `rmif` and `setf` have flags where others have their target.
        Instruction::Inert
    } else {
        Instruction::Compute { to, from: [left, right] }
    }
}

/// "Branches, Exception Generating and System instructions".
fn control(word: Word, pc: u64) -> Instruction {
    let target = |lowest, width| pc.wrapping_add_signed(word.signed(lowest, width) << 2);
    match word.0 {
        _ if word.is(0xfc00_0000, 0x1400_0000) => Instruction::Jump(target(0, 26)),
        _ if word.is(0xfc00_0000, 0x9400_0000) => Instruction::Call(target(0, 26)),
        _ if word.is(0x7e00_0000, 0x3400_0000) => Instruction::Branch(target(5, 19), Condition::Other),
        _ if word.is(0x7e00_0000, 0x3600_0000) => Instruction::Branch(target(5, 14), Condition::Other),
        _ if word.is(0x7e00_0000, 0x7400_0000) => Instruction::Branch(target(5, 9), Condition::Other),
        _ if word.is(0xff00_0000, 0x5400_0000) => match word.field(0, 4) {
            0 => Instruction::Branch(target(5, 19), Condition::Equal),
            1 => Instruction::Branch(target(5, 19), Condition::NotEqual),
            14 | 15 => Instruction::Jump(target(5, 19)),
            _ => Instruction::Branch(target(5, 19), Condition::Other),
        },
        // Each of these has forms that authenticate the pointer.
        _ if word.is(0xfeff_f000, 0xd61f_0000) => Instruction::JumpRegister(word.register(5)),
        _ if word.is(0xfeff_f000, 0xd63f_0000) => Instruction::CallRegister,
        _ if word.is(0xffff_fc00, 0xd65f_0000) => Instruction::Return(word.register(5)),
        _ if word.is(0xffff_f800, 0xd65f_0800) || word.is(0xffc0_001f, 0x5500_001f) => Instruction::Return(LR),
        0xd503_233f | 0xd503_237f | 0xd503_245f => Instruction::Entry,
        // `svc`.
        _ if word.is(0xffe0_001f, 0xd400_0001) => Instruction::Overwrite([AArch64::X0, ZERO]),
        // System instructions, of which `mrs` and `sysl` have a result.
        _ if word.is(0xffe0_0000, 0xd520_0000) => Instruction::Overwrite([word.register(0), ZERO]),
        _ if word.is(0xffe0_0000, 0xd500_0000) => Instruction::Inert,
        _ => Instruction::Trap,
    }
}

/// "Scalar Floating-Point and Advanced SIMD": only conversions to integers, `fmov`, `smov` and `umov` matter.
fn vector(word: Word) -> Instruction {
    let converts = word.is(0x5f20_fc00, 0x1e20_0000) || word.is(0x5f20_0000, 0x1e00_0000);
    let is_to_general = converts && !matches!(word.field(16, 3), 0b010 | 0b011 | 0b111);
    if is_to_general || word.is(0xbfe0_ec00, 0x0e00_2c00) {
        Instruction::Overwrite([word.register(0), ZERO])
    } else {
        Instruction::Inert
    }
}

/// SVE: only counts of elements and extractions of one matter.
fn scalable(word: Word) -> Instruction {
    const TO_GENERAL: [(u32, u32); 6] = [
        // `rdvl`; `cntb`, `incb` and their kin; `cntp`; `incp`; `lasta`; `clasta`.
        (0xffa0_f000, 0x04a0_5000),
        (0xff20_e000, 0x0420_e000),
        (0xff38_c000, 0x2520_8000),
        (0xff38_f800, 0x2528_8800),
        (0xff3e_e000, 0x0520_a000),
        (0xff3e_e000, 0x0530_a000),
    ];
    if word.is(0xffa0_f800, 0x0420_5000) {
        let eighths = word.signed(5, 6) * if word.bit(22) { 1 } else { 8 };
        Instruction::AddScalable { to: word.register_or_sp(0), from: word.register_or_sp(16), eighths }
    } else if word.is(0xffa0_f800, 0x0420_5800) {
        // The same by the length of SME's vectors.
        Instruction::Overwrite([word.register_or_sp(0), ZERO])
    } else if TO_GENERAL.iter().any(|&(mask, value)| word.is(mask, value)) {
        Instruction::Overwrite([word.register(0), ZERO])
    } else {
        Instruction::Inert
    }
}
