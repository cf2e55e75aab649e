//! Goes through a run of V8's frames, and names them.

use std::sync::Arc;

use profiler_model::Location;
use profiler_unwind::{Frame, JitExit, Position, Registers, Thread, Trace};

use super::arch::{self, BYTECODE, BYTECODE_OFFSET, FP, Frameless};
use super::code::Content;
use super::frame::{self, BytecodeFrame};
use super::frame_state::FrameState;
use super::function::Shared;
use super::functions::{Bytecode, Functions};
use super::heap::smi;
use super::reader::{PcInfo, Reader, UNKNOWN, WRAPPER};
use crate::jit::proof::Seen;

/// The frames above an unknown function whose scripts are searched for it.
const MAX_NEIGHBOURS: usize = 16;

pub struct Walk<'a, 'r> {
    pub reader: &'a mut Reader<'r>,
    pub thread: &'a Thread<'a>,
    pub trace: &'a mut Trace,
    /// Those of the frame that the walk is at.
    pub registers: Registers,
    pub position: Position,
}

/// What a frame turns out to be.
enum Leaf {
    Built,
    /// With its caller's address, stack pointer and frame pointer.
    Frameless([u64; 3]),
    /// It has no frame, and no return address is to be found.
    Lost,
}

/// The end of baseline code's prologue, which has a builtin make the frame.
fn prologue_end(info: &PcInfo) -> Option<u64> {
    let code = info.code.as_ref()?;
    let Content::Baseline { prologue_end, .. } = code.content else { return None };
    code.instructions.start.checked_add(prologue_end.into())
}

impl Walk<'_, '_> {
    /// It goes on for as long as callers are known to be V8's. Only the unwinder can tell that of a new address.
    pub fn run(&mut self) -> JitExit {
        let pc = self.registers.pc();
        let mut info = self.reader.pc_info(pc, self.position != Position::Interrupted);
        if info.is_builtin.get().is_none() && info.code.is_none() && !self.reader.process.is_generated(pc) {
            let _ = info.is_builtin.set(());
        }
        loop {
            self.reader.make_room();
            if let Err(missing) = self.step(&info) {
                return missing.map_or(JitExit::Stuck, JitExit::Lacks);
            }
            info = match self.reader.known_pc(self.registers.pc(), true) {
                Some(info) => info,
                None if self.reader.process.is_code(self.registers.pc()) => return JitExit::Caller(self.registers),
                None => return JitExit::Stuck,
            };
        }
    }

    /// Adds a frame, and moves on to its caller. That is higher on the stack, unless the frame was interrupted.
    /// The error is the address of a word that the snapshot lacks, if that is why there is none.
    fn step(&mut self, info: &PcInfo) -> Result<(), Option<u64>> {
        let (sp, fp) = (self.registers.sp(), self.registers.get(FP).unwrap_or(0));
        let frameless = match self.leaf(info, fp) {
            Leaf::Built => None,
            Leaf::Frameless(caller) => Some(caller),
            Leaf::Lost => {
                self.push(info, None);
                return Err(None);
            }
        };
        self.push(info, Some(fp).filter(|_| frameless.is_none()));
        let is_regexp = info.code.as_ref().is_some_and(|code| matches!(code.content, Content::RegExp));
        let [pc, sp, fp] = match (frameless, frame::caller(fp, &self.thread.sample.stack, is_regexp)) {
            (Some(caller), _) => caller,
            (None, Ok(caller)) if fp >= sp && caller[1] > fp => caller,
            (None, Err(address)) if fp >= sp => return Err(Some(address)),
            _ => return Err(None),
        };
        let sp = self.native_callers_sp(info, pc).unwrap_or(sp);
        let live = [BYTECODE, BYTECODE_OFFSET].map(|it| (it, self.registers.get(it).filter(|_| frameless.is_some())));
        self.registers.keep_only(pc, sp);
        self.registers.set(FP, Some(fp));
        live.into_iter().for_each(|(register, value)| self.registers.set(register, value));
        self.position = Position::Return;
        Ok(())
    }

    /// All code in V8's file that has no table comes here, also OpenSSL's and other assembly. Where that keeps more above its
    /// return address, only the way to its return tells the stack pointer, which a native caller needs.
    fn native_callers_sp(&mut self, info: &PcInfo, return_address: u64) -> Option<u64> {
        let return_address = self.registers.address(return_address);
        if arch::RETURN_ADDRESS_IS_TOPMOST
            || info.is_builtin.get().is_none()
            || self.reader.known_pc(return_address, true).is_some()
            || self.reader.process.is_generated(return_address)
        {
            return None;
        }
        let (thread, memory) = (self.thread, &self.reader.heap.memory);
        let rules = info.rules.get_or_init(|| thread.arch.likely_rules(memory, self.registers.pc(), self.position));
        let mut callers = rules.iter().filter_map(|rule| rule.caller(&self.registers, &thread.sample.stack));
        Some(callers.find(|caller| caller.pc() == return_address)?.sp()).filter(|&sp| sp > self.registers.sp())
    }

