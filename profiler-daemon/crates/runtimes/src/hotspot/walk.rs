//! Goes through a run of the JVM's frames, and names them.
//!
//! A frame that has called a Java method is whole, so its caller is certain. The innermost one may be half built, or have
//! pushed registers. Its caller is [chosen](super::leaf) among the likely ones.

use std::sync::{Arc, LazyLock};

use profiler_model::{FrameKind, Location};
use profiler_unwind::{Frame, JitExit, Position, Registers, Thread, Trace};

use super::arch::{self, BYTECODE_POINTER};
use super::frame::InterpretedFrame;
use super::link::Link;
use super::pc_info::{PcInfo, Place};
use super::reader::Reader;
use super::stubs::Codelet;
use crate::plugin::ProcessReader;

/// Inlined frames take no stack, so the snapshot's size does not bound them.
const MAX_FRAMES: usize = 256 * 1024;
/// Code that a sample has brought is taken to be that in memory if no more bytes differ. Calls are patched as they run.
const MAX_PATCHED: usize = 16;

/// A frame of which it is not known what it was at the sample's instant.
static UNKNOWN: LazyLock<Arc<Location>> = LazyLock::new(|| Arc::new(Location::named(FrameKind::Java, "[java]")));

pub struct Walk<'a, 'r> {
    pub reader: &'a mut Reader<'r>,
    pub process: &'a dyn ProcessReader,
    pub thread: &'a Thread<'a>,
    pub trace: &'a mut Trace,
}

/// A frame in the code cache.
pub struct Cursor {
    pub link: Link,
    pub info: Arc<PcInfo>,
}

/// What a frame has called, which tells how much is certain of it.
#[derive(Clone, Copy)]
pub enum Callee<'a> {
    Java,
    Stub,
    /// Native code, which has kept these registers for it.
    Native(&'a Registers),
    /// Nothing: it was interrupted, with these registers.
    None(&'a Registers),
}

impl Callee<'_> {
    /// What the address of the frame that has called it is.
    pub fn position(self) -> Position {
        if let Self::None(_) = self { Position::Interrupted } else { Position::Return }
    }
}

impl Walk<'_, '_> {
    pub fn run(&mut self, registers: &Registers, position: Position) -> JitExit {
        let mut link = Link::of(registers);
        let mut callee =
            if position == Position::Interrupted { Callee::None(registers) } else { Callee::Native(registers) };
        while self.reader.layout.code_cache.contains(link.pc) {
            let Some(cursor) = self.cursor(link, callee.position()).filter(|cursor| self.fits(cursor, callee)) else {
                self.push(link, callee, None);
                return JitExit::Stuck;
            };
            match self.step(&cursor, callee) {
                Ok((caller, _)) if caller.sp < link.sp.saturating_add(matches!(callee, Callee::Java).into()) => {
                    return JitExit::Stuck;
                }
                Ok(next) if self.trace.frames.len() < MAX_FRAMES => (link, callee) = next,
                Err(Some(address)) if address >= link.sp => return JitExit::Lacks(address),
                _ => return JitExit::Stuck,
            }
        }
        if self.process.is_code(link.pc) { JitExit::Caller(link.registers(registers)) } else { JitExit::Stuck }
    }

    /// The frame that has these registers. One that waits to be deoptimized gets the address that it had before.
    pub fn cursor(&mut self, mut link: Link, position: Position) -> Option<Cursor> {
        let mut info = self.reader.pc_info(self.thread.arch, link.pc, position == Position::Return)?;
        if let Place::DeoptHandler(offset) = info.place
            && let Some(pc) = self.thread.sample.stack.word(link.sp.wrapping_add(offset))
            && info.blob.addresses.contains(&pc)
        {
            (link.pc, info) = (pc, self.reader.pc_info(self.thread.arch, pc, true)?);
        }
        Some(Cursor { link, info })
    }

    /// Whether the sample agrees with what the code cache has now.
    fn fits(&self, Cursor { link, info }: &Cursor, callee: Callee<'_>) -> bool {
        let sampled = self.thread.sample.code();
        let is_same_code = || {
            let now = self.reader.memory.bytes(link.pc, sampled.len()).unwrap_or_default();
            sampled.iter().zip(now).filter(|(then, now)| *then != now).count() <= MAX_PATCHED
        };
        match callee {
            Callee::Java => info.takes_java_returns(),
            _ if link.pc != self.thread.registers.pc() || info.blob.seen.spans(self.thread.sample.time) => true,
            _ => is_same_code(),
        }
    }

