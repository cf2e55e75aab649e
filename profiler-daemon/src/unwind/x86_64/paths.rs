//! Finds a frame's rule in code that has no table, by following its instructions.
//!
//! [`exits`] goes on from the frame's address to a return. That needs no symbol, and works alike in a prologue, a body,
//! an epilogue or a tail call. [`reach`] goes from a function's start to the frame, for functions that never return.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use foldhash::HashSet;
use iced_x86::{ConditionCode, Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic};

use super::machine::{Machine, is_real};
use super::{CALLEE_SAVED, FP, PC, SP};
use crate::unwind::code::{Confidence, Text};
use crate::unwind::rule::{Chain, Rule, Value};
use crate::unwind::trace::Position;

/// Unrolled numeric kernels run this far before they return. It takes about a millisecond.
const MAX_INSTRUCTIONS: u32 = 20_000;
/// Branches that wait to be followed.
const MAX_PATHS: usize = 512;
const MAX_EXITS: usize = 3;
const BLOCK: usize = 256;
const LONGEST_INSTRUCTION: usize = 15;

#[derive(Clone)]
struct Path {
    pc: u64,
    machine: Machine,
    /// The stack pointer at the last call that was passed, unless it has been set afresh.
    at_call: Option<Chain>,
    /// Whether that call was followed by what could be the start of another function.
    may_have_left: bool,
}

/// Where a path has come to.
enum Stop<'a> {
    Before(u64),
    Return(&'a Instruction),
    IndirectJump(&'a Instruction),
}

struct Explorer<'a> {
    text: &'a dyn Text,
    block: [u8; BLOCK],
    block_start: u64,
    block_length: usize,
    seen: HashSet<u64>,
    /// Paths that have passed a call wait at the back, since the call may not return.
    paths: VecDeque<Path>,
    /// Whether some path was not followed to its end.
    gave_up: bool,
}

impl<'a> Explorer<'a> {
    fn new(text: &'a dyn Text, pc: u64) -> Self {
        let paths = VecDeque::from([Path { pc, machine: Machine::new(), at_call: None, may_have_left: false }]);
        Self {
            text,
            block: [0; BLOCK],
            block_start: 0,
            block_length: 0,
            seen: HashSet::default(),
            paths,
            gave_up: false,
        }
    }

    fn decode(&mut self, pc: u64) -> Option<Instruction> {
        let mut offset = usize::try_from(pc.wrapping_sub(self.block_start)).unwrap_or(usize::MAX);
        if offset.saturating_add(LONGEST_INSTRUCTION) > self.block_length {
            (self.block_start, self.block_length, offset) = (pc, self.text.read(pc, &mut self.block), 0);
        }
        let instruction =
            Decoder::with_ip(64, self.block.get(offset..self.block_length)?, pc, DecoderOptions::NONE).decode();
        (!instruction.is_invalid()).then_some(instruction)
    }

    /// Notes that `path` stands right after a call. It returns false if that call can't return.
    fn after_call(&mut self, path: &mut Path) -> bool {
        let Some(next) = self.decode(path.pc) else { return true };
        let is_padding = next.mnemonic() == Mnemonic::Nop && (next.len() > 1 || next.next_ip().is_multiple_of(16));
        let may_be_start = is_padding || next.mnemonic() == Mnemonic::Endbr64 || path.pc.is_multiple_of(16);
        (path.at_call, path.may_have_left) = (path.machine.get(SP), may_be_start);
        next.mnemonic() != Mnemonic::Int3
    }