    /// The state of the frame. It is kept, unless the code is of a kind that is replaced unseen.
    fn state(&self, info: &PcInfo) -> Option<FrameState<Frameless>> {
        let (pc, thread) = (self.registers.pc(), self.thread);
        info.state.get().copied().or_else(|| {
            let text = self.reader.heap.memory.with_sampled(thread.registers.pc(), thread.sample.code());
            let is_kept = info.code.is_some() || !self.reader.process.is_generated(pc);
            arch::frame_state(&text, pc, self.position != Position::Interrupted)
                .inspect(|state| _ = is_kept.then(|| info.state.set(*state)))
        })
    }

    fn leaf(&mut self, info: &PcInfo, fp: u64) -> Leaf {
        let (pc, has_called) = (self.registers.pc(), self.position != Position::Interrupted);
        let frameless = match (self.state(info), prologue_end(info)) {
            // Baseline code jumps to a builtin that removes its frame.
            (_, Some(end)) if pc >= end => return Leaf::Built,
            (Some(FrameState::Absent(frameless)), _) => frameless,
            (_, Some(_)) if arch::BASELINE_CALLS_WITHOUT_FRAME && !has_called && self.at_return(pc).is_none() => {
                Frameless::AT_ENTRY
            }
            _ => return Leaf::Built,
        };
        let (registers, stack, mut is_in_prologue) = (self.registers, &self.thread.sample.stack, false);
        for (address, sp) in frameless.return_addresses(&registers, stack) {
            match self.at_return(address).map(|caller| prologue_end(&caller).is_some_and(|end| address <= end)) {
                None => {}
                Some(true) => is_in_prologue = true,
                Some(false) if sp == fp.wrapping_add(16) => return Leaf::Built,
                Some(false) if has_called && sp <= registers.sp() => {}
                Some(false) => return Leaf::Frameless([address, sp, fp]),
            }
        }
        // The builtin that makes a baseline frame returns with it in place, and all paths may have ended in a `switch`.
        if is_in_prologue || info.code.is_some() || frame::stub_frame(fp, stack).is_some() {
            Leaf::Built
        } else {
            Leaf::Lost
        }
    }

    /// What is at a word, if that is a return address.
    fn at_return(&mut self, address: u64) -> Option<Arc<PcInfo>> {
        let info = self.reader.process.is_code(address).then(|| self.reader.pc_info(address, true))?;
        let follows_call = || self.thread.arch.may_follow_call(&self.reader.heap.memory, address);
        (*info.follows_call.get_or_init(follows_call)).then_some(info)
    }

    /// Adds the frame, with those inlined into it. `fp` is its own frame pointer, if it has one.
    fn push(&mut self, info: &PcInfo, fp: Option<u64>) {
        let (pc, sp) = (self.registers.pc(), self.registers.sp());
        let may_have_bytecode = !info.code.as_ref().is_some_and(|code| matches!(code.content, Content::Optimized(_)));
        let frame = fp.filter(|_| may_have_bytecode);
        let frame = frame.and_then(|fp| Some((fp, BytecodeFrame::at(sp, fp, &self.thread.sample.stack)?)));
        match (info.code.as_deref().map(|code| (code, &code.content)), frame) {
            (Some((code, Content::Optimized(_) | Content::RegExp)), _) if !self.held(&code.seen) => self.push_lost(),
            // Nothing is inlined into a prologue or an epilogue.
            (Some((_, Content::Optimized(_))), _) if fp.is_none() => self.push_named(info.frames.last()),
            (Some((_, Content::Optimized(_) | Content::RegExp)), _) => self.push_named(&info.frames),
            (Some((code, Content::Baseline { ends, .. })), Some((fp, frame))) => {
                let offset = (pc - code.instructions.start) as u32 + u32::from(self.position == Position::Interrupted);
                let bytecode = ends.get(ends.partition_point(|(end, _)| *end < offset));
                self.push_bytecode(fp, &frame, bytecode.map(|(_, offset)| *offset).filter(|_| self.held(&code.seen)));
            }
            // Its time goes to its caller.
            (Some((_, Content::Baseline { .. } | Content::InterpreterEntry)), None) => {}
            (_, Some((fp, frame))) if self.is_interpreter(info, &frame) => {
                let live = self
                    .registers
                    .get(BYTECODE_OFFSET)
                    .filter(|_| self.registers.get(BYTECODE) == Some(frame.bytecode));
                let offset =
                    live.filter(|_| self.position != Position::Interrupted).or(smi(frame.offset).map(|it| it as u64));
                // It counts from the pointer to the bytecode's object.
                let offset = offset.and_then(|offset| offset.checked_sub(self.reader.heap.layout.bytecode_start - 1));
                self.push_bytecode(fp, &frame, offset.and_then(|offset| offset.try_into().ok()));
            }
            (Some((_, Content::InterpreterEntry)), _) => self.push_lost(),
            (Some(_), _) => self.push_named(&info.frames),
            (None, _) if !info.frames.is_empty() => self.push_lost(),
            _ => {
                let is_generated = info.is_builtin.get().is_none() && self.reader.process.is_generated(pc);
                match is_generated.then(|| self.wasm_name(fp)).flatten() {
                    Some(name) => self.push_named([&name]),
                    None => {
                        self.trace.has_generated_code |= is_generated;
                        self.trace.frames.push(Frame::new(pc, sp, self.position));
                    }
                }
            }
        }
    }

