//! Answers the walk's questions for one sample: from the caches, or else by reading the target's code.

use std::sync::{Arc, LazyLock};

use crate::arch::Arch;
use crate::code::{Breaks, Code};
use crate::compact::CompactRule;
use crate::instructions::{Call, Reach, Text};
use crate::jit::JitUnwinder;
use crate::learn;
use crate::pc_info::{Exit, Origin, PcInfo};
use crate::target::{FileMapping, Obstacle, Source, Target};
use crate::thread::Thread;
use crate::trace::Position;
use crate::unwind_cache::{MemoryPcInfo, UnwindCache};

/// How long generated code at a return address is trusted to be the same. A wrong rule fails its checks meanwhile.
const GENERATED_NANOS: u64 = 5_000_000_000;

/// All that the walk itself knows of an address which a runtime owns.
static MANAGED: LazyLock<Arc<PcInfo>> = LazyLock::new(|| {
    Arc::new(PcInfo { origin: Origin::Runtime, is_managed: true, call: Call::Unknown, ..PcInfo::default() })
});

/// A process's code at the time of one sample.
pub struct CachedCode<'a, T> {
    pub cache: &'a UnwindCache,
    pub thread: &'a Thread<'a>,
    pub target: T,
}

/// A process's code, by runtime addresses.
struct MemoryText<'a> {
    memory: Option<&'a dyn Text>,
    /// The bytes that came with the sample, which are the truer, and their address.
    sampled: (u64, &'a [u8]),
}

impl Text for MemoryText<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let read = self.memory.map_or(0, |memory| memory.read(address, buffer));
        let (start, bytes) = self.sampled;
        let sampled = usize::try_from(address.wrapping_sub(start))
            .ok()
            .and_then(|offset| bytes.get(offset..))
            .unwrap_or_default();
        let length = sampled.len().min(buffer.len());
        let is_unchanged = read >= length && buffer[..length] == sampled[..length];
        buffer[..length].copy_from_slice(&sampled[..length]);
        if is_unchanged { read } else { length }
    }
}

impl<T: Target> CachedCode<'_, T> {
    fn arch(&self) -> &'static Arch {
        self.thread.arch
    }

    /// An address in the same mapping as the frame. A call can be the last instruction of a mapping.
    fn inside(&mut self, pc: u64, position: Position) -> u64 {
        let may_be_end = position != Position::Interrupted && pc.is_multiple_of(self.arch().page);
        pc.wrapping_sub((may_be_end && matches!(self.target.source(pc), Err(Obstacle::Unmapped))).into())
    }

    fn memory_text(&self) -> Result<MemoryText<'_>, Obstacle> {
        let sampled = (self.thread.sample.head.registers.pc, self.thread.sample.code());
        Ok(MemoryText { memory: self.target.memory()?, sampled })
    }

    fn process_digest(&self) -> u64 {
        let task = &self.thread.sample.head.task;
        task.start_time ^ task.exec_id << 48 ^ u64::from(task.pid) << 24
    }

    fn info_in_memory(&mut self, pc: u64, position: Position, origin: Origin) -> Result<Arc<PcInfo>, Obstacle> {
        let (key, time) = ((self.process_digest(), pc, position), self.thread.sample.time);
        let bytes = self.thread.sample.code().first_chunk().copied().filter(|_| pc == self.thread.registers.pc());
        let known = self.cache.in_memory.lock().get(&key).filter(|known| bytes.is_none() || known.bytes == bytes);
        let is_fresh = |known: &&MemoryPcInfo| bytes.is_some() || time.abs_diff(known.time) < GENERATED_NANOS;
        if let Some(known) = known.as_ref().filter(is_fresh) {
            return Ok(known.info.clone());
        }
        let text = self.memory_text()?;
        let info = learn::from_bytes(self.arch(), self.cache, &text, pc, position, origin);
        if text.memory.is_none() {
            return Ok(known.map_or_else(|| Arc::new(PcInfo { origin: Origin::Unavailable, ..info }), |it| it.info));
        }
        // If the process has gone, what was read while it lived is the best there is.
        let info = known.filter(|_| info.call == Call::Unknown).map_or_else(|| Arc::new(info), |known| known.info);
        self.cache.in_memory.lock().insert(key, MemoryPcInfo { info: info.clone(), time, bytes });
        Ok(info)
    }
}

