//! Follows the paths through some code, the likeliest first, and runs each on a symbolic machine.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use foldhash::HashSet;

use super::isa::{Condition, Flow, Isa};
use super::machine::{Machine, Symbol};
use crate::chain::Chain;
use crate::instructions::Text;

/// Unrolled numeric kernels run this far before they return. It takes about a millisecond.
const MAX_INSTRUCTIONS: u32 = 20_000;
/// Branches that wait to be followed.
const MAX_PATHS: usize = 512;
const BLOCK: usize = 256;

/// Why a path may be one that the thread can't take.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// There is no reason.
    None,
    /// It has passed a call that looks like one to `abort`. What follows that may belong to any function.
    MayNotReturn,
    /// It goes on after a jump through a pointer, where the first case stands if that was a `switch`.
    Guessed,
}

/// One way through the code, so far.
#[derive(Clone)]
pub struct Path<I: Isa> {
    pc: u64,
    pub machine: Machine<I>,
    /// The stack pointer at the call after which the path may have left its function, or else at the last call.
    pub at_call: Option<Chain>,
    /// Whether that call was followed by what could be the start of another function.
    pub may_have_left: bool,
    /// An earlier `at_call` of that kind, to which the stack pointer has since had no known relation.
    pub at_earlier_call: Symbol,
    pub doubt: Doubt,
    /// Whether it has done nothing but load constants since a branch. So does a path that reports a failed check.
    is_bare: bool,
}

/// Where a path has come to.
pub enum Stop<'a, I: Isa> {
    Before(u64),
    /// A return or an indirect jump, and its address.
    Leaving(&'a I::Instruction, u64),
}

/// The paths that are yet to be followed.
pub struct Explorer<'a, I: Isa> {
    text: &'a dyn Text,
    block: [u8; BLOCK],
    block_start: u64,
    block_length: usize,
    /// The jumps that were passed. A path whose link register is dead may be one that can't be taken, so it counts apart.
    seen: [HashSet<u64>; 2],
    /// Paths that have passed a call wait at the back, since the call may not return.
    paths: VecDeque<Path<I>>,
    /// Those that are in doubt wait until there are no others.
    doubted: VecDeque<Path<I>>,
    /// Whether to follow paths that are [`Doubt::Guessed`].
    pub guesses: bool,
    /// Whether some path was not followed to its end.
    pub gave_up: bool,
}

impl<'a, I: Isa> Explorer<'a, I> {
    /// Starts at `pc`, in the state of `machine`.
    pub fn new(text: &'a dyn Text, pc: u64, machine: Machine<I>) -> Self {
        let path = Path {
            pc,
            machine,
            at_call: None,
            may_have_left: false,
            at_earlier_call: None,
            doubt: Doubt::None,
            is_bare: false,
        };
        Self {
            text,
            block: [0; BLOCK],
            block_start: 0,
            block_length: 0,
            seen: Default::default(),
            paths: VecDeque::from([path]),
            doubted: VecDeque::new(),
            guesses: false,
            gave_up: false,
        }
    }

    fn decode(&mut self, pc: u64) -> Option<(I::Instruction, u64)> {
        let mut offset = usize::try_from(pc.wrapping_sub(self.block_start)).unwrap_or(usize::MAX);
        if offset.saturating_add(I::LONGEST) > self.block_length {
            (self.block_start, self.block_length, offset) = (pc, self.text.read(pc, &mut self.block), 0);
        }
        I::decode(self.block.get(offset..self.block_length)?, pc)
    }

    /// Takes the start for a return address.
    pub fn start_after_call(&mut self) {
        if let Some(mut path) = self.paths.pop_front() {
            path.machine.clobber();
            self.after_call(path);
        }
    }

    /// Queues a path that stands right after a call, unless that call can't return.
    fn after_call(&mut self, mut path: Path<I>) {
        let next = self.decode(path.pc).map(|(instruction, _)| instruction);
        let (after, sp) = (I::after_call(self.text, path.pc, next.as_ref()), path.machine.get(I::SP));
        // The function that the path may have run into makes calls of its own.
        if !path.may_have_left || path.at_call.zip(sp).and_then(|(at, sp)| at.above(sp)).is_none() {
            path.at_earlier_call = path.at_earlier_call.or(path.at_call.filter(|_| path.may_have_left));
            (path.at_call, path.may_have_left) = (sp, after.may_be_start);
        }
        if after.is_foreign {
            return;
        }
        if path.is_bare && !after.uses_result && path.doubt == Doubt::None {
            path.doubt = Doubt::MayNotReturn;
            self.doubted.push_front(path);
        } else {
            self.paths.push_back(path);
        }
    }

    /// Follows every path until `visit` has had enough.
    pub fn explore(&mut self, mut visit: impl FnMut(&Path<I>, Stop<'_, I>) -> ControlFlow<()>) {
        let (mut scratch, mut budget) = (I::scratch(), MAX_INSTRUCTIONS);
        while let Some(mut path) = self.paths.pop_front().or_else(|| self.doubted.pop_front()) {
            loop {
                let pc = path.pc;
                if visit(&path, Stop::Before(pc)).is_break() {
                    return;
                }
                budget = budget.saturating_sub(1);
                let Some((instruction, length)) = self.decode(pc).filter(|_| budget > 0) else {
                    self.gave_up = true;
                    break;
                };
                path.pc = pc.wrapping_add(length);
                let flow = I::flow(&instruction);
                if flow != Flow::Next && !self.seen[usize::from(path.machine.has_dead_link())].insert(pc) {
                    break;
                }
                match flow {
                    Flow::Next => {
                        I::run(&mut path.machine, &instruction, &mut scratch);
                        if path.machine.has_saved_dead_link {
                            break;
                        }
                        path.is_bare &= I::loads_constant(&instruction);
                        path.may_have_left |= I::may_open_frame(&instruction) && path.at_call.is_some();
                    }
                    Flow::Jump(target) => path.pc = target,
                    // Another path may bring another pointer here, and is not followed.
                    Flow::IndirectJump if let Some(target) = I::known_target(&path.machine, &instruction) => {
                        (path.pc, self.gave_up) = (target, true)
                    }
                    Flow::Branch(target, condition) => self.branch(&mut path, target, condition),
                    Flow::Call => {
                        path.machine.clobber();
                        if visit(&path, Stop::Before(path.pc)).is_break() {
                            return;
                        }
                        break self.after_call(path);
                    }
                    Flow::Return | Flow::IndirectJump => {
                        self.gave_up |= flow == Flow::IndirectJump;
                        if visit(&path, Stop::Leaving(&instruction, pc)).is_break() {
                            return;
                        }
                        if self.guesses && flow == Flow::IndirectJump && I::may_be_switch(&instruction) {
                            self.doubted.push_back(Path { doubt: Doubt::Guessed, ..path });
                        }
                        break;
                    }
                    Flow::Trap => break,
                }
            }
        }
    }

    /// Goes on with the side that lies further on, where the function's end is, and keeps the other for later.
    fn branch(&mut self, path: &mut Path<I>, target: u64, condition: Condition) {
        path.is_bare = true;
        let mut other = Path { pc: target, ..path.clone() };
        match condition {
            Condition::Equal => other.machine.assume_equal(),
            Condition::NotEqual => path.machine.assume_equal(),
            Condition::Other => {}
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
