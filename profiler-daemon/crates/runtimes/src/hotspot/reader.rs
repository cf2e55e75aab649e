//! Reads the JVM's code and methods, keeps them, and [checks](crate::jit::proof) each again before it is used.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::MutexGuard;
use profiler_model::{FrameKind, Location};
use profiler_support::cache::Cache;
use profiler_unwind::Arch;

use super::blob::{Blob, Content};
use super::layout::{FrameLayout, Layout};
use super::methods::{Context, JavaMethod, Methods};
use super::nmethod::Nmethod;
use super::pc_info::{Frames, PcInfo, Place};
use super::stubs::Codelet;
use crate::jit::account::{AGE_NANOS, Account};
use crate::jit::memory::Memory;
use crate::jit::proof::{MAX_WATCHED, Replacements, Seen};

/// The [`Account`] is the tighter bound.
const MAX_PCS: usize = 32 * 1024;
/// About what a `PcInfo` takes besides its frames, with its entry in the cache.
const PC_INFO_BYTES: usize = 160;

/// What has been read of one JVM.
pub struct Known {
    /// By address, and by whether that is a return address.
    pc_cache: Cache<(u64, bool), Arc<PcInfo>>,
    /// By their starts. A `PcInfo` keeps its code alive.
    blobs: BTreeMap<u64, Weak<Blob>>,
    methods: Methods,
    new_blobs: Vec<Arc<Blob>>,
    replacements: Replacements,
    account: Account,
    aged_at: u64,
}

impl Default for Known {
    fn default() -> Self {
        let pc_cache = Cache::new("jvm-pcs", MAX_PCS);
        let (blobs, methods, new_blobs, replacements) = Default::default();
        Self { pc_cache, blobs, methods, new_blobs, replacements, account: Account::new(), aged_at: 0 }
    }
}

impl Known {
    fn age(&mut self, now: u64) {
        self.pc_cache.age();
        self.methods.age();
        self.blobs.retain(|_, blob| blob.strong_count() > 0);
        self.aged_at = now;
    }
}

/// Reads a JVM for samples that were all taken before `now`.
pub struct Reader<'a> {
    pub layout: &'a Layout,
    pub frames: &'a FrameLayout,
    pub memory: Memory<'a>,
    pub now: u64,
    pub known: MutexGuard<'a, Known>,
}