    fn wasm_name(&mut self, fp: Option<u64>) -> Option<Arc<Location>> {
        let (Reader { heap, known, now, .. }, stack) = (&mut *self.reader, &self.thread.sample.stack);
        let frame = fp.filter(|&fp| fp > self.registers.sp()).and_then(|fp| frame::stub_frame(fp, stack));
        if frame.is_some_and(|(kind, _)| heap.layout.wasm.as_ref().is_some_and(|wasm| kind == wasm.import_frame)) {
            return Some(WRAPPER.clone());
        }
        let address = Frame::new(self.registers.pc(), 0, self.position).address();
        let Functions { replacements, account, .. } = &mut known.functions;
        let function = known.wasm.function(*heap, (address, frame.map(|(_, it)| it)), (replacements, account), *now)?;
        self.trace.has_lost_frame |= !self.held(&function.seen);
        Some(if self.held(&function.seen) { &function.frame } else { &*UNKNOWN }.clone())
    }

    fn held(&self, seen: &Seen) -> bool {
        self.reader.known.functions.replacements.allow(seen, self.thread.sample.time)
    }

    /// Other builtins have frames like the interpreter's, and may have its dead words in them. So an address is the
    /// interpreter's once a frame there has had a closure of its very bytecode.
    fn is_interpreter(&mut self, info: &PcInfo, frame: &BytecodeFrame) -> bool {
        if info.code.as_ref().is_some_and(|code| matches!(code.content, Content::InterpreterEntry)) {
            return smi(frame.offset).is_some();
        }
        let heap = self.reader.heap;
        if info.is_interpreter.get().is_none()
            && let Some(shared) =
                heap.word(frame.hints[0], heap.layout.function_shared).and_then(|it| Shared::read(heap, it))
            && shared.bytecode(heap) == Some(frame.bytecode)
        {
            let _ = info.is_interpreter.set(());
        }
        info.is_interpreter.get().is_some() && smi(frame.offset).is_some()
    }

    fn push_bytecode(&mut self, fp: u64, frame: &BytecodeFrame, offset: Option<u32>) {
        match self.bytecode(fp, frame).filter(|bytecode| self.held(&bytecode.seen)) {
            Some(it) => self.push_named([offset.map_or(&it.frames.entry, |offset| it.frames.at(offset))]),
            None => self.push_lost(),
        }
    }

    fn bytecode(&mut self, fp: u64, frame: &BytecodeFrame) -> Option<Arc<Bytecode>> {
        let (heap, now, functions) = (self.reader.heap, self.reader.now, &mut self.reader.known.functions);
        let stack = &self.thread.sample.stack;
        functions.of_frame(heap, (frame.bytecode, frame.hints), self.thread.sample.time, now).or_else(|| {
            let above = std::iter::successors(stack.word(fp), |&fp| stack.word(fp)).take(MAX_NEIGHBOURS);
            let neighbours: Vec<_> = above.filter_map(|fp| Some(BytecodeFrame::at(0, fp, stack)?.bytecode)).collect();
            functions.by_search(heap, frame.bytecode, &neighbours, now)
        })
    }

    fn push_lost(&mut self) {
        self.trace.has_lost_frame = true;
        self.push_named([&*UNKNOWN]);
    }

    fn push_named<'n>(&mut self, names: impl IntoIterator<Item = &'n Arc<Location>>) {
        self.trace.push_inlined(Frame::new(self.registers.pc(), self.registers.sp(), self.position), names);
    }
}
