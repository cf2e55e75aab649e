//! V8's compressed tables, which lead from code to the source. Their integers have seven bits to a byte, lowest first.

/// A position in a script, and the inlined call that it is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourcePosition(pub u64);

impl SourcePosition {
    /// Either may be -1 for none.
    pub fn new(offset: u32, inlining: u32) -> Self {
        Self(u64::from(offset.wrapping_add(1) & 0x3fff_ffff) << 1 | u64::from(inlining.wrapping_add(1) as u16) << 31)
    }

    /// Each is stored plus 1, so that 0 is none.
    fn part(self, shift: u32, bits: u32) -> Option<u32> {
        ((self.0 >> shift) as u32 & ((1 << bits) - 1)).checked_sub(1)
    }

    pub fn offset(self) -> Option<u32> {
        self.part(1, 30)
    }

    pub fn inlining(self) -> Option<u32> {
        self.part(31, 16)
    }
}

/// That is also the LEB128 of WebAssembly.
pub fn unsigned(bytes: &mut &[u8]) -> Option<u64> {
    let (digits, rest) = bytes.split_at(bytes.iter().position(|byte| byte & 0x80 == 0)? + 1);
    *bytes = rest;
    Some(digits.iter().rev().fold(0, |value, digit| value << 7 | u64::from(digit & 0x7f)))
}

/// The sign is in the lowest bit.
fn signed(bytes: &mut &[u8]) -> Option<i64> {
    unsigned(bytes).map(|value| (value >> 1).cast_signed() ^ -(value & 1).cast_signed())
}

/// A `SourcePositionTable`: offsets in the code, in order, with their positions. Each is a step from the one before,
/// and the first from -1.
pub fn positions(mut table: &[u8], flag_bits: u32) -> impl Iterator<Item = (u32, SourcePosition)> {
    let (mut offset, mut position) = (0u32, 0u64);
    std::iter::from_fn(move || {
        let step = match flag_bits {
            0 => signed(&mut table).map(|step| step.max(!step).cast_unsigned())?,
            _ => unsigned(&mut table)? >> flag_bits,
        };
        offset = offset.checked_add(step.try_into().ok()?)?;
        position = position.wrapping_add_signed(signed(&mut table)?);
        Some((offset.saturating_sub(1), SourcePosition(position)))
    })
}

/// Baseline code's `BytecodeOffsetTable`: where its prologue ends, and then the code of each bytecode.
pub fn code_ends(mut table: &[u8]) -> impl Iterator<Item = u32> {
    let mut end = 0u32;
    std::iter::from_fn(move || {
        end = end.checked_add(unsigned(&mut table)?.try_into().ok()?)?;
        Some(end)
    })
}

/// Where each bytecode starts. The first four are prefixes, which make operands twice or four times as wide.
pub fn bytecode_starts<'a>(bytecodes: &'a [u8], sizes: &'a [u8]) -> impl Iterator<Item = u32> + 'a {
    let (mut next, count) = (0, sizes.len() / 3);
    std::iter::from_fn(move || {
        let (start, first) = (next, usize::from(*bytecodes.get(next)?));
        let (prefix, index) = match first {
            0..4 => (1, (1 + first % 2) * count + usize::from(*bytecodes.get(next + 1)?)),
            _ => (0, first),
        };
        next += prefix + usize::from(*sizes.get(index).filter(|&&size| size != 0)?);
        Some(start as u32)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_has_its_flag_in_the_sign_or_in_the_low_bits() {
        let read = |table: &[u8], bits| -> Vec<_> {
            positions(table, bits).map(|(offset, it)| (offset, it.offset(), it.inlining())).collect()
        };
        let inlined = [0x80, 0x80, 0x80, 0x80, 0x10];
        let expected = [(2, Some(9), None), (6, Some(9), Some(0))];
        assert_eq!(read(&[&[6, 40, 9][..], &inlined, &[0x80]].concat(), 0), expected);
        assert_eq!(read(&[&[3 << 2 | 3, 40, 4 << 2][..], &inlined].concat(), 2), expected);
    }

    #[test]
    fn a_prefix_widens_the_next_bytecode() {
        let sizes = [1, 1, 1, 1, 2, 1, 1, 1, 1, 3, 1, 1, 1, 1, 5];
        assert_eq!(
            bytecode_starts(&[4, 0, 0, 4, 0, 0, 1, 4, 0, 0, 0, 0, 4, 0], &sizes).collect::<Vec<_>>(),
            [0, 2, 6, 12]
        );
    }
}