    /// Adds a frame, and gives its caller. The error is the address of a word that the snapshot lacks, if that is why not.
    fn step(&mut self, cursor: &Cursor, callee: Callee<'_>) -> Result<(Link, Callee<'static>), Option<u64>> {
        let (Cursor { link, info }, stack) = (cursor, &self.thread.sample.stack);
        match (info.place, callee) {
            (Place::Interpreter(codelet), _) => return self.step_interpreted(cursor, codelet, callee),
            (Place::ReturnBarrier, Callee::Java) => {
                self.trace.frames.push(Frame::GAP);
                self.trace.searched = true;
                return Ok((link.by_frame_pointer(stack)?, Callee::Java));
            }
            _ => {}
        }
        let caller = match (info.place, callee) {
            (Place::Upcall, Callee::Java) => link.by_frame_pointer(stack).map_err(Some),
            (_, Callee::Java) => link.by_size(stack, info.blob.frame_size).map_err(Some),
            _ => self.choose_caller(cursor, callee),
        };
        let names = info.frames.as_deref().filter(|_| self.reader.held_at(&info.blob.seen, self.thread.sample.time));
        let is_whole = caller.map_or(true, |caller| caller.sp.wrapping_sub(link.sp) >= info.blob.frame_size);
        let names = names.map(|names| match info.nmethod() {
            // The frame is that of the call which has led to this stub.
            Some(nmethod) if !is_whole && link.pc >= nmethod.call_stubs => &[],
            // Nothing is inlined into a prologue or an epilogue.
            Some(_) if !is_whole => &names[names.len().saturating_sub(1)..],
            _ => names,
        });
        self.push(*link, callee, names);
        Ok((caller?, if info.is_java() { Callee::Java } else { Callee::Stub }))
    }

    fn step_interpreted(
        &mut self,
        cursor: &Cursor,
        codelet: Codelet,
        callee: Callee<'_>,
    ) -> Result<(Link, Callee<'static>), Option<u64>> {
        let (stack, version) = (&self.thread.sample.stack, self.reader.frames.version);
        let is_certain = codelet == Codelet::Inside || matches!(callee, Callee::Java);
        let (frame, name) = match InterpretedFrame::at(cursor.link, stack, version) {
            _ if !is_certain && matches!(callee, Callee::None(it) if arch::is_unfilled(it, stack, version)) => {
                (None, None)
            }
            Ok(Some(frame)) if is_certain || frame.calling_sp.is_none() => {
                let name = self.interpreted_name(&frame, callee);
                (Some(frame).filter(|_| is_certain || name.is_some()), name)
            }
            Err(address) if is_certain => return Err(Some(address)),
            _ => (None, None),
        };
        if frame.is_none() && !is_certain {
            // The frame pointer is not this method's, so the time goes to its caller.
            return Ok((self.choose_caller(cursor, callee)?, Callee::Java));
        }
        self.push(cursor.link, callee, name.as_ref().map(std::slice::from_ref));
        Ok((frame.ok_or(None)?.caller, Callee::Java))
    }

    /// It is `None` unless the frame's method has its bytecode pointer.
    pub fn interpreted_name(&mut self, frame: &InterpretedFrame, callee: Callee<'_>) -> Option<Arc<Location>> {
        let method = self.reader.method(frame.method)?;
        let saved = method.frame_at_pointer(frame.bytecode_pointer)?;
        let live = if let Callee::None(registers) = callee { registers.get(BYTECODE_POINTER) } else { None };
        let name = live.and_then(|pointer| method.frame_at_pointer(pointer)).unwrap_or(saved);
        let has_held = self.reader.held_at(&method.seen, self.thread.sample.time);
        self.trace.has_lost_frame |= !has_held;
        Some(if has_held { name } else { &*UNKNOWN }.clone())
    }

    /// Adds a frame for each of the names, or one that is unknown.
    fn push(&mut self, link: Link, callee: Callee<'_>, names: Option<&[Arc<Location>]>) {
        self.trace.has_lost_frame |= names.is_none();
        let names = names.unwrap_or(std::slice::from_ref(&*UNKNOWN));
        self.trace.push_inlined(Frame::new(link.pc, link.sp, callee.position()), names);
    }
}
