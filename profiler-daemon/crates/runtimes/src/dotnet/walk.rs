//! Goes through a run of managed frames, and names them. Each has an exact rule, so nothing is guessed.

use std::sync::{Arc, LazyLock};

use profiler_model::{FrameKind, Location};
use profiler_unwind::{Frame, JitExit, Position, Registers, Thread, Trace};

use super::arch;
use super::link::Link;
use super::pc_cache::{self, PcCache, PcInfo};
use super::reader::{Function, Reader};

/// A frame of which it is not known what it was at the sample's instant.
static UNKNOWN: LazyLock<Arc<Location>> = LazyLock::new(|| Arc::new(Location::named(FrameKind::DotNet, "[dotnet]")));

pub struct Walk<'a, 'r> {
    pub reader: &'a mut Reader<'r>,
    pub pc_cache: &'a mut PcCache,
    pub thread: &'a Thread<'a>,
    pub trace: &'a mut Trace,
}

/// What a return address leads to.
enum Caller {
    Managed(Arc<PcInfo>),
    Native,
}

impl Walk<'_, '_> {
    pub fn run(&mut self, registers: &Registers, mut position: Position) -> JitExit {
        let (mut link, stack) = (Link::of(registers), &self.thread.sample.stack);
        let mut info = self.pc_info(link.pc, position);
        if info.is_none() && position == Position::Return {
            // The runtime handles a fault as if the instruction had called the handler.
            info = self.pc_info(link.pc, Position::Interrupted).filter(|info| info.function.is_some());
            position = if info.is_some() { Position::SyntheticReturn } else { position };
        }
        let Some(mut info) = info else { return self.give_up(link, position) };
        // The method of the funclet that the frame has called.
        let mut handled = None;
        loop {
            let function = info.function.as_ref().map(|(function, _)| &**function);
            if function.is_some_and(|function| !self.held(function, link.pc, position)) {
                return self.give_up(link, position);
            }
            // A method calls its own `finally` block, which is no call in the source.
            if handled.is_none() || handled != function.map(|function| function.body.start) {
                self.trace.push_named(Frame::new(link.pc, link.sp, position), info.frame.as_ref().unwrap_or(&UNKNOWN));
            }
            handled =
                function.map(|it| &it.body).filter(|it| it.start != it.function.addresses.start).map(|it| it.start);
            let next = match &info.function {
                Some((_, rule)) => link.caller(rule, stack).map(|link| (link, self.caller(link.pc))),
                None => self.leave_stub(link),
            };
            (link, info) = match next {
                Ok((link, Some(Caller::Managed(info)))) => (link, info),
                Ok((link, Some(Caller::Native))) => return JitExit::Caller(link.registers(stack)),
                Ok((link, None)) if pc_cache::is_managed(self.reader, link.pc) => {
                    return self.give_up(link, Position::Return);
                }
                Err(Some(address)) => return JitExit::Lacks(address),
                Ok((_, None)) | Err(None) => return JitExit::Stuck,
            };
            position = Position::Return;
        }
    }

    fn pc_info(&mut self, pc: u64, position: Position) -> Option<Arc<PcInfo>> {
        self.pc_cache
            .known(self.reader, pc, position)
            .or_else(|| self.pc_cache.read(self.reader, self.thread, pc, position))
    }

    fn caller(&mut self, pc: u64) -> Option<Caller> {
        match self.pc_cache.known(self.reader, pc, Position::Return) {
            Some(info) => Some(Caller::Managed(info)),
            None if !self.reader.process.is_code(pc) => None,
            None if self.pc_cache.is_native_call(self.reader, self.thread, pc) => Some(Caller::Native),
            None => self.pc_cache.read(self.reader, self.thread, pc, Position::Return).map(Caller::Managed),
        }
    }

    /// A stub has no frame. What it may have pushed is live data, so the lowest return address is its own.
    fn leave_stub<'l>(&mut self, link: Link<'l>) -> Result<(Link<'l>, Option<Caller>), Option<u64>> {
        for rule in &arch::STUB_RULES {
            let link = link.caller(rule, &self.thread.sample.stack)?;
            if self.reader.process.is_code(link.pc) {
                return Ok((link, self.caller(link.pc)));
            }
        }
        Err(None)
    }

    /// Whether the function that is at `pc` now can be taken to have been there at the sample's instant.
    fn held(&mut self, function: &Function, pc: u64, position: Position) -> bool {
        let time = self.thread.sample.time;
        if function.seen.spans(time) {
            return true;
        }
        let is_leaf = position == Position::Interrupted && pc == self.thread.registers.pc();
        if is_leaf && !pc_cache::has_sampled_code(self.reader, self.thread, pc) && !self.reader.has_gone() {
            self.reader.note_loss();
            return false;
        }
        let is_allowed = self.reader.known.replacements.allow(&function.seen, time);
        self.trace.is_provisional |= is_allowed && self.reader.puts_on_probation(function);
        is_allowed
    }

    /// Ends the stack with a frame whose code is not known, and so neither is its size.
    fn give_up(&mut self, link: Link<'_>, position: Position) -> JitExit {
        let can_be_freed = self.reader.area(link.pc).is_none_or(|area| area.section.is_collectible);
        if can_be_freed && self.reader.code(link.pc).is_none() && !self.reader.has_gone() {
            self.reader.note_loss();
        }
        self.trace.has_lost_frame |= can_be_freed;
        self.trace.push_named(Frame::new(link.pc, link.sp, position), &UNKNOWN);
        JitExit::Stuck
    }
}
