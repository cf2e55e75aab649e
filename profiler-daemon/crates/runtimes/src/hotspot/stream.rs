//! HotSpot's compressed streams, in which it keeps scopes and line numbers.
//!
//! An integer is in UNSIGNED5, from Pack200: up to five bytes, each worth 64 times the one before, of which a small one
//! is the last. Since 20 no byte is 0, and each stands for one less.

/// A byte that stands for less than this ends an integer, unless 0 is excluded.
const LOW_BYTES: u8 = 192;
const MAX_LENGTH: u32 = 5;
/// In a line table: two integers follow.
const ESCAPE: u8 = 0xff;

pub struct Stream<'a> {
    bytes: &'a [u8],
    excluded: u8,
}

impl<'a> Stream<'a> {
    pub fn new(bytes: &'a [u8], version: u64) -> Self {
        Self { bytes, excluded: (version >= 20).into() }
    }

    fn byte(&mut self) -> Option<u8> {
        self.bytes.split_off_first().copied()
    }

    pub fn unsigned(&mut self) -> Option<u32> {
        let mut sum = 0u32;
        for index in 0..MAX_LENGTH {
            let byte = self.byte()?;
            sum = sum.wrapping_add(u32::from(byte.checked_sub(self.excluded)?) << (6 * index));
            if byte < LOW_BYTES {
                break;
            }
        }
        Some(sum)
    }

    /// The sign is in the lowest bit.
    fn signed(&mut self) -> Option<i32> {
        self.unsigned().map(|value| (value >> 1).cast_signed() ^ -(value & 1).cast_signed())
    }

    /// Takes it for a line table: the index of each bytecode that starts a line, and that line.
    pub fn lines(mut self) -> impl Iterator<Item = (u16, u16)> {
        let (mut bci, mut line) = (0u16, 0u16);
        std::iter::from_fn(move || {
            let (bytecodes, lines) = match self.byte()? {
                0 => return None,
                ESCAPE => (self.signed()?, self.signed()?),
                both => ((both >> 3).into(), (both & 7).into()),
            };
            (bci, line) = (bci.wrapping_add(bytecodes as u16), line.wrapping_add(lines as u16));
            Some((bci, line))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_are_one_more_since_20() {
        let read = |bytes: &[u8], version| Stream::new(bytes, version).unsigned();
        assert_eq!([read(&[0], 17), read(&[191], 17), read(&[192, 1], 17)], [Some(0), Some(191), Some(256)]);
        assert_eq!([read(&[1], 21), read(&[191], 21), read(&[192, 2], 21)], [Some(0), Some(190), Some(255)]);
        assert_eq!([read(&[0], 21), read(&[200], 17)], [None, None]);
    }

    #[test]
    fn a_line_table_has_small_steps_and_escaped_ones() {
        let table = [ESCAPE, 0, 20, 4 << 3 | 1, ESCAPE, 80, 5, 0, 9];
        assert_eq!(Stream::new(&table, 17).lines().collect::<Vec<_>>(), [(0, 10), (4, 11), (44, 8)]);
    }
}
