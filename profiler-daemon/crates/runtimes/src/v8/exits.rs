//! The deoptimization exits of optimized code: a row of calls at its end, one for each check and for each call in it.
//!
//! A check that fails jumps to its exit, and a frame that is to be deoptimized has its return address replaced by its
//! call's. Before 14, Maglev writes no table of positions, and the exits are all that tells what it has inlined.

use std::ops::Range;

use super::arch::{self, DEOPT_EXIT_SIZE};
use super::positions::SourcePosition;
use crate::jit::memory::{Field, Memory};

/// The safepoints are the first of the tables that follow the code. No more than this is read of those.
const MAX_METADATA: u64 = 16 * 1024;
/// Positions are not worked out for more exits than this.
const MAX_EXITS: u32 = 4096;
/// An exit's four relocations, each a kind, a step in the code and a value. Its position has two, then come a reason and
/// its number.
const RELOCATIONS: usize = 21;
const KINDS_AT: [usize; 4] = [0, 6, 12, 15];

pub struct Exits {
    /// The offset of the first.
    pub start: u32,
    pub count: u32,
    pub metadata: Range<u64>,
}

impl Exits {
    /// Where a frame would have returned to, if it returns to the exit at `offset`.
    pub fn original_return(&self, memory: Memory<'_>, offset: u32) -> Option<u32> {
        let number = offset.checked_sub(self.start)? / DEOPT_EXIT_SIZE;
        self.call_of(&self.safepoints(memory)?, number)
    }

    fn safepoints(&self, memory: Memory<'_>) -> Option<Vec<u8>> {
        memory.bytes(self.metadata.start, (self.metadata.end - self.metadata.start).min(MAX_METADATA) as usize)
    }

    /// The end of the call that an exit is for.
    ///
    /// Each tier and version heads its safepoints differently. But all have that offset, the exit's number plus 1 and its
    /// offset plus 1 side by side, each in as few bytes as the largest of its kind needs.
    fn call_of(&self, safepoints: &[u8], number: u32) -> Option<u32> {
        let width = |largest: u32| (u32::BITS - largest.leading_zeros()).div_ceil(8) as usize;
        let stored = |number: u32| number.checked_mul(DEOPT_EXIT_SIZE)?.checked_add(self.start)?.checked_add(1);
        let size = width(stored(self.count.checked_sub(1)?)?);
        let wanted =
            [&(number + 1).to_le_bytes()[..width(self.count)], &stored(number)?.to_le_bytes()[..size]].concat();
        let entries = safepoints.windows(size + wanted.len()).filter(|entry| entry.ends_with(&wanted));
        let mut found =
            entries.filter_map(|entry| Field { offset: 0, size }.of(entry)).filter(|&it| it <= self.start.into());
        found.next().filter(|_| found.next().is_none()).map(|end| end as u32)
    }

    /// A table of positions, in which the code up to each check and each call has the position of its exit.
    pub fn positions(&self, memory: Memory<'_>, code: u64, relocations: &[u8]) -> Option<Vec<(u32, SourcePosition)>> {
        let of_exits = exit_positions(relocations, Some(self.count).filter(|&count| count <= MAX_EXITS)?);
        let (body, safepoints) = (memory.bytes(code, self.start as usize)?, self.safepoints(memory)?);
        let checks = arch::conditional_jumps(&body).filter_map(|(end, target)| {
            let distance = target.checked_sub(self.start).filter(|it| it.is_multiple_of(DEOPT_EXIT_SIZE))?;
            Some((end, distance / DEOPT_EXIT_SIZE))
        });
        let calls = (0..self.count).filter_map(|number| Some((self.call_of(&safepoints, number)?, number)));
        let mut ends: Vec<_> =
            checks.chain(calls).filter_map(|(end, it)| Some((end, (*of_exits.get(it as usize)?)?))).collect();
        ends.sort_by_key(|(end, _)| *end);
        let starts = [0].into_iter().chain(ends.iter().map(|(end, _)| *end));
        Some(starts.zip(ends.iter().map(|(_, position)| *position).chain([SourcePosition(0)])).collect())
    }
}

/// Relocations are written backwards. The numbers of their kinds differ by version, but these four are in a row.
fn exit_positions(relocations: &[u8], count: u32) -> Vec<Option<SourcePosition>> {
    let (forwards, mut found): (Vec<_>, _) = (relocations.iter().rev().copied().collect(), vec![None; count as usize]);
    for record in forwards.windows(RELOCATIONS) {
        let is_next = |pair: &[usize]| record[pair[1]] == record[pair[0]].wrapping_add(4) && record[pair[1] + 1] == 0;
        let value = |index: usize| bytemuck::pod_read_unaligned::<u32>(&record[KINDS_AT[index] + 2..][..4]);
        if record[0] & 3 == 3
            && KINDS_AT.windows(2).all(is_next)
            && let Some(slot) = found.get_mut(value(3) as usize)
        {
            *slot = Some(SourcePosition::new(value(0), value(1)));
        }
    }
    found
}
