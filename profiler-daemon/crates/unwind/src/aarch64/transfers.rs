//! Decodes the group "Loads and Stores".

use gimli::Register;

use super::abi::ZERO;
use super::instruction::{Instruction, Transfer, Word};

pub fn decode(word: Word) -> Instruction {
    let is_vector = word.bit(26);
    let general = |lowest: u32| if is_vector { ZERO } else { word.register(lowest) };
    match (word.field(28, 2), word.bit(24)) {
        (0b10, _) => pair(word, [general(0), general(10)]),
        (0b11, _) => single(word, general(0)),
        // Vector structures, which may step their base.
        (0b00, _) if is_vector && word.bit(23) => Instruction::Overwrite([word.register_or_sp(5), ZERO]),
        (0b00, _) if is_vector => Instruction::Inert,
        (0b00, _) => exclusive(word),
        // A literal, unless it is only prefetched.
        (_, false) if word.field(30, 2) != 0b11 => Instruction::Overwrite([general(0), ZERO]),
        (_, false) => Instruction::Inert,
        _ => ordered_or_tagged(word),
    }
}

fn pair(word: Word, registers: [Register; 2]) -> Instruction {
    let (kind, is_load, is_vector) = (word.field(30, 2), word.bit(22), word.bit(26));
    let size = match kind {
        _ if is_vector => 4 << kind,
        // `stgp`.
        0b01 if !is_load => 16,
        _ => 4 << (kind >> 1),
    };
    let amount = word.signed(15, 7) * size;
    let (offset, writeback) = indexing(word.field(23, 2), amount);
    let base = word.register_or_sp(5);
    Instruction::Transfer(Transfer { is_load, registers, is_wide: !is_vector && size >= 8, base, offset, writeback })
}

fn single(word: Word, register: Register) -> Instruction {
    let (size, kind, is_vector) = (word.field(30, 2), word.field(22, 2), word.bit(26));
    let is_prefetch = !is_vector && size == 3 && kind == 2;
    let (is_load, register) =
        (if is_vector { word.bit(22) } else { kind != 0 }, if is_prefetch { ZERO } else { register });
    let (offset, writeback) = match (word.bit(24), word.bit(21), word.field(10, 2)) {
        (true, ..) => (i64::from(word.field(10, 12)) << if is_vector && word.bit(23) { 4 } else { size }, 0),
        (false, false, mode) => indexing(mode, word.signed(12, 9)),
        (false, true, 0b10) if is_load => return Instruction::LoadIndexed(register),
        (false, true, 0b10) => return Instruction::Inert,
        // Atomic operations, and loads that authenticate their base and may step it.
        (false, true, mode) => {
            let base = if mode == 0b11 { word.register_or_sp(5) } else { ZERO };
            return Instruction::Overwrite([if is_vector { ZERO } else { word.register(0) }, base]);
        }
    };
    let (base, is_wide) = (word.register_or_sp(5), !is_vector && size == 3);
    Instruction::Transfer(Transfer { is_load, registers: [register, ZERO], is_wide, base, offset, writeback })
}

/// The offset and the writeback: 1 is post-index, and 3 pre-index.
fn indexing(mode: u32, amount: i64) -> (i64, i64) {
    (if mode == 0b01 { 0 } else { amount }, if mode & 1 != 0 { amount } else { 0 })
}

/// Exclusive and ordered accesses, and compare-and-swap.
fn exclusive(word: Word) -> Instruction {
    let (is_ordered, is_load, has_two, status) = (word.bit(23), word.bit(22), word.bit(21), word.register(16));
    Instruction::Overwrite(match (is_ordered, has_two) {
        (true, true) => [status, ZERO],
        (false, true) if !word.bit(31) => [status, Some(Register(status.0 + 1)).filter(|it| it.0 < 31).unwrap_or(ZERO)],
        _ if is_load => [word.register(0), if has_two { word.register(10) } else { ZERO }],
        (false, _) => [status, ZERO],
        (true, false) => return Instruction::Inert,
    })
}

/// `ldapur` and `stlur`, the accesses to memory tags, and the copies and fills that step their operands.
fn ordered_or_tagged(word: Word) -> Instruction {
    let (base, mode) = (word.register_or_sp(5), word.field(10, 2));
    match (word.bit(21), mode) {
        (true, 1..) if word.is(0xff00_0000, 0xd900_0000) => {
            let (offset, writeback) = indexing(mode, word.signed(12, 9) * 16);
            let registers = [ZERO; 2];
            Instruction::Transfer(Transfer { is_load: false, registers, is_wide: false, base, offset, writeback })
        }
        (false, 0b01) => Instruction::Overwrite([word.register(0), word.register(5)]),
        _ if word.field(22, 2) != 0 && !word.bit(26) => Instruction::Overwrite([word.register(0), ZERO]),
        _ => Instruction::Inert,
    }
}
