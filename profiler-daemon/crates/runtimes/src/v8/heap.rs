//! Reads objects in V8's heap.
//!
//! A word is a small integer in its upper half, or else a pointer plus 1. An object starts with its map, which has its
//! type. The collector may move an object while it is read, so the type of each is checked.

use std::cell::RefCell;

use foldhash::HashMap;
use profiler_common::arch::RANDOMIZED;

use super::layout::Layout;
use crate::jit::memory::{Field, Memory};
use crate::perf::MAX_NAME;

/// An array has its length, and then its elements.
const LENGTH: u64 = 8;
const ELEMENTS: u64 = 16;
/// The maps of internal objects never move, and there are about a hundred.
const MAX_MAPS: usize = 1024;
/// A longer table is not read.
const MAX_TABLE: u64 = 1 << 20;

const STRING_LENGTH: Field = Field { offset: 12, size: 4 };
/// In a string's type.
const ONE_BYTE: u64 = 8;
const REPRESENTATION: u64 = 7;
const SEQUENTIAL: u64 = 0;
const CONS: u64 = 1;
const EXTERNAL: u64 = 2;
const SLICED: u64 = 3;
const THIN: u64 = 5;
const UNCACHED: u64 = 16;
/// The most parts that a string is put together from.
const MAX_PARTS: usize = 64;

/// The value of a small integer.
pub fn smi(word: u64) -> Option<i32> {
    (word as u32 == 0).then_some((word >> 32) as i32)
}

/// A run of a string's characters, which are Latin-1 or UTF-16.
pub struct Characters {
    pub address: u64,
    pub count: u64,
    pub width: u64,
}

#[derive(Clone, Copy)]
pub struct Heap<'a> {
    pub layout: &'a Layout,
    pub memory: Memory<'a>,
    /// The types that maps have been found to stand for.
    pub maps: &'a RefCell<HashMap<u64, u64>>,
}

impl Heap<'_> {
    pub fn field(self, object: u64, field: Field) -> Option<u64> {
        self.memory.field(Some(object).filter(|object| object & 3 == 1)? - 1, field)
    }

    pub fn word(self, object: u64, offset: u64) -> Option<u64> {
        self.field(object, Field::pointer(offset))
    }

    /// An object's first words, with its map.
    pub fn words<const N: usize>(self, object: u64) -> Option<[u64; N]> {
        self.memory.words(Some(object).filter(|object| object & 3 == 1)? - 1)
    }

    pub fn element(self, array: u64, index: u64) -> Option<u64> {
        self.word(array, ELEMENTS.checked_add(index.checked_mul(8)?)?)
    }

    pub fn type_of_map(self, map: u64) -> Option<u64> {
        if let Some(&known) = self.maps.borrow().get(&map) {
            return Some(known);
        }
        let (found, mut maps) =
            (self.field(map, Field { offset: self.layout.map_type, size: 2 })?, self.maps.borrow_mut());
        if maps.len() == MAX_MAPS {
            maps.clear();
        }
        maps.insert(map, found);
        Some(found)
    }

    pub fn type_of(self, object: u64) -> Option<u64> {
        self.type_of_map(self.word(object, 0)?)
    }

    /// The object, if it has this type.
    pub fn checked(self, object: u64, wanted: u64) -> Option<u64> {
        (self.type_of(object)? == wanted).then_some(object)
    }

    /// Whether it is an array of bytes. A table that has not been made is some other value.
    pub fn is_table(self, object: u64) -> bool {
        self.type_of(object).is_some_and(|kind| self.layout.types.tables.contains(&kind))
    }

    /// Whether a word is the map that the headers in the code space have.
    pub fn is_map_of_instructions(self, word: u64) -> bool {
        let is_map = || self.type_of(word) == Some(self.layout.types.map);
        word & 7 == 1
            && word < RANDOMIZED.end
            && self.type_of_map(word) == Some(self.layout.types.instructions)
            && is_map()
    }

    /// The elements of an array, which have `size` bytes each and start at `offset`.
    pub fn elements_at(self, array: u64, offset: u64, size: u64) -> Option<Vec<u8>> {
        let length = u64::try_from(smi(self.word(array, LENGTH)?)?).ok()? * size;
        self.memory.bytes(array.checked_add(offset)? - 1, Some(length).filter(|&it| it <= MAX_TABLE)? as usize)
    }

    pub fn elements(self, array: u64, size: u64) -> Option<Vec<u8>> {
        self.elements_at(array, ELEMENTS, size)
    }

    /// Where a string's characters are.
    pub fn characters(self, string: u64) -> Option<Vec<Characters>> {
        // Each is a string, and the range of it that is wanted.
        let (mut found, mut wanted) = (Vec::new(), vec![(string, 0, u64::MAX)]);
        for _ in 0..MAX_PARTS {
            let Some((string, start, count)) = wanted.pop() else { return Some(found) };
            let words = self.words::<2>(string)?;
            let kind = self.type_of_map(words[0]).filter(|&kind| kind < self.layout.types.first_non_string)?;
            let count = STRING_LENGTH.of(bytemuck::bytes_of(&words))?.checked_sub(start)?.min(count);
            let (first, second) = (|| self.word(string, 16), || self.word(string, 24));
            let width = if kind & ONE_BYTE != 0 { 1 } else { 2 };
            let run = |address: u64| Some(Characters { address: address.checked_add(start * width)?, count, width });
            match kind & REPRESENTATION {
                SEQUENTIAL => found.push(run(string + ELEMENTS - 1)?),
                EXTERNAL if kind & UNCACHED == 0 => found.push(run(second()?)?),
                // The parent of a slice is never a `ConsString`.
                CONS if start == 0 => wanted.extend([(second()?, 0, u64::MAX), (first()?, 0, u64::MAX)]),
                SLICED => wanted.push((first()?, u64::try_from(smi(second()?)?).ok()? + start, count)),
                THIN => wanted.push((first()?, start, count)),
                _ => return None,
            }
        }
        None
    }

    /// Up to `count` characters of a run, from `start` on.
    pub fn units(self, run: &Characters, start: u64, count: u64) -> Option<Vec<u16>> {
        let length = run.count.checked_sub(start)?.min(count) * run.width;
        let bytes = self.memory.bytes(run.address.checked_add(start * run.width)?, length as usize)?;
        Some(match run.width {
            1 => bytes.into_iter().map(u16::from).collect(),
            _ => bytes.chunks_exact(2).map(bytemuck::pod_read_unaligned::<u16>).collect(),
        })
    }

    /// A name or a path. A long one is cut.
    pub fn string(self, string: u64) -> Option<String> {
        let mut units = Vec::new();
        for run in self.characters(string)? {
            units.extend(self.units(&run, 0, (MAX_NAME - units.len()) as u64)?);
        }
        Some(String::from_utf16_lossy(&units))
    }
}
