//! The code of Maglev and TurboFan.
//!
//! It has a table of source positions, each with the inlined call that it is in. Its deoptimization data has each such
//! call's function, and the position of the call itself.

use std::ops::Range;
use std::sync::Arc;

use profiler_model::Location;

use super::exits::Exits;
use super::function::{Function, Shared};
use super::functions::Functions;
use super::heap::{Heap, smi};
use super::positions::{SourcePosition, positions};
use crate::jit::memory::Field;

/// An `InliningPosition` is a position, and the index of a literal or -1 for the outermost function.
const INLINING_SIZE: usize = 16;
const MAX_INLININGS: usize = 1024;

pub struct Optimized {
    function: Function,
    positions: Box<[(u32, SourcePosition)]>,
    /// Each inlined call, with its function unless that is the outermost.
    inlinings: Box<[(SourcePosition, Option<Function>)]>,
    pub exits: Exits,
}

/// Where the parts of a code object are.
pub struct Parts {
    pub instructions: Range<u64>,
    /// Its tables follow the instructions.
    pub metadata_end: u64,
    pub relocations: u64,
}

impl Optimized {
    pub fn read(heap: Heap<'_>, functions: &mut Functions, data: u64, table: &[u8], parts: &Parts) -> Option<Self> {
        let layout = heap.layout;
        let mut function = |shared: u64| functions.function(heap, Shared::read(heap, shared & !2)?);
        let outermost = heap.element(data, layout.inlining_positions.checked_sub(1)?)?;
        let own = function(if layout.is_shared_wrapped { heap.word(outermost, 8)? } else { outermost })?;
        let (literals, calls) = (heap.element(data, layout.literals)?, heap.element(data, layout.inlining_positions)?);
        let calls = if heap.is_table(calls) { heap.elements(calls, 1)? } else { Vec::new() };
        let inlining = |call: &[u8]| {
            let callee = match u64::try_from(Field { offset: 8, size: 4 }.signed(call)?) {
                Ok(index) => Some(function(heap.element(literals, index)?)?),
                Err(_) => None,
            };
            Some((SourcePosition(Field::pointer(0).of(call)?), callee))
        };
        let number = |after: u64| smi(heap.element(data, layout.inlining_positions + after)?).map(i32::cast_unsigned);
        let Parts { instructions, metadata_end, relocations } = parts;
        let start = number(1).filter(|&start| u64::from(start) <= instructions.end - instructions.start)?;
        let exits =
            Exits { start, count: number(2)?.checked_add(number(3)?)?, metadata: instructions.end..*metadata_end };
        let positions = match table {
            [] if heap.is_table(*relocations) => {
                exits.positions(heap.memory, instructions.start, &heap.elements(*relocations, 1)?)
            }
            _ => Some(positions(table, layout.position_flags).collect()),
        };
        let positions = positions.unwrap_or_default();
        Some(Self {
            inlinings: calls.chunks_exact(INLINING_SIZE).take(MAX_INLININGS).map(inlining).collect::<Option<_>>()?,
            function: own,
            positions: positions.into(),
            exits,
        })
    }

    /// About the memory that it holds.
    pub fn size(&self) -> usize {
        size_of_val(&*self.positions) + 300 * (self.inlinings.len() + 1)
    }

    /// The frames at an offset in the code, innermost first. `None` stands for inlined ones that are not known.
    pub fn frames(&self, offset: u32, has_called: bool) -> Vec<Option<Arc<Location>>> {
        let outermost = |position| Some(self.function.frame_at(position));
        let before = &self.positions[..self.positions.partition_point(|(start, _)| *start <= offset)];
        let Some(&(_, mut position)) = before.last().filter(|_| offset < self.exits.start) else {
            let may_lack_frames =
                has_called && (offset >= self.exits.start || self.positions.len() < 2) && !self.inlinings.is_empty();
            return may_lack_frames.then_some(None).into_iter().chain([outermost(None)]).collect();
        };
        let mut frames = Vec::new();
        while let Some(index) = position.inlining() {
            let Some((call, callee)) =
                self.inlinings.get(index as usize).filter(|_| frames.len() < self.inlinings.len())
            else {
                return vec![None, outermost(None)];
            };
            frames.push(Some(callee.as_ref().unwrap_or(&self.function).frame_at(position.offset())));
            position = *call;
        }
        frames.push(outermost(position.offset()));
        frames
    }
}
