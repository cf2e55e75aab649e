//! Finds the function that a frame's bytecode belongs to.
//!
//! Bytecode does not point to its function. A frame has a closure and feedback that do, but the collector moves closures
//! within milliseconds, and puts others in their place. So those are only hints. The proof is that the function which
//! they lead to has the very bytecode that the frame had. Bytecode moves only in a full collection, and seldom then.
//!
//! A function that is dead keeps its pointer until its memory is used again, and other bytecode may have that address by then.
//! So finding a function unchanged does not show that a later frame ran it. It counts as seen only when something live has
//! led to it: a frame's hints as of their sample, or its script's list as of the search.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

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

/// A frame's closure, and the two slots that may have its feedback.
pub type Hints = [u64; 3];

pub struct Bytecode {
    shared_address: u64,
    shared: Shared,
    /// It is never reused. A look-alike can have the addresses of all the other parts.
    script_id: u64,
    /// The start of its object, which points to its tables.
    header: [u64; 5],
    /// The last job that has found it unchanged, and a hint that has led to it in that job.
    checked_at: AtomicU64,
    good_hint: AtomicU64,
    /// It ends with the last time at which its function is known to have been live.
    pub seen: Seen,
    /// By offsets in the bytecode.
    pub frames: LineFrames,
    _charge: Charge,
}

impl Bytecode {
    fn was_live_at(&self, time: u64) {
        self.seen.again(self.seen.last().max(time));
    }
}

pub struct Functions {
    bytecodes: Cache<u64, Arc<Bytecode>>,
    scripts: Cache<ScriptKey, Arc<Script>>,
    /// The function of each bytecode, as the last search of each script has found it.
    searched: HashMap<u64, u64>,
    _searched_charge: Option<Charge>,
    searched_at: u64,
    next_search: u64,
    pub replacements: Replacements,
    pub account: Account,
}

impl Default for Functions {
    fn default() -> Self {
        let (bytecodes, scripts) = (Cache::new("v8-bytecodes", MAX_BYTECODES), Cache::new("v8-scripts", MAX_SCRIPTS));
        let ((searched, _searched_charge, searched_at, next_search, replacements), account) =
            (Default::default(), Account::new());
        Self { bytecodes, scripts, searched, _searched_charge, searched_at, next_search, replacements, account }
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

    /// The bytecode at `address`, which a frame with these hints ran at `time`. It is checked for samples from before `now`.
    pub fn of_frame(
        &mut self,
        heap: Heap<'_>,
        (address, hints): (u64, Hints),
        time: u64,
        now: u64,
    ) -> Option<Arc<Bytecode>> {
        let known = self.known(heap, address, now);
        let good_hint = known.as_ref().map_or(0, |known| known.good_hint.load(Relaxed));
        if good_hint != 0 && hints.contains(&good_hint) {
            return known.inspect(|it| it.was_live_at(time));
        }
        let mut fields = hints.into_iter().zip([heap.layout.function_shared, FEEDBACK_SHARED, FEEDBACK_SHARED]);
        let hinted = fields.find_map(|(hint, offset)| {
            let shared = heap.word(hint, offset)?;
            let found = known.clone().filter(|known| known.shared_address == shared);
            found.or_else(|| self.by_shared(heap, address, shared, now)).inspect(|it| it.good_hint.store(hint, Relaxed))
        });
        hinted.inspect(|it| it.was_live_at(time)).or(known)
    }

    /// What was last found at `address`, if its function still points there.
    fn known(&mut self, heap: Heap<'_>, address: u64, now: u64) -> Option<Arc<Bytecode>> {
        let old = self.bytecodes.get(&address)?;
        if old.checked_at.load(Relaxed) == now {
            return Some(old);
        }
        match Shared::read(heap, old.shared_address) {
            None if heap.memory.is_gone() => {}
            // A dead function would not show that its bytecode has been replaced, but other tables do.
            _ if heap.words(address) != Some(old.header) => return None,
            Some(shared) if shared == old.shared && script::id(heap, shared.script) == Some(old.script_id) => {}
            _ => return self.by_shared(heap, address, old.shared_address, now),
        }
        old.checked_at.store(now, Relaxed);
        old.good_hint.store(0, Relaxed);
        Some(old)
    }

    /// The bytecode at `address`, by a search of the scripts that the bytecode of `neighbours` belongs to.
    pub fn by_search(&mut self, heap: Heap<'_>, address: u64, neighbours: &[u64], now: u64) -> Option<Arc<Bytecode>> {
        heap.checked(address, heap.layout.types.bytecode)?;
        if let Some(found) = self.by_last_search(heap, address, now) {
            return Some(found);
        }
        if now < self.next_search {
            return None;
        }
        let mut scripts: Vec<_> =
            neighbours.iter().filter_map(|it| Some(self.known(heap, *it, now)?.shared.script)).collect();
        scripts.sort_unstable();
        scripts.dedup();
        let functions = scripts.into_iter().filter_map(|script| script::functions_of(heap, script)).flatten();
        let functions: Vec<_> = functions.filter(|function| function & 3 == 1).take(MAX_SEARCHED).collect();
        (self.searched_at, self.next_search) = (now, now + functions.len() as u64 * REST_NANOS_PER_FUNCTION);
        self.searched =
            functions.into_iter().filter_map(|it| Some((Shared::read(heap, it)?.bytecode(heap)?, it))).collect();
        self._searched_charge = Some(self.account.charge(size_of::<(u64, u64)>() * self.searched.capacity()));
        self.by_last_search(heap, address, now)
    }

    fn by_last_search(&mut self, heap: Heap<'_>, address: u64, now: u64) -> Option<Arc<Bytecode>> {
        self.by_shared(heap, address, *self.searched.get(&address)?, now).inspect(|it| it.was_live_at(self.searched_at))
    }

    /// Reads the function at `shared_address`, if it has the bytecode at `address`. It may be dead.
    fn by_shared(&mut self, heap: Heap<'_>, address: u64, shared_address: u64, now: u64) -> Option<Arc<Bytecode>> {
        let shared = Shared::read(heap, shared_address).filter(|shared| shared.bytecode(heap) == Some(address))?;
        let script_id = script::id(heap, shared.script)?;
        let Function { entry, script } = self.function(heap, shared)?;
        // A collection may have come between those reads.
        if Shared::read(heap, shared_address)? != shared || script::id(heap, shared.script)? != script_id {
            return None;
        }
        let seen = match self.bytecodes.get(&address) {
            // It has got baseline code, or a part of it has moved.
            Some(old) if old.frames.entry == entry => old.seen.extended(old.seen.last()),
            old => {
                old.inspect(|old| self.replacements.note(&old.seen, now));
                heap.memory.seen(now).extended(0)
            }
        };
        let table = heap.word(address, heap.layout.bytecode_positions).filter(|&table| heap.is_table(table));
        let table = table.and_then(|table| heap.elements(table, 1)).unwrap_or_default();
        let lines = positions(&table, heap.layout.position_flags);
        let frames = LineFrames::new(entry, lines.filter_map(|(offset, it)| Some((offset, script.line(it.offset()?)))));
        let _charge = self.account.charge(size_of::<Bytecode>() + frames.size());
        let (header, checked_at, good_hint) = (heap.words(address)?, now.into(), 0.into());
        let bytecode = Arc::new(Bytecode {
            shared_address,
            shared,
            script_id,
            header,
            checked_at,
            good_hint,
            seen,
            frames,
            _charge,
        });
        self.bytecodes.insert(address, bytecode.clone());
        Some(bytecode)
    }
}
