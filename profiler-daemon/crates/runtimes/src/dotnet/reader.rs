//! Reads the runtime's code and keeps it. What can be freed is [checked](crate::jit::proof) again before it is used.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::MutexGuard;

use super::arch::UnwindInfo;
use super::assemblies::{Assemblies, Frames, Named};
use super::body::{Body, Found};
use super::bytes::Bytes;
use super::code_heap;
use super::layout::Layout;
use super::ready_to_run::Image;
use super::sections::{Content, Section};
use crate::jit::account::{Account, Charge};
use crate::jit::proof::{MAX_WATCHED, Replacements, Seen};
use crate::plugin::ProcessReader;

/// There is one for each precompiled assembly, and a few for each 64 MiB of other code.
const MAX_SECTIONS: usize = 4096;
/// So many jobs put new collectible code on probation. One would not do, since a program's first code lives longer than the rest.
const FIRST_PROBATIONS: u32 = 8;
/// Later jobs do so at most this often, since that holds up the process's other samples.
const PROBATION_PERIOD_NANOS: u64 = 60_000_000_000;
/// About what a function takes besides its name and lines.
const FUNCTION_BYTES: usize = 400;

/// A section that has been read.
pub struct Area {
    pub section: Section,
    image: Option<Image>,
    /// That of a lasting section never ends.
    seen: Arc<Seen>,
}

/// A method's main part, or a funclet.
pub struct Function {
    pub body: Body,
    pub unwind_info: UnwindInfo,
    pub frames: Option<Frames>,
    pub seen: Arc<Seen>,
    _charge: Charge,
}

pub enum Code {
    Function(Arc<Function>),
    Stub { lasts: bool },
}

/// The jobs that have put code on probation.
#[derive(Default)]
struct Probations {
    count: u32,
    /// The start of the last.
    last: u64,
}

impl Probations {
    /// Whether the job that began at `now` may be one of them.
    fn grant(&mut self, now: u64) -> bool {
        let is_due = self.count < FIRST_PROBATIONS || now.saturating_sub(self.last) >= PROBATION_PERIOD_NANOS;
        if is_due && now != self.last {
            *self = Self { count: self.count.saturating_add(1), last: now };
        }
        now == self.last
    }
}

/// What has been read of one runtime.
pub struct Known {
    /// The sections that last, by their starts.
    areas: BTreeMap<u64, Arc<Area>>,
    /// By their starts. The `PcCache` keeps them alive.
    functions: BTreeMap<u64, Weak<Function>>,
    watched: Vec<Arc<Function>>,
    probations: Probations,
    assemblies: Assemblies,
    pub replacements: Replacements,
    pub account: Account,
}

impl Default for Known {
    fn default() -> Self {
        let (areas, functions, watched, probations, assemblies, replacements) = Default::default();
        Self { areas, functions, watched, probations, assemblies, replacements, account: Account::new() }
    }
}

impl Known {
    pub fn age(&mut self) {
        self.assemblies.age();
        self.functions.retain(|_, function| function.strong_count() > 0);
    }
}

/// Reads a runtime for samples that were all taken before `now`.
pub struct Reader<'a> {
    pub layout: &'a Layout,
    pub process: &'a dyn ProcessReader,
    pub now: u64,
    pub known: MutexGuard<'a, Known>,
}