impl<T: Target> Code for CachedCode<'_, T> {
    fn info(&mut self, pc: u64, position: Position) -> Result<Arc<PcInfo>, Obstacle> {
        let (arch, cache, inside) = (self.arch(), self.cache, self.inside(pc, position));
        let key = match self.target.source(inside)? {
            Source::File(mapping) => (mapping.binary, pc.wrapping_sub(mapping.bias), position),
            Source::Memory(Origin::Generated) if self.target.jit(pc).is_some() => return Ok(MANAGED.clone()),
            Source::Memory(Origin::Unreadable) if self.target.jit(pc).is_some_and(|jit| jit.runs_from_files()) => {
                return Ok(MANAGED.clone());
            }
            Source::Memory(origin) => return self.info_in_memory(pc, position, origin),
        };
        if let Some((info, _)) = cache.in_files.lock().get(&key) {
            return Ok(info);
        }
        match self.target.read_file(inside, |file| Arc::new(learn::from_file(arch, cache, file, key.1, position)))? {
            Some(info) => {
                cache.in_files.lock().insert(key, (info.clone(), CompactRule::of_return(arch, &info)));
                Ok(info)
            }
            None => self.info_in_memory(pc, position, Origin::Unreadable),
        }
    }

    fn leaf_rule(&mut self, pc: u64) -> Option<CompactRule> {
        let mapping = self.target.known_file(pc)?;
        self.cache.leaf_rules.get(mapping.binary, pc.wrapping_sub(mapping.bias))
    }

    fn compact_rules(&mut self) -> impl FnMut(u64) -> Option<CompactRule> {
        let (infos, target, mut mapping) = (self.cache.in_files.lock(), &self.target, FileMapping::default());
        move |pc| {
            if !mapping.addresses.contains(&pc) {
                mapping = target.known_file(pc)?;
            }
            infos.peek(&(mapping.binary, pc.wrapping_sub(mapping.bias), Position::Return))?.1
        }
    }

    fn exits<'s>(&mut self, pc: u64, position: Position, info: &'s PcInfo) -> Result<&'s [Exit], Obstacle> {
        if let Some(exits) = info.exits.get() {
            return Ok(exits);
        }
        let (paths, inside) = (self.arch().paths, self.inside(pc, position));
        let exits = match (self.target.source(inside)?, info.origin) {
            (Source::File(FileMapping { bias, .. }), Origin::File | Origin::Runtime) => {
                self.target.read_file(inside, |file| paths.exits_or_entries(file, pc.wrapping_sub(bias), position))?
            }
            _ => {
                let text = self.memory_text()?;
                text.memory.map(|_| paths.exits(&text, pc, position))
            }
        };
        let Some(exits) = exits else { return Ok(&[]) };
        let exits = exits.into_iter().map(|(confidence, rule)| Exit { confidence, rule: self.cache.share(rule) });
        let exits = exits.collect();
        Ok(info.exits.get_or_init(|| exits))
    }

    fn reach(&mut self, function: u64, pc: u64) -> Result<Reach, Obstacle> {
        let key = match self.target.source(function) {
            Ok(Source::File(it)) => (it.binary, function.wrapping_sub(it.bias), pc.wrapping_sub(it.bias)),
            Ok(Source::Memory(_)) => return Ok(Reach::Unknown),
            Err(Obstacle::Unmapped) => return Ok(Reach::Never),
            Err(Obstacle::Pending) => return Err(Obstacle::Pending),
        };
        if let Some(reach) = self.cache.proofs.lock().get(&key) {
            return Ok(reach);
        }
        let paths = self.arch().paths;
        let reach = match self.target.read_file(function, |file| paths.reach(file, key.1, key.2))? {
            None => return Ok(Reach::Unknown),
            Some(Reach::Proven { rule, has_frame_pointer }) => {
                Reach::Proven { rule: self.cache.share(Arc::unwrap_or_clone(rule)), has_frame_pointer }
            }
            Some(other) => other,
        };
        self.cache.proofs.lock().insert(key, reach.clone());
        Ok(reach)
    }

    fn jit(&self, pc: u64) -> Result<Option<&dyn JitUnwinder>, Obstacle> {
        self.target.check_may_block().map(|()| self.target.jit(pc))
    }

    fn breaks(&mut self) -> Option<Breaks> {
        self.cache.breaks.lock().get(&self.process_digest())
    }

    fn set_breaks(&mut self, breaks: Breaks) {
        self.cache.breaks.lock().insert(self.process_digest(), breaks);
    }
}