    /// Follows every path until `visit` has had enough.
    fn explore(&mut self, mut visit: impl FnMut(&Path, Stop<'_>) -> ControlFlow<()>) {
        let (mut factory, mut budget) = (InstructionInfoFactory::new(), MAX_INSTRUCTIONS);
        while let Some(mut path) = self.paths.pop_front() {
            loop {
                if visit(&path, Stop::Before(path.pc)).is_break() {
                    return;
                }
                budget = budget.saturating_sub(1);
                let Some(instruction) = self.decode(path.pc).filter(|_| budget > 0) else {
                    self.gave_up = true;
                    break;
                };
                path.pc = instruction.next_ip();
                let flow = if instruction.mnemonic() == Mnemonic::Syscall {
                    FlowControl::Next
                } else {
                    instruction.flow_control()
                };
                if flow != FlowControl::Next && !self.seen.insert(instruction.ip()) {
                    break;
                }
                let stop = match flow {
                    FlowControl::Next | FlowControl::XbeginXabortXend if instruction.mnemonic() != Mnemonic::Hlt => {
                        path.machine.run(&instruction, &mut factory);
                        path.may_have_left |= instruction.mnemonic() == Mnemonic::Push && path.at_call.is_some();
                        continue;
                    }
                    FlowControl::UnconditionalBranch => {
                        path.pc = instruction.near_branch_target();
                        continue;
                    }
                    FlowControl::ConditionalBranch => {
                        self.branch(&mut path, &instruction);
                        continue;
                    }
                    FlowControl::Call | FlowControl::IndirectCall => {
                        path.machine.clobber();
                        if visit(&path, Stop::Before(path.pc)).is_break() {
                            return;
                        }
                        if self.after_call(&mut path) {
                            self.paths.push_back(path);
                        }
                        break;
                    }
                    FlowControl::Return => Stop::Return(&instruction),
                    FlowControl::IndirectBranch => Stop::IndirectJump(&instruction),
                    _ => break,
                };
                self.gave_up |= flow == FlowControl::IndirectBranch;
                if visit(&path, stop).is_break() {
                    return;
                }
                break;
            }
        }
    }

    /// Goes on with the side that lies further on, where the function's end is, and keeps the other for later.
    fn branch(&mut self, path: &mut Path, instruction: &Instruction) {
        let mut other = Path { pc: instruction.near_branch_target(), ..path.clone() };
        match instruction.condition_code() {
            ConditionCode::e => other.machine.assume_equal(),
            ConditionCode::ne => path.machine.assume_equal(),
            _ => {}
        }
        if other.pc > path.pc {
            std::mem::swap(path, &mut other);
        }
        self.gave_up |= self.paths.len() >= MAX_PATHS;
        if self.paths.len() < MAX_PATHS {
            self.paths.push_front(other);
        }
    }
}

/// The rule if `path` is about to pop its return address, and then `extra` bytes of arguments.
fn leaving(path: &Path, extra: i64) -> Option<Rule> {
    let (machine, slot) = (&path.machine, path.machine.get(SP));
    let return_address = machine.load(slot).filter(is_real)?;
    // Where a count of arguments is popped too, the best that is known is the word above the return address's slot.
    let cfa = slot
        .filter(is_real)
        .and_then(|slot| slot.plus(8 + extra))
        .or_else(|| Chain { loads: return_address.loads.checked_sub(1)?, ..return_address }.plus(8))?;
    let restored = CALLEE_SAVED.into_iter().filter(|&register| machine.get(register) != Some(Chain::of(register)));
    let restored = restored
        .map(|register| (register, machine.get(register).filter(is_real).map_or(Value::Undefined, Value::Chain)));
    Some(Rule { cfa: Value::Chain(cfa), registers: restored.chain([(PC, Value::Chain(return_address))]).collect() })
}

/// The ways out of the function from `pc`, the surest first.
pub fn exits(text: &dyn Text, pc: u64, position: Position) -> Vec<(Confidence, Rule)> {
    let mut explorer = Explorer::new(text, pc);
    if position != Position::Interrupted
        && let Some(mut path) = explorer.paths.pop_front()
        && explorer.after_call(&mut path)
    {
        path.machine.clobber();
        explorer.paths.push_back(path);
    }
    let mut found: Vec<(Confidence, Rule)> = Vec::new();
    explorer.explore(|path, stop| {
        let (mut confidence, extra) = match stop {
            Stop::Before(_) => return ControlFlow::Continue(()),
            Stop::Return(instruction) => (Confidence::Returns, i64::from(instruction.stack_pointer_increment()) - 8),
            Stop::IndirectJump(jump) if path.machine.uses_table(jump, 0) => (Confidence::Doubtful, 0),
            Stop::IndirectJump(_) => (Confidence::Jumps, 0),
        };
        // Past a call that never returns lies the next function, which leaves with the stack as it was at that call.
        let height = path.at_call.zip(path.machine.get(SP)).and_then(|(at_call, sp)| sp.above(at_call));
        match height {
            Some(..0) => return ControlFlow::Continue(()),
            Some(0) if path.may_have_left || confidence != Confidence::Returns => confidence = Confidence::Doubtful,
            _ => {}
        }
        if let Some(rule) = leaving(path, extra) {
            found.retain(|known| known.1 != rule || known.0 <= confidence);
            if !found.iter().any(|known| known.1 == rule)
                && (found.len() < 4 * MAX_EXITS || confidence == Confidence::Returns)
            {
                found.push((confidence, rule));
            }
            if confidence == Confidence::Returns {
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    });
    // A path that returns says where the return address is, so jumps that disagree stay inside the function.
    if found.iter().any(|(confidence, _)| *confidence == Confidence::Returns) {
        found.retain(|(confidence, _)| *confidence == Confidence::Returns);
    }
    found.sort_by_key(|(confidence, _)| *confidence);
    found.truncate(MAX_EXITS);
    found
}

/// The rule for a state that was reached from a function's first instruction.
fn entered(machine: &Machine) -> Option<Rule> {
    let entry = Chain::of(SP);
    // Each place whose present content is known, as the frame's own registers will address it.
    let in_registers =
        || [SP, FP].into_iter().chain(CALLEE_SAVED).filter_map(|it| Some((Chain::of(it), machine.get(it)?)));
    let address_now =
        |address: Chain| in_registers().find_map(|(register, value)| register.plus(address.above(value)?));
    let in_memory =
        || machine.stores().iter().filter_map(|(address, value)| Some((address_now(*address)?.load()?, (*value)?)));
    let cfa = in_registers().chain(in_memory()).find_map(|(place, value)| place.plus(8 - value.above(entry)?))?;
    let saved = CALLEE_SAVED.into_iter().filter(|&register| machine.get(register) != Some(Chain::of(register))).map(
        |register| {
            let mut copies = machine.stores().iter().filter(|(_, value)| *value == Some(Chain::of(register)));
            let place = copies.find_map(|(address, _)| match address.above(entry) {
                Some(offset) => Some(Value::AtCfa((offset - 8).try_into().ok()?)),
                None => Some(Value::Chain(address_now(*address)?.load()?)),
            });
            (register, place.unwrap_or(Value::Undefined))
        },
    );
    Some(Rule { cfa: Value::Chain(cfa), registers: saved.chain([(PC, Value::AtCfa(-8))]).collect() })
}

/// The rule at `pc`, if a call to `function` gets there. Otherwise, whether every path was followed.
pub fn reach(text: &dyn Text, function: u64, pc: u64) -> Result<Rule, bool> {
    let (mut explorer, mut found) = (Explorer::new(text, function), None);
    explorer.explore(|path, stop| match stop {
        Stop::Before(here) if here == pc => {
            found = Some(entered(&path.machine));
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    found.ok_or(!explorer.gave_up)?.ok_or(false)
}