impl Reader<'_> {
    /// Looks again at what was new last time, which shows how quickly the JVM replaces code and classes.
    pub fn watch(&mut self) {
        for blob in std::mem::take(&mut self.known.new_blobs) {
            self.is_current(&blob);
        }
        for method in self.known.methods.take_new() {
            self.method(method);
        }
        self.make_room();
    }

    /// Whether what was `seen` may be taken to have held at `time`.
    pub fn held_at(&self, seen: &Seen, time: u64) -> bool {
        self.known.replacements.allow(seen, time)
    }

    fn make_room(&mut self) {
        if self.known.account.is_overdrawn() || self.now.saturating_sub(self.known.aged_at) > AGE_NANOS {
            self.known.age(self.now);
        }
    }

    /// Whether the blob is still there, or at least not known to be gone.
    fn is_current(&mut self, blob: &Blob) -> bool {
        if blob.seen.last() == self.now {
            return true;
        }
        let Some(header) = self.layout.code_cache.header(self.memory, blob.addresses.start) else { return true };
        let Some(found) = header.map(|header| header.identity) else { return false };
        if blob.is(found) {
            blob.seen.again(self.now);
            return true;
        }
        if (found.name, found.size) == (blob.identity.name, blob.identity.size) && found.method != 0 {
            self.known.replacements.note(&blob.seen, self.now);
        }
        false
    }

    fn blob(&mut self, pc: u64) -> Option<Arc<Blob>> {
        let known = self.known.blobs.range(..=pc).next_back().and_then(|(_, blob)| blob.upgrade());
        if let Some(blob) = known.filter(|blob| blob.addresses.contains(&pc) && self.is_current(blob)) {
            return Some(blob);
        }
        let (header, known) = (self.layout.code_cache.find(self.memory, pc)??, &mut *self.known);
        let blob = Arc::new(Blob::read(self.frames, self.memory, &header, self.memory.seen(self.now), &known.account)?);
        while let Some((&start, _)) = known.blobs.range(blob.addresses.clone()).next() {
            known.blobs.remove(&start);
        }
        known.blobs.insert(header.address, Arc::downgrade(&blob));
        if known.new_blobs.len() < MAX_WATCHED {
            known.new_blobs.push(blob.clone());
        }
        Some(blob)
    }

    /// The `Method` at `address`.
    pub fn method(&mut self, address: u64) -> Option<Arc<JavaMethod>> {
        let Known { methods, replacements, account, .. } = &mut *self.known;
        methods.get(
            &mut Context { layout: &self.layout.method, memory: self.memory, now: self.now, replacements, account },
            address,
        )
    }

    /// What the code cache has at `pc`.
    pub fn pc_info(&mut self, arch: &Arch, pc: u64, has_called: bool) -> Option<Arc<PcInfo>> {
        if let Some(info) = self.known_pc(pc, has_called) {
            return Some(info);
        }
        let blob = self.blob(pc)?;
        let (place, frames) = match &blob.content {
            Content::Interpreter(boundaries) => {
                let is_boundary = boundaries.iter().any(|codelet| codelet.contains(&pc));
                let codelet = if is_boundary { Codelet::Boundary } else { Codelet::Inside };
                (Place::Interpreter(codelet), Some([].into()))
            }
            Content::Compiled(nmethod) if nmethod.is_deopt_handler(pc) => {
                (Place::DeoptHandler(nmethod.original_pc_offset), self.entry_of(nmethod.method))
            }
            // A `PcDesc` is of the code that ends at its address.
            Content::Compiled(nmethod) if has_called && nmethod.scope_at(pc).is_some() => {
                return Some(self.call_site(&blob, nmethod, pc));
            }
            Content::Compiled(nmethod) => (Place::Compiled, self.between_calls(arch, &blob, nmethod, pc)),
            Content::NativeWrapper(method) => (Place::NativeWrapper, self.entry_of(*method)),
            Content::Stubs { name, entries } => {
                let (place, name) = self.in_stubs(arch, name, entries, pc);
                (place, Some([Arc::new(Location::named(FrameKind::Jit, name))].into()))
            }
        };
        Some(self.add_pc((pc, has_called), blob, place, frames))
    }

    fn known_pc(&mut self, pc: u64, has_called: bool) -> Option<Arc<PcInfo>> {
        self.known.pc_cache.get(&(pc, has_called)).filter(|info| info.frames.is_some() && self.is_current(&info.blob))
    }

    fn add_pc(&mut self, key: (u64, bool), blob: Arc<Blob>, place: Place, frames: Option<Frames>) -> Arc<PcInfo> {
        self.make_room();
        let _charge = self.known.account.charge(PC_INFO_BYTES + frames.as_deref().map_or(0, size_of_val));
        let (follows_call, steps, rules) = Default::default();
        let info = Arc::new(PcInfo { blob, place, frames, follows_call, steps, rules, _charge });
        self.known.pc_cache.insert(key, info.clone());
        info
    }

    fn entry_of(&mut self, method: u64) -> Option<Frames> {
        Some([self.method(method)?.frames.entry.clone()].into())
    }

    /// That of an address that has a `PcDesc`.
    fn call_site(&mut self, blob: &Arc<Blob>, nmethod: &Nmethod, pc: u64) -> Arc<PcInfo> {
        let scopes = nmethod.scope_at(pc).and_then(|scope| self.frames.nmethod.scopes(self.memory, nmethod, scope));
        let frame = |(method, bci): (u64, u16)| Some(self.method(method)?.frames.at(bci.into()).clone());
        let frames = scopes.and_then(|scopes| scopes.into_iter().map(frame).collect());
        self.add_pc((pc, true), blob.clone(), Place::Call, frames)
    }

    /// Any other address takes the scopes of the next `PcDesc` that the code comes to. Where a return comes first, that is
    /// the next one in memory.
    fn between_calls(&mut self, arch: &Arch, blob: &Arc<Blob>, nmethod: &Nmethod, pc: u64) -> Option<Frames> {
        if pc < blob.prologue.end {
            return self.entry_of(nmethod.method);
        }
        let on_path = arch.first_on_path(&self.memory, pc, &|pc| nmethod.scope_at(pc).is_some());
        let Some(at) = on_path.or_else(|| nmethod.pc_desc_after(pc)) else { return self.entry_of(nmethod.method) };
        self.known_pc(at, true).unwrap_or_else(|| self.call_site(blob, nmethod, at)).frames.clone()
    }

    /// Not every stub has a known entry point, so the nearest one gives its name only if it leads to `pc`.
    fn in_stubs<'s>(&self, arch: &Arch, blob: &'s str, entries: &'s [(u64, Box<str>)], pc: u64) -> (Place, &'s str) {
        if self.frames.stubs.call_stub_return(self.memory) == Some(pc) {
            return (Place::Upcall, "call_stub");
        }
        let is_after_call = || arch.may_follow_call(&self.memory, pc);
        let place = match blob {
            "UpcallStub" | "upcall_stub" if is_after_call() => Place::Upcall,
            _ if blob.contains("continuation") && !is_after_call() => Place::ReturnBarrier,
            _ => Place::Stub,
        };
        let nearest = entries[..entries.partition_point(|(entry, _)| *entry <= pc)].last();
        (place, nearest.filter(|(entry, _)| arch.leads_to(&self.memory, *entry, pc)).map_or(blob, |(_, name)| name))
    }
}
