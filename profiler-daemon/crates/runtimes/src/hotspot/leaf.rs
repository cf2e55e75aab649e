//! Finds the caller of a frame that may be half built, or may have pushed registers.
//!
//! The JVM's records do not cover such a frame, so likely callers are tried in turn. Stacks are full of return addresses
//! of calls that have ended, and chains of those look sound. So the order is by what proves most, and a frame's
//! instructions come before any guess.

use profiler_unwind::{Position, Registers};

use super::arch::{self, MAX_ADAPTED, Steps};
use super::frame::InterpretedFrame;
use super::link::Link;
use super::pc_info::{PcInfo, Place};
use super::stubs::Codelet;
use super::walk::{Callee, Cursor, Walk};

/// The frames that must be sound.
const CHECKED_FRAMES: usize = 3;
/// The most that is pushed beside a frame: all vector registers, and a stub's tables.
const MAX_PUSHED: u64 = 4096;

impl Walk<'_, '_> {
    /// The error is the address of a word that the snapshot lacks, if that is why there is none.
    pub fn choose_caller(&mut self, cursor: &Cursor, callee: Callee<'_>) -> Result<Link, Option<u64>> {
        let (Cursor { link, info }, has_called) = (cursor, !matches!(callee, Callee::None(_)));
        let (size, stack) = (info.blob.frame_size, &self.thread.sample.stack);
        let pushed = if let Callee::Native(_) = callee { arch::pushed_for_native_call(*link, stack) } else { 0 };
        let by_size = link.by_size(stack, size.saturating_add(pushed));
        let likeliest = match info.place {
            Place::Interpreter(_) => None,
            Place::Call | Place::NativeWrapper if has_called => by_size.ok(),
            _ if info.is_java() => self.by_next_instructions(cursor, callee),
            // It is entered from a poll, where no call ends.
            _ if has_called && info.blob.is_safepoint_stub() => return Ok(by_size?),
            _ => by_size.ok().filter(|_| has_called && size != 0),
        };
        if let Some(caller) = likeliest.filter(|caller| self.is_sound(info, *caller)) {
            return Ok(caller);
        }
        let by_paths = self.by_paths(cursor, callee);
        // Where two ways agree, it is the frames above that can't be read any more.
        let agreed = likeliest.filter(|caller| by_paths.first().is_some_and(|other| other.sp == caller.sp));
        agreed
            .or_else(|| by_paths.into_iter().find(|caller| self.is_sound(info, *caller)))
            .or_else(|| self.by_registers(cursor, callee))
            .or_else(|| self.search(cursor))
            .ok_or(by_size.err().filter(|_| size != 0))
    }

    /// All that are known of a frame.
    fn registers(&self, link: Link, callee: Callee<'_>) -> Registers {
        match callee {
            Callee::None(registers) | Callee::Native(registers) => *registers,
            Callee::Java | Callee::Stub => link.registers(&self.thread.registers),
        }
    }

    /// The caller of compiled code, given its frame's size and what it is about to push and pop.
    fn by_next_instructions(&self, Cursor { link, info }: &Cursor, callee: Callee<'_>) -> Option<Link> {
        let has_called = !matches!(callee, Callee::None(_));
        let steps =
            info.steps.get_or_init(|| Steps::read(self.thread, self.reader.memory, &info.blob, link.pc, has_called));
        steps.caller(*link, &self.registers(*link, callee), &self.thread.sample.stack, &info.blob)
    }

    /// The callers that the paths from a frame's address lead to. The interpreter's go through tables.
    fn by_paths(&self, Cursor { link, info }: &Cursor, callee: Callee<'_>) -> Vec<Link> {
        if matches!(info.place, Place::Interpreter(_)) || !arch::ADAPTERS_HAVE_PATHS && info.blob.is_adapter() {
            return Vec::new();
        }
        let (registers, position) = (self.registers(*link, callee), callee.position());
        let rules = info.rules.get_or_init(|| self.thread.arch.likely_rules(&self.reader.memory, link.pc, position));
        let (stack, mut callers) = (&self.thread.sample.stack, Vec::new());
        for at_end in rules.iter().filter_map(|rule| rule.caller(&registers, stack)) {
            callers.extend(arch::caller_past_jump(&info.blob, &at_end, stack).into_iter().chain([Link::of(&at_end)]));
        }
        callers.retain(|caller| caller.sp.wrapping_sub(link.sp) <= MAX_PUSHED.saturating_add(info.blob.frame_size));
        callers
    }

