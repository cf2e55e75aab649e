//! The debug info of compiled code, as far as it maps offsets in the code to offsets in the method's IL.
//!
//! Its numbers are runs of nibbles, lower nibble first. Each has 3 bits of the value, highest first, and a bit that says
//! that more follow. Up to .NET 9 each entry is three such numbers. In .NET 10 entries have a fixed number of bits.

use super::body::DebugInfo;
use super::bytes::{Bytes, number};

const HAS_PATCHPOINTS: u8 = 1;
const HAS_INLINE_TREE: u8 = 2;
const MAX_BOUNDS: u64 = 64 << 10;
/// IL offsets are stored with this added. Below it are the epilogue, the prologue and code that stands for no IL.
const IL_BIAS: u64 = 3;
/// In place of a size, it says that a profiler has rewritten the IL.
const INSTRUMENTED: u64 = 0xffff_ffff;

/// Where the code for an offset in the IL starts.
#[derive(Debug, PartialEq, Eq)]
pub struct Bound {
    pub native: u64,
    pub il: u64,
}

struct Nibbles<'a> {
    bytes: &'a [u8],
    taken: usize,
}

impl Nibbles<'_> {
    fn next(&mut self) -> Option<u64> {
        let mut value = 0;
        for _ in 0..11 {
            let nibble = self.bytes.get(self.taken / 2)? >> (4 * (self.taken % 2));
            (value, self.taken) = (value << 3 | u64::from(nibble & 7), self.taken + 1);
            if nibble & 8 == 0 {
                return Some(value);
            }
        }
        None
    }

    fn bytes_taken(&self) -> usize {
        self.taken.div_ceil(2)
    }
}

/// A number of an image's native format, whose trailing ones give its length, and the address after it.
fn unsigned(memory: Bytes<'_>, address: u64) -> Option<(u64, u64)> {
    let bytes = memory.array::<5>(address, 0)?;
    let length = bytes[0].trailing_ones() as usize + 1;
    Some((number(bytes.get(..length)?) >> if length == 5 { 8 } else { length }, address + length as u64))
}

/// The address of an element of a sparse array, which has a binary tree for each 16 indexes.
fn element(memory: Bytes<'_>, array: u64, index: u64) -> Option<u64> {
    let (header, base) = unsigned(memory, array).filter(|(header, _)| index < header >> 2)?;
    let width = 1 << (header & 3);
    let mut node = base + number(&memory.vec(base + width * (index / 16), width.min(4))?);
    for bit in [8, 4, 2, 1] {
        let (value, next) = unsigned(memory, node)?;
        node = match (index & bit != 0, value & 3) {
            (true, 2 | 3) => node + (value >> 2),
            (false, 1 | 3) => next,
            (_, 0) if value >> 2 == index % 16 => return Some(next),
            _ => return None,
        };
    }
    Some(node)
}

/// The address of the two sizes that the bounds follow.
fn locate(memory: Bytes<'_>, info: DebugInfo, version: u32) -> Option<u64> {
    match info {
        DebugInfo::None => None,
        DebugInfo::InImage { array, index } => {
            let element = element(memory, array, index)?;
            // Methods that have the same debug info share the first one's.
            let (lookback, next) = unsigned(memory, element)?;
            if lookback == 0 { Some(next) } else { element.checked_sub(lookback) }
        }
        DebugInfo::InHeader(header) => {
            let mut address = memory.pointer(header, 0)? + 1;
            let [flags] = memory.array(address - 1, 0).filter(|[it]| it & !(HAS_PATCHPOINTS | HAS_INLINE_TREE) == 0)?;
            if flags & HAS_PATCHPOINTS != 0 {
                // The number of locals is followed by five more fields, and then by each local's offset.
                let locals = if version < 10 { 8 } else { 16 };
                address += locals + 24 + 4 * memory.u32(address, locals)?;
            }
            if flags & HAS_INLINE_TREE != 0 {
                address += 4 + memory.u32(address, 0)?;
            }
            Some(address)
        }
    }
}

/// The bounds in the order of the code.
pub fn read(memory: Bytes<'_>, info: DebugInfo, version: u32) -> Option<Vec<Bound>> {
    let address = locate(memory, info, version).filter(|_| (8..=10).contains(&version))?;
    let mut sizes = Nibbles { bytes: &memory.array::<12>(address, 0)?, taken: 0 };
    let (size, _variables) = (sizes.next().filter(|&size| size != INSTRUMENTED && size <= MAX_BOUNDS)?, sizes.next()?);
    decode(&memory.vec(address + sizes.bytes_taken() as u64, size)?, version == 10)
}

pub fn decode(bytes: &[u8], is_packed: bool) -> Option<Vec<Bound>> {
    let mut nibbles = Nibbles { bytes, taken: 0 };
    let count = nibbles.next().filter(|&count| count <= 2 * bytes.len() as u64)?;
    let entries: Vec<_> = if is_packed {
        let mut width = || nibbles.next().filter(|&bits| bits < 32).map(|bits| bits + 1);
        let (step_bits, il_bits) = (width()?, width()?);
        let packed = &bytes[nibbles.bytes_taken()..];
        let bits = |start: u64, length: u64| {
            let own = packed.get(start as usize / 8..(start + length).div_ceil(8) as usize)?;
            Some(number(own) >> (start % 8) & ((1 << length) - 1))
        };
        // Two bits of flags come first.
        let starts = (0..count).map(|index| index * (2 + step_bits + il_bits) + 2);
        starts.map(|at| bits(at, step_bits).zip(bits(at + step_bits, il_bits))).collect::<Option<_>>()?
    } else {
        (0..count)
            .map(|_| nibbles.next().zip(nibbles.next()).filter(|_| nibbles.next().is_some()))
            .collect::<Option<_>>()?
    };
    let mut native = 0;
    let bound = |(step, il): (u64, u64)| {
        native += step;
        Some(Bound { native, il: il.checked_sub(IL_BIAS)? })
    };
    Some(entries.into_iter().filter_map(bound).collect())
}
