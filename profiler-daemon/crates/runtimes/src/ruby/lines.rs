//! Reads an iseq's `insns_info`: an entry for each run of instructions, and a succinct bit vector of where those start.

use profiler_common::ruby::{BLOCK_BYTES, BLOCK_POSITIONS, IMMEDIATE_POSITIONS, LINE_ENTRY};

/// The first positions have their ranks in 7 bits each, so many to a word.
const RANKS_PER_WORD: usize = 9;

/// How many entries start at or before `position`.
///
/// A block has the rank before it, the ranks within it before each of its last seven words in 9 bits, and eight words of
/// bits.
fn rank(index: &[u8], position: usize) -> Option<usize> {
    let word = |at: usize| index.as_chunks().0.get(at).copied().map(u64::from_le_bytes);
    let Some(rest) = position.checked_sub(IMMEDIATE_POSITIONS) else {
        return Some((word(position / RANKS_PER_WORD)? >> (position % RANKS_PER_WORD * 7) & 0x7f) as usize);
    };
    let block = IMMEDIATE_POSITIONS / RANKS_PER_WORD + rest / BLOCK_POSITIONS * BLOCK_BYTES / 8;
    let (within, bit) = (rest % BLOCK_POSITIONS / 64, rest % 64);
    let before_word = if within == 0 { 0 } else { word(block + 1)? >> ((within - 1) * 9) & 0x1ff };
    let in_word = (word(block + 2 + within)? << (63 - bit)).count_ones();
    Some(word(block)? as u32 as usize + before_word as usize + in_word as usize)
}

/// The line of a frame whose program counter is at `position`, which is after the instruction that runs.
pub fn line_at(entries: &[u8], index: &[u8], position: i32) -> Option<u32> {
    let entry = rank(index, usize::try_from(position).ok()?.saturating_sub(1))?.checked_sub(1)?;
    let line = entries.as_chunks::<LINE_ENTRY>().0.get(entry)?.first_chunk()?;
    i32::from_le_bytes(*line).try_into().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The table of a vector that has these bits set.
    fn index(starts: &[bool]) -> Vec<u8> {
        let rank = |end: usize| starts.iter().take(end).filter(|&&is_set| is_set).count() as u64;
        let immediate = (0..6).map(|word| (0..9).map(|at| rank(word * 9 + at + 1) << (7 * at)).sum::<u64>());
        let blocks = (IMMEDIATE_POSITIONS..starts.len()).step_by(BLOCK_POSITIONS).flat_map(|start| {
            let small = (1..8).map(|word| (rank(start + 64 * word) - rank(start)) << (9 * (word - 1))).sum();
            let bit = move |at: usize| u64::from(starts.get(start + at) == Some(&true)) << (at % 64);
            [rank(start), small].into_iter().chain((0..8).map(move |word| (0..64).map(|at| bit(64 * word + at)).sum()))
        });
        immediate.chain(blocks).flat_map(u64::to_le_bytes).collect()
    }

    proptest! {
        #![proptest_config(profiler_support::seeded(16))]

        #[test]
        fn each_position_has_the_line_of_the_last_entry_before_it(mut starts in prop::collection::vec(any::<bool>(), 1..1300)) {
            starts[0] = true;
            let entries: Vec<_> = (1..=1300u32).flat_map(|line| [line, 0, 0]).flat_map(u32::to_le_bytes).collect();
            let (index, mut line) = (index(&starts), 0);
            for (position, is_start) in (1..).zip(starts) {
                line += u32::from(is_start);
                prop_assert_eq!(line_at(&entries, &index, position), Some(line));
            }
        }
    }
}
