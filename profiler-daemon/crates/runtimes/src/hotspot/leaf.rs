//! Finds the caller of a frame that may be half built, or may have pushed registers.
//!
//! The JVM's records do not cover such a frame, so likely callers are tried in turn. Stacks are full of return addresses
//! of calls that have ended, so one counts only if the next few frames above it are sound too.

use profiler_unwind::Position;

use super::arch::{self, InterpretedFrame, Link};
use super::blob::{Place, Site};
use super::walk::{Callee, Cursor, Walk};

/// The frames that must be sound.
const CHECKED_FRAMES: usize = 3;
/// The most that is pushed beside a frame: all vector registers, and a stub's tables.
const MAX_PUSHED: u64 = 4096;
/// An adapter puts no more than this between an interpreted frame and a compiled callee, unless that has many arguments.
const MAX_ADAPTED: u64 = 24;
/// The bytes of an instruction that tell a prologue or an epilogue.
const INSTRUCTION: usize = 8;

impl Walk<'_, '_> {
    /// The error is the address of a word that the snapshot lacks, if that is why there is none.
    pub fn choose_caller(&mut self, cursor: &Cursor, callee: Callee<'_>) -> Result<Link, Option<u64>> {
        let (Cursor { link, site }, thread) = (cursor, self.thread);
        let (stack, size) = (&thread.sample.stack, site.blob.frame_size);
        let by_size = link.by_size(stack, size);
        let likeliest = match (site.place, callee) {
            (Place::Interpreter(_), _) => None,
            (Place::Call, Callee::Other) => by_size.ok(),
            _ if site.is_java() => link.by_instruction(stack, &self.instruction_at(link.pc, callee), size),
            // A safepoint's stub is entered from a poll, where no call ends.
            (_, Callee::Other) if size != 0 && site.is_safepoint_stub() => return Ok(by_size?),
            (_, Callee::Other) if size != 0 => by_size.ok(),
            _ => None,
        };
        if let Some(caller) = likeliest.filter(|caller| self.is_sound(site, *caller)) {
            return Ok(caller);
        }
        let mut likely = self.by_instructions(cursor, callee);
        if let (Callee::None(registers), false) = (callee, site.is_compiled()) {
            let in_transition = arch::callers_in_transition(registers, stack, self.reader.frames.version);
            likely.splice(if site.is_adapter() { 0..0 } else { likely.len()..likely.len() }, in_transition);
        }
        if let Some(caller) = likely.into_iter().find(|caller| self.is_sound(site, *caller)) {
            return Ok(caller);
        }
        self.search(cursor).ok_or(by_size.err().filter(|_| size != 0))
    }

    /// The start of the instruction at which a frame was interrupted.
    fn instruction_at(&self, pc: u64, callee: Callee<'_>) -> Vec<u8> {
        match (callee, self.thread.sample.code().get(..INSTRUCTION)) {
            (Callee::None(_), Some(code)) if pc == self.thread.registers.pc() => code.into(),
            (Callee::None(_), _) => self.reader.memory.bytes(pc, INSTRUCTION).unwrap_or_default(),
            _ => Vec::new(),
        }
    }

    /// The callers that the paths from a frame's address lead to. The interpreter's go through tables.
    fn by_instructions(&self, Cursor { link, site }: &Cursor, callee: Callee<'_>) -> Vec<Link> {
        if matches!(site.place, Place::Interpreter(_)) {
            return Vec::new();
        }
        let (registers, position) = match callee {
            Callee::None(registers) => (*registers, Position::Interrupted),
            _ => (link.registers(&self.thread.registers), Position::Return),
        };
        let rules = site.rules.get_or_init(|| self.thread.arch.likely_rules(&self.reader.memory, link.pc, position));
        let callers = rules.iter().filter_map(|rule| rule.caller(&registers, &self.thread.sample.stack));
        callers.map(|caller| Link::of(&caller)).filter(|caller| caller.sp > link.sp).collect()
    }

    /// The lowest return address above a frame that is sound. Unless the frame pointer leads to it, the stack is inferred.
    fn search(&mut self, Cursor { link, site }: &Cursor) -> Option<Link> {
        let stack = &self.thread.sample.stack;
        let size = if site.is_compiled() { site.blob.frame_size.saturating_sub(8) } else { 0 };
        let slots = (size..size.saturating_add(MAX_PUSHED)).step_by(8).map(|offset| link.sp.wrapping_add(offset));
        let mut callers = slots.flat_map(|slot| link.returning_at(stack, slot));
        let caller = callers.find(|caller| self.is_sound(site, *caller) && self.is_direct_caller(*caller))?;
        self.trace.searched |= !link.by_frame_pointer(stack).is_ok_and(|framed| framed.sp == caller.sp);
        Some(caller)
    }

    /// The frame pointer of an interpreted frame outlasts compiled callees, so it proves nothing of a return address.
    fn is_direct_caller(&mut self, caller: Link) -> bool {
        if !self.cursor(caller).is_some_and(|cursor| matches!(cursor.site.place, Place::Interpreter(_))) {
            return true;
        }
        let frame = InterpretedFrame::at(caller, &self.thread.sample.stack, self.reader.frames.version);
        frame
            .ok()
            .flatten()
            .is_some_and(|frame| frame.calling_sp.is_none_or(|sp| sp.abs_diff(caller.sp) <= MAX_ADAPTED))
    }

    /// Whether `link` can be the caller of the code at `callee`, and has callers itself.
    fn is_sound(&mut self, callee: &Site, mut link: Link) -> bool {
        let (arch, stack, mut is_from_java) = (self.thread.arch, &self.thread.sample.stack, callee.is_java());
        if !self.reader.layout.code_cache.contains(link.pc) {
            return !is_from_java
                && self.is_native_return(link.pc)
                && arch.may_follow_call(&self.reader.memory, link.pc);
        }
        for _ in 0..CHECKED_FRAMES {
            let Some(Cursor { site, .. }) = self.cursor(link) else { return false };
            let caller = match site.place {
                Place::Interpreter(_) => match InterpretedFrame::at(link, stack, self.reader.frames.version) {
                    Ok(Some(frame)) if self.interpreted_name(&frame, Callee::Java).is_some() => Ok(frame.caller),
                    _ => return false,
                },
                Place::Upcall => {
                    return link.by_frame_pointer(stack).is_ok_and(|caller| self.is_native_return(caller.pc));
                }
                Place::ReturnBarrier => link.by_frame_pointer(stack),
                Place::Compiled | Place::Stub if is_from_java => return false,
                // A call that has no `PcDesc` may be made with registers pushed, so nothing above it is certain.
                Place::Compiled | Place::Stub | Place::NativeWrapper if !is_from_java => {
                    return *site.follows_call.get_or_init(|| arch.may_follow_call(&self.reader.memory, link.pc));
                }
                _ => link.by_size(stack, site.blob.frame_size),
            };
            let Ok(caller) = caller else { return true };
            (link, is_from_java) = (caller, true);
        }
        true
    }
}
