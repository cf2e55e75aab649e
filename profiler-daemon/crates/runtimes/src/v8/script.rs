//! A `Script`: its name, and where its lines start. V8 itself finds those only for a stack trace, so the source is read.

use std::sync::Arc;

use super::heap::{Heap, smi};
use crate::jit::account::{Account, Charge};

const SOURCE: u64 = 8;
const NAME: u64 = 16;
const LINE_OFFSET: u64 = 24;
/// From its `line_ends`: its id, and a weak array of its functions.
const ID: u64 = 8;
const FUNCTIONS: u64 = 32;
/// Lines are not known past so many characters, or so many lines.
const MAX_CHARACTERS: u64 = 64 << 20;
const MAX_LINES: usize = 512 * 1024;
const CHUNK: u64 = 64 * 1024;

/// What tells a script from any other in its process. Each worker numbers its own.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ScriptKey {
    id: u64,
    name: Arc<str>,
    length: u64,
}

impl ScriptKey {
    pub fn read(heap: Heap<'_>, script: u64) -> Option<Self> {
        let id = id(heap, heap.checked(script, heap.layout.types.script)?)?;
        let name = heap.string(heap.word(script, NAME)?).unwrap_or_default();
        let length = heap.characters(heap.word(script, SOURCE)?).iter().flatten().map(|run| run.count).sum();
        Some(Self { id, name: name.strip_prefix("file://").unwrap_or(&name).into(), length })
    }
}

pub struct Script {
    /// Code from `eval` has none.
    pub name: Option<Arc<str>>,
    first_line: i64,
    /// The position after each line's end.
    line_ends: Box<[u32]>,
    /// The characters that those cover.
    length: u64,
    _charge: Charge,
}

impl Script {
    pub fn read(heap: Heap<'_>, script: u64, key: &ScriptKey, account: &Account) -> Option<Self> {
        // One piece of code may have inlined the functions of any number of scripts.
        if account.is_overdrawn() {
            return None;
        }
        let first_line = i64::from(smi(heap.word(script, LINE_OFFSET)?)?) + 1;
        let (mut line_ends, mut length, mut last) = (Vec::new(), 0, 0);
        for run in heap.characters(heap.word(script, SOURCE)?).unwrap_or_default() {
            for start in (0..run.count).step_by(CHUNK as usize) {
                if length >= MAX_CHARACTERS || line_ends.len() >= MAX_LINES {
                    break;
                }
                for unit in heap.units(&run, start, CHUNK)? {
                    length += 1;
                    if matches!(unit, 0x0a | 0x0d | 0x2028 | 0x2029) {
                        line_ends.truncate(line_ends.len() - usize::from((last, unit) == (0x0d, 0x0a)));
                        line_ends.push(length as u32);
                    }
                    last = unit;
                }
            }
        }
        let _charge = account.charge(200 + key.name.len() + size_of_val(&*line_ends));
        let name = Some(key.name.clone()).filter(|name| !name.is_empty());
        Some(Self { name, first_line, line_ends: line_ends.into(), length, _charge })
    }

    /// The line of a position, or 0 if it is not known.
    pub fn line(&self, position: u32) -> u32 {
        let line = self.first_line + self.line_ends.partition_point(|&end| end <= position) as i64;
        if u64::from(position) <= self.length && self.length > 0 { line.try_into().unwrap_or(0) } else { 0 }
    }
}

/// Each isolate numbers its scripts in order.
pub fn id(heap: Heap<'_>, script: u64) -> Option<u64> {
    heap.word(script, heap.layout.script_line_ends + ID)
}

/// The `SharedFunctionInfo`s of a script, and in later versions other objects among them.
pub fn functions_of(heap: Heap<'_>, script: u64) -> Option<Vec<u64>> {
    let array = heap.word(heap.checked(script, heap.layout.types.script)?, heap.layout.script_line_ends + FUNCTIONS)?;
    // A weak pointer has a second bit set.
    let words = heap.elements(array, 8)?;
    Some(words.chunks_exact(8).map(|word| bytemuck::pod_read_unaligned::<u64>(word) & !2).collect())
}
