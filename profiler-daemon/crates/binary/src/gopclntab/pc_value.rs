//! Go's encoding of a value that changes along a function: pairs of a change and of the length of code for which it holds.

use profiler_model::FileOffset;

use crate::ReadAt;

const CHUNK: usize = 128;
/// Generated initialisers have the longest tables, of some hundred kilobytes.
const MAX_CHUNKS: u64 = 8192;

/// The value at `position` in the function whose table lies at `start`. That counts in units of the smallest instruction.
pub fn at(file: &(impl ReadAt + ?Sized), start: FileOffset, position: u64) -> Option<i32> {
    let chunks = (0..MAX_CHUNKS).map_while(|index| {
        let mut chunk = [0; CHUNK];
        file.read_at(FileOffset(start.0.checked_add(index * CHUNK as u64)?), &mut chunk).ok().map(|()| chunk)
    });
    let mut bytes = chunks.flatten();
    let (mut value, mut end) = (-1_i32, 0_u64);
    loop {
        // No change ends the table, except at its start. The lowest bit is the sign.
        let change = varint(&mut bytes).filter(|&change| change != 0 || end == 0)?;
        value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
        end = end.checked_add(varint(&mut bytes)?.into())?;
        if position < end {
            return Some(value);
        }
    }
}

fn varint(bytes: &mut impl Iterator<Item = u8>) -> Option<u32> {
    let mut value = 0;
    for (shift, byte) in (0..32).step_by(7).zip(bytes) {
        value |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}