impl<'a> Reader<'a> {
    /// The process's memory is not even opened for samples whose code is known and lasts.
    pub fn memory(&self) -> Option<Bytes<'a>> {
        self.process.memory().map(Bytes)
    }

    pub fn has_gone(&self) -> bool {
        self.memory().and_then(|memory| memory.u64(self.layout.range_map, 0)).is_none()
    }

    /// Looks again at what was new last time, which shows whether the runtime frees code.
    pub fn watch(&mut self) {
        for function in std::mem::take(&mut self.known.watched) {
            self.is_current(&function);
        }
    }

    pub fn area(&mut self, address: u64) -> Option<Arc<Area>> {
        let known = self.known.areas.range(..=address).next_back();
        if let Some((_, area)) = known.filter(|(_, area)| area.section.addresses.contains(&address)) {
            return Some(area.clone());
        }
        let memory = self.memory()?;
        let section = Section::find(self.layout, memory, address)?;
        let image = match section.content {
            Content::Image(module) => Some(Image::read(self.layout, memory, section.addresses.start, module)?),
            _ => None,
        };
        let area = Arc::new(Area { section, image, seen: Arc::new(Seen::new(self.process.now())) });
        if !area.section.is_collectible {
            area.seen.again(u64::MAX);
            if self.known.areas.len() < MAX_SECTIONS {
                self.known.areas.insert(area.section.addresses.start, area.clone());
            }
        }
        Some(area)
    }

    fn find(&self, area: &Area, address: u64) -> Option<Found> {
        match area.section.content {
            Content::Heap(heap) => code_heap::find(self.layout, self.memory()?, heap, address),
            Content::Image(_) => area.image.as_ref()?.find(self.memory()?, address),
            Content::Stubs => Some(Found::Stub),
        }
    }

    fn describe(&mut self, area: &Area, body: &Body) -> Option<(UnwindInfo, Option<Named>)> {
        let (memory, known, lasts) = (self.memory()?, &mut *self.known, !area.section.is_collectible);
        let named = body.method.and_then(|it| known.assemblies.name(self.layout, memory, it, lasts, &known.account));
        Some((UnwindInfo::read(memory, body.function.unwind_info)?, named))
    }

    /// A dynamic method's code, header and `MethodDesc` may all be reused together, so the name is read again too.
    fn is_unchanged(&mut self, function: &Function) -> Option<bool> {
        let start = function.body.function.addresses.start;
        let area = self.area(start)?;
        let Found::Method(body) = self.find(&area, start)? else { return None };
        let (unwind_info, named) = self.describe(&area, &body)?;
        let has_name = named.as_ref().map(|it| &*it.function) == function.frames.as_ref().map(Frames::function);
        Some(has_name && body == function.body && unwind_info == function.unwind_info)
    }

    /// Whether the function is still there, or at least not known to be gone.
    pub fn is_current(&mut self, function: &Function) -> bool {
        if function.seen.last() >= self.now {
            return true;
        }
        if self.is_unchanged(function) == Some(true) {
            function.seen.again(self.now);
            return true;
        }
        if self.has_gone() {
            return true;
        }
        self.note_loss();
        false
    }

    /// Notes that code has been freed. The time between two reads says little about how long code lives, since many dynamic
    /// methods can have had the address meanwhile, each with the same bytes.
    pub fn note_loss(&mut self) {
        self.known.replacements.note_instant(self.now);
    }

    /// Whether a function is new, and should be seen to outlast the time since its sample. The first samples of a runtime
    /// that replaces code quickly would otherwise be believed, since it has not been seen to do so yet.
    pub fn puts_on_probation(&mut self, function: &Function) -> bool {
        let is_new_and_collectible = function.seen.first() >= self.now && function.seen.last() != u64::MAX;
        is_new_and_collectible && self.known.probations.grant(self.now)
    }

    /// What a section has at `address`.
    pub fn code(&mut self, address: u64) -> Option<Code> {
        let known = self.known.functions.range(..=address).next_back().and_then(|(_, function)| function.upgrade());
        if let Some(function) = known.filter(|it| it.body.function.addresses.contains(&address) && self.is_current(it))
        {
            return Some(Code::Function(function));
        }
        let area = self.area(address)?;
        let lasts = !area.section.is_collectible;
        let Found::Method(body) = self.find(&area, address)? else { return Some(Code::Stub { lasts }) };
        let (unwind_info, named) = self.describe(&area, &body)?;
        let frames = named.map(|named| named.frames(self.layout, self.process, &body, &self.known.account));
        let _charge = self.known.account.charge(FUNCTION_BYTES + frames.as_ref().map_or(0, Frames::size));
        // The job may have begun long ago, and the next one's samples since.
        let seen = if lasts { area.seen.clone() } else { Arc::new(Seen::new(self.process.now())) };
        let function = Arc::new(Function { body, unwind_info, frames, seen, _charge });
        // It may have been replaced between two of the reads.
        if !lasts && self.is_unchanged(&function) != Some(true) {
            return None;
        }
        let (addresses, known) = (&function.body.function.addresses, &mut *self.known);
        while let Some((&start, _)) = known.functions.range(addresses.clone()).next() {
            known.functions.remove(&start);
        }
        if function.body.method.is_some() {
            known.functions.insert(addresses.start, Arc::downgrade(&function));
        }
        if !lasts && known.watched.len() < MAX_WATCHED {
            known.watched.push(function.clone());
        }
        Some(Code::Function(function))
    }
}
