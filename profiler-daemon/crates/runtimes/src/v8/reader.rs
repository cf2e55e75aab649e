//! Reads V8's code, keeps it, and [checks](crate::jit::proof) it again before it is used.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use foldhash::HashSet;
use profiler_model::{FrameKind, Location};
use profiler_support::cache::Cache;
use profiler_unwind::Rule;

use super::arch::Frameless;
use super::code::{self, Code, Content};
use super::frame_state::FrameState;
use super::functions::Functions;
use super::heap::Heap;
use super::wasm::Wasm;
use crate::jit::account::{AGE_NANOS, Charge};
use crate::jit::proof::MAX_WATCHED;
use crate::plugin::ProcessReader;

/// The [`Account`](crate::jit::account::Account) is the tighter bound.
const MAX_PCS: usize = 32 * 1024;
/// About what a `PcInfo` takes, and each of its frames.
const PC_INFO_BYTES: usize = 160;

/// A frame of which it is not known what it was at the sample's instant.
pub static UNKNOWN: LazyLock<Arc<Location>> =
    LazyLock::new(|| Arc::new(Location::named(FrameKind::JavaScript, "[javascript]")));
/// Its code does not lead to its pattern.
static REGEXP: LazyLock<Arc<Location>> = LazyLock::new(|| Arc::new(Location::named(FrameKind::Jit, "[regexp]")));

/// Code that only passes arguments on, as between JavaScript and WebAssembly.
pub static WRAPPER: LazyLock<Arc<Location>> = LazyLock::new(|| Arc::new(Location::named(FrameKind::Jit, "[wrapper]")));

/// One address in V8's code.
pub struct PcInfo {
    /// `None` in a builtin, in WebAssembly, and in code that is gone.
    pub code: Option<Arc<Code>>,
    /// Innermost first. It is empty unless the address alone names them.
    pub frames: Box<[Arc<Location>]>,
    /// It is set once the address is found to be in a builtin. Those are in V8's file, and never change.
    pub is_builtin: OnceLock<()>,
    /// It is set once the interpreter is found to have its frames here.
    pub is_interpreter: OnceLock<()>,
    /// Whether a call ends here, once that has been needed.
    pub follows_call: OnceLock<bool>,
    /// How far its frame has been built, likewise.
    pub state: OnceLock<FrameState<Frameless>>,
    /// The rules that its paths suggest, likewise.
    pub rules: OnceLock<Box<[Rule]>>,
    _charge: Charge,
}

/// What has been read of one process, with all its isolates.
pub struct Known {
    pub functions: Functions,
    pub wasm: Wasm,
    /// By address, and by whether that is a return address.
    pc_cache: Cache<(u64, bool), Arc<PcInfo>>,
    /// By the start of their instructions. A `PcInfo` keeps its code alive.
    codes: BTreeMap<u64, Weak<Code>>,
    new_codes: Vec<Arc<Code>>,
    aged_at: u64,
}

impl Default for Known {
    fn default() -> Self {
        let (functions, wasm, codes, new_codes) = Default::default();
        Self { functions, wasm, pc_cache: Cache::new("v8-pcs", MAX_PCS), codes, new_codes, aged_at: 0 }
    }
}

/// Reads a process for samples that were all taken before `now`.
pub struct Reader<'a> {
    pub heap: Heap<'a>,
    pub process: &'a dyn ProcessReader,
    pub now: u64,
    pub known: &'a mut Known,
    /// The generated addresses that this job has found to be in no object, in steps of 4 KiB.
    pub outside: &'a mut HashSet<u64>,
}

