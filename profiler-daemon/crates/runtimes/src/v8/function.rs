//! A `SharedFunctionInfo`: a function of the source, which all its closures and all its tiers share.
//!
//! Once it is compiled, its name is in its `ScopeInfo`, after a name and a word of flags for each captured variable:
//!
//! ```text
//! name, slot, inferred name    and before 13 its start and its end, which later versions have before the variables
//! ```

use std::sync::Arc;

use profiler_model::{FrameKind, Line, Location};

use super::heap::{Heap, smi};
use super::script::Script;
use crate::jit::lines::frame;

/// The slots of a `ScopeInfo`, after its map.
const VARIABLE_COUNT: u64 = 2;
const EARLY_START: u64 = 3;
/// So many variables have one table in place of their names.
const TABLE_OF_NAMES: u64 = 75;
/// What it runs: bytecode, an `InterpreterData`, or baseline code that points to one of those.
const DATA: u64 = 8;
const INTERPRETER_DATA_BYTECODE: u64 = 8;

/// The bytecode that `object` is or holds. With `--interpreted-frames-native-stack`, an `InterpreterData` pairs it with the
/// function's own copy of the interpreter's entry.
pub fn bytecode_in(heap: Heap<'_>, object: u64) -> Option<u64> {
    match heap.type_of(object)? {
        kind if kind == heap.layout.types.interpreter_data => heap.word(object, INTERPRETER_DATA_BYTECODE),
        kind => (kind == heap.layout.types.bytecode).then_some(object),
    }
}

/// The words of a `SharedFunctionInfo` that lead to its bytecode, its name and its script.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shared {
    data: u64,
    name: u64,
    pub script: u64,
}

impl Shared {
    pub fn read(heap: Heap<'_>, address: u64) -> Option<Self> {
        let (words, layout) = (heap.words::<6>(address)?, heap.layout);
        let word = |offset: u64| words.get(offset as usize / 8).copied();
        let shared = Self { data: word(DATA)?, name: word(layout.shared_name)?, script: word(layout.shared_script)? };
        (heap.type_of_map(words[0])? == layout.types.shared).then_some(shared)
    }

    /// Its bytecode, if it has any.
    pub fn bytecode(self, heap: Heap<'_>) -> Option<u64> {
        let baseline = heap.checked(self.data, heap.layout.types.code);
        bytecode_in(heap, baseline.map_or(Some(self.data), |code| heap.word(code, heap.layout.code_data))?)
    }

    /// Its name, which may be empty, and its position if that is known.
    fn name_and_start(self, heap: Heap<'_>) -> Option<(String, Option<u32>)> {
        let Some(scope) = heap.checked(self.name, heap.layout.types.scope_info) else {
            return Some((if self.name == 0 { String::new() } else { heap.string(self.name)? }, None));
        };
        let slot = |index: u64| heap.word(scope, 8 * (index + 1));
        let (count, first) = (u64::try_from(smi(slot(VARIABLE_COUNT)?)?).ok()?, heap.layout.scope_variables);
        let own = first + count + if count < TABLE_OF_NAMES { count } else { 1 };
        // Only a function has an inferred name. The others are a script's, a module's or `eval`'s top level.
        let Some(inferred) =
            Some(slot(own + 2)?).filter(|&word| smi(word).is_none() && slot(own + 1).and_then(smi).is_some())
        else {
            return Some((String::new(), Some(0)));
        };
        let name =
            [slot(own)?, inferred].into_iter().find_map(|name| heap.string(name).filter(|name| !name.is_empty()));
        let start = smi(slot(if first > EARLY_START { EARLY_START } else { own + 3 })?)?;
        Some((name.unwrap_or_default(), start.try_into().ok()))
    }
}

pub struct Function {
    /// With no line but its first.
    pub entry: Arc<Location>,
    pub script: Arc<Script>,
}

impl Function {
    pub fn read(heap: Heap<'_>, shared: Shared, script: Arc<Script>) -> Option<Self> {
        let (name, start) = shared.name_and_start(heap)?;
        let (file, start_line) = (script.name.clone(), start.map_or(0, |start| script.line(start)));
        let file_name = file.as_deref().and_then(|path| path.rsplit('/').next()).unwrap_or("eval");
        let name = if name.is_empty() { format!("<anonymous {file_name}:{start_line}>") } else { name };
        Some(Self { entry: frame(FrameKind::JavaScript, Line { file, start_line, ..Line::bare(name) }), script })
    }

    /// Its frame at a position in its script.
    pub fn frame_at(&self, position: Option<u32>) -> Arc<Location> {
        let at = |position| Line { line: self.script.line(position), ..self.entry.lines[0].clone() };
        position.map_or_else(|| self.entry.clone(), |position| frame(FrameKind::JavaScript, at(position)))
    }
}
