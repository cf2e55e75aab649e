//! The objects in V8's code space.
//!
//! Each is a header and then the instructions. In 10 that header is the `Code`, and later an `InstructionStream` that
//! points to it. Nothing leads from an address to its object, so the header is looked for backwards.

use std::ops::Range;

use super::function::bytecode_in;
use super::functions::Functions;
use super::heap::Heap;
use super::optimized::{Optimized, Parts};
use super::positions::{bytecode_starts, code_ends};
use crate::jit::account::Charge;
use crate::jit::memory::Field;
use crate::jit::proof::Seen;

/// The heap's pages have this size and alignment. The object that fills a large one starts in its first part of this size.
const PAGE: u64 = 256 * 1024;
/// The search reads this much at first, and then twice as much each time.
const FIRST_READ: u64 = 2048;
const HEADER_ALIGNMENT: usize = 16;
/// V8 optimizes no function that is large enough to need more.
const MAX_SIZE: u64 = 16 << 20;
const KIND_MASK: u64 = 15;

pub enum Content {
    /// It keeps an interpreter's frame, and is named by that. It has the end of its prologue, and then for each bytecode
    /// the end of its code and its offset.
    Baseline {
        prologue_end: u32,
        ends: Box<[(u32, u32)]>,
    },
    Optimized(Optimized),
    /// A function's own copy of the interpreter's entry. All other builtins are in V8's file, and at most a jump to one is here.
    InterpreterEntry,
    RegExp,
    Other,
}

/// What tells an object from any other that has had, or will have, its address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Identity {
    /// Its map and two pointers.
    header: [u64; 3],
    /// The number of its optimization, which is never reused.
    optimization: u64,
}

pub struct Code {
    pub instructions: Range<u64>,
    pub identity: Identity,
    /// Its deoptimization data, if it is optimized.
    data: Option<u64>,
    pub seen: Seen,
    pub content: Content,
    _charge: Charge,
}

/// The start of the instructions of the object that holds `pc`, or else of the nearest one below it.
pub fn find(heap: Heap<'_>, pc: u64) -> Option<u64> {
    let (layout, floor) = (heap.layout, pc - pc % PAGE);
    let (mut end, mut length) = (pc - pc % HEADER_ALIGNMENT as u64, FIRST_READ);
    while end > floor {
        // A page may start with one that can't be read.
        let start = end.saturating_sub(length).max(floor);
        let Some(bytes) = heap.memory.bytes(start, (end - start) as usize) else {
            length = Some(length / 2).filter(|&length| length >= FIRST_READ / 8)?;
            continue;
        };
        let mut slots = bytes.chunks_exact(HEADER_ALIGNMENT);
        if let Some(index) =
            slots.rposition(|slot| heap.is_map_of_instructions(bytemuck::pod_read_unaligned(&slot[..8])))
        {
            return (start + (index * HEADER_ALIGNMENT) as u64).checked_add(layout.instructions_start);
        }
        (end, length) = (start, (2 * length).min(PAGE / 8));
    }
    None
}

impl Code {
    fn identity_at(heap: Heap<'_>, start: u64, data: Option<u64>) -> Option<Identity> {
        let optimization = data.map_or(Some(0), |data| heap.element(data, heap.layout.optimization_id))?;
        // The third word of a short header is code, which may be patched.
        let [map, first, second] = heap.words(start.checked_sub(heap.layout.instructions_start)? + 1)?;
        Some(Identity {
            header: [map, first, if heap.layout.instructions_start > 16 { second } else { 0 }],
            optimization,
        })
    }

    /// Whether it is still there, and has not moved any of its parts.
    pub fn is_unchanged(&self, heap: Heap<'_>) -> bool {
        Self::identity_at(heap, self.instructions.start, self.data) == Some(self.identity)
    }

    /// Whether both are one compilation.
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.instructions, self.identity.optimization) == (&other.instructions, other.identity.optimization)
    }

    pub fn read(heap: Heap<'_>, functions: &mut Functions, start: u64, pc: u64, now: u64) -> Option<Self> {
        let (layout, header) = (heap.layout, start.checked_sub(heap.layout.instructions_start)? + 1);
        let code = if layout.types.instructions == layout.types.code { header } else { heap.word(header, 8)? };
        let int = |offset| heap.field(code, Field { offset, size: 4 });
        let instructions = start..start.checked_add(int(layout.code_size).filter(|&size| size <= MAX_SIZE)?)?;
        heap.checked(code, layout.types.code).filter(|_| (start..=instructions.end).contains(&pc))?;
        let (kind, data) = (int(layout.code_flags)? & KIND_MASK, heap.word(code, layout.code_data)?);
        let table = || heap.elements(heap.word(code, layout.code_data + 8).filter(|&it| heap.is_table(it))?, 1);
        let (content, bytes) = if kind > layout.kind_baseline {
            let metadata_end = instructions.end.checked_add(int(layout.code_size + 4)?)?;
            let parts = Parts { instructions: instructions.clone(), metadata_end, relocations: heap.word(header, 16)? };
            let optimized = Optimized::read(heap, functions, data, &table().unwrap_or_default(), &parts)?;
            let bytes = optimized.size();
            (Content::Optimized(optimized), bytes)
        } else if kind == layout.kind_baseline {
            let bytecodes = bytecode_in(heap, data).and_then(|it| heap.elements_at(it, layout.bytecode_start, 1));
            let (table, bytecodes) = (table()?, bytecodes.unwrap_or_default());
            let mut ends = code_ends(&table);
            let prologue_end = ends.next()?;
            let ends: Box<[_]> = ends.zip(bytecode_starts(&bytecodes, &layout.bytecode_sizes)).collect();
            let bytes = size_of_val(&*ends);
            (Content::Baseline { prologue_end, ends }, bytes)
        } else if kind + 1 == layout.kind_regexp {
            (Content::InterpreterEntry, 0)
        } else {
            (if kind == layout.kind_regexp { Content::RegExp } else { Content::Other }, 0)
        };
        let data = Some(data).filter(|_| kind > layout.kind_baseline);
        let (identity, _charge) = (Self::identity_at(heap, start, data)?, functions.account.charge(200 + bytes));
        Some(Self { instructions, identity, data, seen: heap.memory.seen(now), content, _charge })
    }
}