impl Reader<'_> {
    /// Looks again at what was new last time, which shows how quickly code is replaced.
    pub fn watch(&mut self) {
        for code in std::mem::take(&mut self.known.new_codes) {
            self.code(code.instructions.start);
        }
    }

    /// Forgets what was not used lately, if that is due.
    pub fn make_room(&mut self) {
        let known = &mut *self.known;
        if known.functions.account.is_overdrawn() || self.now.saturating_sub(known.aged_at) > AGE_NANOS {
            known.pc_cache.age();
            known.functions.age();
            known.wasm = Wasm::default();
            known.codes.retain(|_, code| code.strong_count() > 0);
            known.aged_at = self.now;
        }
    }

    /// Whether the object is still there, or at least not known to be gone.
    fn is_current(&self, code: &Code) -> bool {
        if code.seen.last() != self.now && code.is_unchanged(self.heap) {
            code.seen.again(self.now);
        }
        code.seen.last() == self.now || self.heap.memory.is_gone()
    }

    fn code(&mut self, pc: u64) -> Option<Arc<Code>> {
        let old = self.known.codes.range(..=pc).next_back().and_then(|(_, code)| code.upgrade());
        let old = old.filter(|code| pc <= code.instructions.end);
        if old.as_ref().is_some_and(|code| self.is_current(code)) {
            return old;
        }
        if !self.process.is_generated(pc) || self.outside.contains(&(pc >> 12)) {
            return None;
        }
        let Some(start) = code::find(self.heap, pc) else {
            self.outside.insert(pc >> 12);
            return None;
        };
        let known = &mut *self.known;
        let mut code = Code::read(self.heap, &mut known.functions, start, pc, self.now)?;
        match old.filter(|_| matches!(code.content, Content::Optimized(_))) {
            Some(old) if old.is_same(&code) => code.seen = old.seen.extended(self.now),
            Some(old) => known.functions.replacements.note(&old.seen, self.now),
            None => {}
        }
        let code = Arc::new(code);
        while let Some((&start, _)) = known.codes.range(code.instructions.clone()).next() {
            known.codes.remove(&start);
        }
        known.codes.insert(start, Arc::downgrade(&code));
        if known.new_codes.len() < MAX_WATCHED && matches!(code.content, Content::Optimized(_)) {
            known.new_codes.push(code.clone());
        }
        Some(code)
    }

    /// What is at `pc`, if it has been met and is surely V8's still.
    pub fn known_pc(&mut self, pc: u64, has_called: bool) -> Option<Arc<PcInfo>> {
        let info = self.known.pc_cache.get(&(pc, has_called))?;
        info.code.as_ref().map_or(info.is_builtin.get().is_some(), |code| self.is_current(code)).then_some(info)
    }

    pub fn pc_info(&mut self, pc: u64, has_called: bool) -> Arc<PcInfo> {
        if let Some(info) = self.known_pc(pc, has_called) {
            return info;
        }
        let (old, code) = (self.known.pc_cache.get(&(pc, has_called)), self.code(pc));
        if let Some(old) = old.filter(|old| old.code.is_none() && code.is_none()) {
            return old;
        }
        let frames: Box<[_]> = match code.as_deref() {
            Some(Code { content: Content::Optimized(optimized), instructions, .. }) => {
                let offset = (pc - instructions.start) as u32;
                let original = has_called.then(|| optimized.exits.original_return(self.heap.memory, offset)).flatten();
                let offset = original.unwrap_or(offset).saturating_sub(has_called.into());
                optimized
                    .frames(offset, has_called)
                    .into_iter()
                    .map(|it| it.unwrap_or_else(|| UNKNOWN.clone()))
                    .collect()
            }
            Some(Code { content: Content::RegExp, .. }) => [REGEXP.clone()].into(),
            Some(Code { content: Content::Other, .. }) => [WRAPPER.clone()].into(),
            // It was in the code space, and has been freed since. Or there is no telling any more.
            None if self.process.is_generated(pc)
                && (!self.outside.contains(&(pc >> 12)) || self.heap.memory.is_gone()) =>
            {
                [UNKNOWN.clone()].into()
            }
            _ => [].into(),
        };
        let _charge = self.known.functions.account.charge(PC_INFO_BYTES * (frames.len() + 1));
        let (is_builtin, is_interpreter, follows_call, state, rules) = Default::default();
        let info = Arc::new(PcInfo { code, frames, is_builtin, is_interpreter, follows_call, state, rules, _charge });
        self.known.pc_cache.insert((pc, has_called), info.clone());
        info
    }
}
