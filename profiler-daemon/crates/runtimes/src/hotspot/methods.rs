//! The methods that samples have met, as frames.
//!
//! To check a method's names takes seven reads. But a loader's classes are unloaded together, so the first method that was
//! met of each loader is a witness for the others.

use std::ops::Range;
use std::sync::Arc;

use profiler_model::{FrameKind, Line, Location};
use profiler_support::cache::Cache;

use super::method::{MethodLayout, RawMethod};
use super::names;
use crate::jit::account::{Account, Charge};
use crate::jit::lines::{LineFrames, frame};
use crate::jit::memory::Memory;
use crate::jit::proof::{MAX_WATCHED, Replacements, Seen};

/// The [`Account`] is the tighter bound.
const MAX_METHODS: usize = 16 * 1024;
const MAX_LOADERS: usize = 4096;

pub struct JavaMethod {
    address: u64,
    raw: RawMethod,
    /// `None` if it is one itself.
    witness: Option<Arc<JavaMethod>>,
    pub seen: Seen,
    /// By the indexes of bytecodes.
    pub frames: LineFrames,
    _charge: Charge,
}

impl JavaMethod {
    fn read(context: &Context<'_>, address: u64, raw: RawMethod, witness: Option<Arc<Self>>) -> Self {
        let Context { layout, memory, now, account, .. } = *context;
        let file = layout.source_file(memory, &raw).unwrap_or_default();
        let lines = layout.lines(memory, &raw).into_iter().map(|(bci, line)| (bci.into(), line.into()));
        let start_line = lines.clone().next().map_or(0, |(_, line)| line);
        let function = names::function(&raw.class, &raw.name, &file);
        let file = (!file.is_empty()).then(|| names::source_path(&raw.class, &file).into());
        let entry = frame(FrameKind::Java, Line { file, line: start_line, start_line, ..Line::bare(function) });
        let frames = LineFrames::new(entry, lines);
        let _charge = account.charge(size_of::<Self>() + raw.class.len() + frames.size());
        Self { address, raw, witness, seen: memory.seen(now), frames, _charge }
    }

    /// Whether it is still there, or at least not known to be gone.
    fn is_current(&self, context: &Context<'_>) -> bool {
        let Context { layout, memory, now, .. } = *context;
        let is_there = self.seen.last() == now
            || match &self.witness {
                Some(witness) => witness.is_current(context) && layout.has_same_body(memory, self.address, &self.raw),
                None => layout.read(memory, self.address).as_ref() == Some(&self.raw),
            };
        if is_there {
            self.seen.again(now);
        }
        is_there || memory.is_gone()
    }

    /// Its frame where the interpreter has this pointer to a bytecode, if that can be. A native method has no bytecodes.
    pub fn frame_at_pointer(&self, bcp: u64) -> Option<&Arc<Location>> {
        let Range { start, end } = self.raw.bytecodes;
        let is_native = start == end && (bcp == 0 || bcp == start);
        (is_native || (start..end).contains(&bcp)).then(|| self.frames.at(bcp.saturating_sub(start) as u32))
    }
}

/// What it takes to read methods for samples that were all taken before `now`.
pub struct Context<'a> {
    pub layout: &'a MethodLayout,
    pub memory: Memory<'a>,
    pub now: u64,
    pub replacements: &'a mut Replacements,
    pub account: &'a Account,
}

pub struct Methods {
    by_address: Cache<u64, Arc<JavaMethod>>,
    /// By their loaders.
    witnesses: Cache<u64, Arc<JavaMethod>>,
    new: Vec<u64>,
}

impl Default for Methods {
    fn default() -> Self {
        let (by_address, witnesses) = (Cache::new("jvm-methods", MAX_METHODS), Cache::new("jvm-loaders", MAX_LOADERS));
        Self { by_address, witnesses, new: Vec::new() }
    }
}

impl Methods {
    /// The `Method` at `address`.
    pub fn get(&mut self, context: &mut Context<'_>, address: u64) -> Option<Arc<JavaMethod>> {
        let old = self.by_address.get(&address);
        if old.as_ref().is_some_and(|old| old.is_current(context)) {
            return old;
        }
        let raw = context.layout.read(context.memory, address);
        // Otherwise only its witness has gone, as one does whose class is redefined.
        if let Some(old) = self.by_address.remove(&address).filter(|old| Some(&old.raw) != raw.as_ref()) {
            context.replacements.note(&old.seen, context.now);
        }
        let loader = context.layout.loader(context.memory, raw.as_ref()?)?;
        let witness = self.witnesses.get(&loader).filter(|witness| witness.is_current(context));
        let method = Arc::new(JavaMethod::read(context, address, raw?, witness));
        if method.witness.is_none() {
            self.witnesses.insert(loader, method.clone());
        }
        self.by_address.insert(address, method.clone());
        if self.new.len() < MAX_WATCHED {
            self.new.push(address);
        }
        Some(method)
    }

    /// The addresses of some that have been new since the last call.
    pub fn take_new(&mut self) -> Vec<u64> {
        std::mem::take(&mut self.new)
    }

    /// Forgets those that were not used since the last call.
    pub fn age(&mut self) {
        self.by_address.age();
        self.witnesses.age();
    }
}