    /// The caller of a frame that holds its return address, or its caller's stack pointer, in a register.
    fn by_registers(&mut self, Cursor { link, info }: &Cursor, callee: Callee<'_>) -> Option<Link> {
        let (registers, stack) = (&self.registers(*link, callee), &self.thread.sample.stack);
        let callers = match info.place {
            Place::Interpreter(_) => arch::callers_of_interpreter(registers, stack, self.reader.frames.version),
            _ if info.blob.is_adapter() => {
                arch::callers_of_adapter(registers, stack, &self.reader.memory, self.reader.frames.version)
            }
            _ => return None,
        };
        callers.into_iter().find(|caller| self.is_sound_guess(info, *caller))
    }

    /// A stub's caller by its frame pointer, or compiled code's by the lowest return address whose call leads to it.
    fn search(&mut self, Cursor { link, info }: &Cursor) -> Option<Link> {
        let stack = &self.thread.sample.stack;
        if info.nmethod().is_none() {
            // The frame pointer of an interpreted frame outlasts its compiled callees.
            let is_own = link.fp.checked_sub(link.sp)? < MAX_PUSHED && self.interpreted(*link).is_none();
            let caller =
                link.by_frame_pointer(stack).ok().filter(|_| is_own && !matches!(info.place, Place::Interpreter(_)))?;
            return self.is_sound_guess(info, caller).then_some(caller);
        }
        let sizes = (0..MAX_PUSHED).step_by(8).map(|pushed| pushed.saturating_add(info.blob.frame_size));
        let mut callers = sizes.filter_map(|size| link.by_size(stack, size).ok());
        let caller = callers.find(|caller| self.is_sound(info, *caller) && self.calls(*caller, info))?;
        self.trace.searched = true;
        Some(caller)
    }

    /// Whether `caller` is in a direct call of the code at `callee`.
    fn calls(&self, caller: Link, callee: &PcInfo) -> bool {
        let target = self.thread.arch.call_target(&self.reader.memory, caller.pc);
        target.is_some_and(|target| callee.blob.addresses.contains(&target))
    }

    /// The same as [`Self::is_sound`], for a guess. The frame pointer of an interpreted frame outlasts its compiled
    /// callees, so that frame must also have made its call with about this stack pointer.
    fn is_sound_guess(&mut self, callee: &PcInfo, caller: Link) -> bool {
        let is_interpreted =
            self.cursor(caller, Position::Return).is_some_and(|it| matches!(it.info.place, Place::Interpreter(_)));
        let calling_sp =
            if is_interpreted { self.interpreted(caller).and_then(|frame| frame.calling_sp) } else { None };
        calling_sp.is_none_or(|sp| sp.abs_diff(caller.sp) <= MAX_ADAPTED) && self.is_sound(callee, caller)
    }

    /// The interpreted frame at a frame pointer, if there is one.
    fn interpreted(&mut self, link: Link) -> Option<InterpretedFrame> {
        let frame = InterpretedFrame::at(link, &self.thread.sample.stack, self.reader.frames.version).ok()??;
        self.interpreted_name(&frame, Callee::Java).map(|_| frame)
    }

    /// Whether `link` can be the caller of the code at `callee`, and has callers itself.
    fn is_sound(&mut self, callee: &PcInfo, mut link: Link) -> bool {
        let (arch, stack, mut is_from_java) =
            (self.thread.arch, &self.thread.sample.stack, callee.is_java() || callee.blob.is_adapter());
        if !self.reader.layout.code_cache.contains(link.pc) {
            let may_return = !is_from_java && self.process.is_code(link.pc);
            return may_return && arch.may_follow_call(&self.reader.memory, link.pc);
        }
        for _ in 0..CHECKED_FRAMES {
            let Some(Cursor { info, .. }) = self.cursor(link, Position::Return) else { return false };
            let follows_call = || *info.follows_call.get_or_init(|| arch.may_follow_call(&self.reader.memory, link.pc));
            let caller = match info.place {
                // The entry of an intrinsic calls its stub with no frame of its own.
                Place::Interpreter(Codelet::Boundary) if !is_from_java && follows_call() => return true,
                Place::Interpreter(_) => match self.interpreted(link) {
                    Some(frame) => Ok(frame.caller),
                    None => return false,
                },
                Place::Upcall => return link.by_frame_pointer(stack).is_ok_and(|it| self.process.is_code(it.pc)),
                Place::ReturnBarrier => link.by_frame_pointer(stack),
                Place::Compiled | Place::Stub if is_from_java || !follows_call() => return false,
                // A call that has no `PcDesc` may be made with registers pushed, so nothing above it is certain.
                Place::Compiled | Place::Stub => return true,
                _ => link.by_size(stack, info.blob.frame_size),
            };
            let Ok(caller) = caller else { return true };
            (link, is_from_java) = (caller, info.is_java());
        }
        true
    }
}
