//! Finds the function that a frame's bytecode belongs to.
//!
//! Bytecode does not point to its function. A frame has a closure and feedback that do, but the collector moves closures
//! within milliseconds, and puts others in their place. So those are only hints. The proof is that the function which
//! they lead to has the very bytecode that the frame had. Bytecode moves only in a full collection, and seldom then.

use std::sync::Arc;

use foldhash::HashMap;
use profiler_support::cache::Cache;

use super::function::{Function, Shared};
use super::heap::Heap;
use super::positions::positions;
use super::script::{self, Script, ScriptKey};
use crate::jit::account::{Account, Charge};
use crate::jit::lines::LineFrames;
use crate::jit::proof::{Replacements, Seen};

/// The [`Account`] is the tighter bound.
const MAX_BYTECODES: usize = 16 * 1024;
const MAX_SCRIPTS: usize = 4096;
/// In a `FeedbackVector`.
const FEEDBACK_SHARED: u64 = 24;
/// A search takes about a microsecond for each function. It reads at most so many, and then rests for a hundred times as long.
const MAX_SEARCHED: usize = 64 * 1024;
const REST_NANOS_PER_FUNCTION: u64 = 100_000;

pub struct Bytecode {
    shared_address: u64,
    shared: Shared,
    /// The start of its object, which points to its tables.
    header: [u64; 5],
    pub seen: Seen,
    /// By offsets in the bytecode.
    pub frames: LineFrames,
    _charge: Charge,
}

pub struct Functions {
    bytecodes: Cache<u64, Arc<Bytecode>>,
    scripts: Cache<ScriptKey, Arc<Script>>,
    /// The function of each bytecode, as the last search of each script has found it.
    searched: HashMap<u64, u64>,
    _searched_charge: Option<Charge>,
    next_search: u64,
    pub replacements: Replacements,
    pub account: Account,
}

impl Default for Functions {
    fn default() -> Self {
        let (bytecodes, scripts) = (Cache::new("v8-bytecodes", MAX_BYTECODES), Cache::new("v8-scripts", MAX_SCRIPTS));
        let (searched, _searched_charge, next_search, replacements) = Default::default();
        Self { bytecodes, scripts, searched, _searched_charge, next_search, replacements, account: Account::new() }
    }
}

impl Functions {
    /// Forgets what was not used since the last call.
    pub fn age(&mut self) {
        self.bytecodes.age();
        self.scripts.age();
        (self.searched, self._searched_charge) = Default::default();
    }

    pub fn function(&mut self, heap: Heap<'_>, shared: Shared) -> Option<Function> {
        let key = ScriptKey::read(heap, shared.script)?;
        let script = match self.scripts.get(&key) {
            Some(script) => script,
            None => Arc::new(Script::read(heap, shared.script, &key, &self.account)?),
        };
        self.scripts.insert(key, script.clone());
        Function::read(heap, shared, script)
    }

    /// What is known of the bytecode at `address`, once it has been checked again for samples from before `now`.
    ///
    /// A function that is dead keeps its pointer until it is swept. So other tables, or a `closure` of another function
    /// that has this bytecode too, count for more.
    pub fn known(&mut self, heap: Heap<'_>, address: u64, closure: Option<u64>, now: u64) -> Option<Arc<Bytecode>> {
        let old = self.bytecodes.get(&address)?;
        if old.seen.last() == now {
            return Some(old);
        }
        let other =
            closure.and_then(|it| heap.word(it, heap.layout.function_shared)).filter(|&it| it != old.shared_address);
        if let Some(found) = other.and_then(|shared| self.by_shared(heap, address, shared, now)) {
            return Some(found);
        }
        match Shared::read(heap, old.shared_address) {
            None if heap.memory.is_gone() => {}
            _ if heap.words(address) != Some(old.header) => return None,
            Some(shared) if shared == old.shared => old.seen.again(now),
            _ => return self.by_shared(heap, address, old.shared_address, now),
        }
        Some(old)
    }

    /// The same, for bytecode that is found by the closure and the feedback of a frame that runs it.
    pub fn by_hints(
        &mut self,
        heap: Heap<'_>,
        address: u64,
        hints: (u64, [u64; 2]),
        now: u64,
    ) -> Option<Arc<Bytecode>> {
        let (closure, feedback) = hints;
        let fields =
            [(closure, heap.layout.function_shared), (feedback[0], FEEDBACK_SHARED), (feedback[1], FEEDBACK_SHARED)];
        fields.into_iter().find_map(|(hint, offset)| self.by_shared(heap, address, heap.word(hint, offset)?, now))
    }

    /// The same, by a search of the scripts that the bytecode of `neighbours` belongs to.
    pub fn by_search(&mut self, heap: Heap<'_>, address: u64, neighbours: &[u64], now: u64) -> Option<Arc<Bytecode>> {
        heap.checked(address, heap.layout.types.bytecode)?;
        let searched = self.searched.get(&address).copied();
        if let Some(found) = searched.and_then(|shared| self.by_shared(heap, address, shared, now)) {
            return Some(found);
        }
        if now < self.next_search {
            return None;
        }
        let mut scripts: Vec<_> =
            neighbours.iter().filter_map(|it| Some(self.known(heap, *it, None, now)?.shared.script)).collect();
        scripts.sort_unstable();
        scripts.dedup();
        let functions = scripts.into_iter().filter_map(|script| script::functions_of(heap, script)).flatten();
        let functions: Vec<_> = functions.filter(|function| function & 3 == 1).take(MAX_SEARCHED).collect();
        self.next_search = now + functions.len() as u64 * REST_NANOS_PER_FUNCTION;
        self.searched =
            functions.into_iter().filter_map(|it| Some((Shared::read(heap, it)?.bytecode(heap)?, it))).collect();
        self._searched_charge = Some(self.account.charge(size_of::<(u64, u64)>() * self.searched.capacity()));
        self.by_shared(heap, address, *self.searched.get(&address)?, now)
    }

    /// Reads the function at `shared_address`, if it has the bytecode at `address`.
    fn by_shared(&mut self, heap: Heap<'_>, address: u64, shared_address: u64, now: u64) -> Option<Arc<Bytecode>> {
        let shared = Shared::read(heap, shared_address).filter(|shared| shared.bytecode(heap) == Some(address))?;
        let Function { entry, script } = self.function(heap, shared)?;
        let seen = match self.bytecodes.get(&address) {
            // It has got baseline code, or a part of it has moved.
            Some(old) if old.frames.entry == entry => old.seen.extended(now),
            Some(old) => {
                self.replacements.note(&old.seen, now);
                heap.memory.seen(now)
            }
            None => heap.memory.seen(now),
        };
        let table = heap.word(address, heap.layout.bytecode_positions).filter(|&table| heap.is_table(table));
        let table = table.and_then(|table| heap.elements(table, 1)).unwrap_or_default();
        let lines = positions(&table, heap.layout.position_flags);
        let frames = LineFrames::new(entry, lines.filter_map(|(offset, it)| Some((offset, script.line(it.offset()?)))));
        let _charge = self.account.charge(size_of::<Bytecode>() + frames.size());
        let bytecode =
            Arc::new(Bytecode { shared_address, shared, header: heap.words(address)?, seen, frames, _charge });
        self.bytecodes.insert(address, bytecode.clone());
        Some(bytecode)
    }
}
