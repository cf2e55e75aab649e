//! What following paths takes to know of an instruction set.

use super::machine::{Abi, Machine, Symbol};
use crate::instructions::{Confidence, Instructions, Text};

/// Where an instruction leads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    /// To the next one.
    Next,
    Jump(u64),
    /// To this address or to the next instruction.
    Branch(u64, Condition),
    /// Through a register or memory.
    IndirectJump,
    Call,
    Return,
    /// Nowhere.
    Trap,
}

/// When a branch is taken, by the last comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Equal,
    NotEqual,
    Other,
}

/// What the code at a return address says of the call before it.
pub struct AfterCall {
    /// It can't be the same function's, so the call never returns.
    pub is_foreign: bool,
    /// It could be the start of another function.
    pub may_be_start: bool,
    /// Its first instruction reads the call's result.
    pub uses_result: bool,
}

/// What a return or an indirect jump does, if it leaves the function.
pub struct Departure {
    pub confidence: Confidence,
    pub return_address: Symbol,
    /// The bytes that still lie on the stack, on top of what the function was entered with.
    pub pushed: i64,
    /// The bytes of arguments that are popped too.
    pub popped: i64,
}

/// An instruction set.
pub trait Isa: Abi + Instructions {
    /// A decoded instruction.
    type Instruction;
    /// Memory that [`Self::run`] reuses.
    type Scratch;
    /// The most bytes that an instruction has.
    const LONGEST: usize;

    fn scratch() -> Self::Scratch;
    /// The instruction that `bytes` start with, and its length. They lie at `pc`.
    fn decode(bytes: &[u8], pc: u64) -> Option<(Self::Instruction, u64)>;
    fn flow(instruction: &Self::Instruction) -> Flow;
    /// Runs an instruction that goes on to the next.
    fn run(machine: &mut Machine<Self>, instruction: &Self::Instruction, scratch: &mut Self::Scratch);
    /// Whether it only puts a number or an address in a register, or does nothing.
    fn loads_constant(instruction: &Self::Instruction) -> bool;
    /// Whether it could be part of a prologue, in a way that only the height of the stack would show.
    fn may_open_frame(instruction: &Self::Instruction) -> bool;
    /// Whether it compares as a JIT does to check an object's class.
    fn checks_type(instruction: &Self::Instruction) -> bool;
    /// Where an indirect jump goes, if the path has made its pointer from the program counter.
    fn known_target(machine: &Machine<Self>, jump: &Self::Instruction) -> Option<u64>;
    /// Whether an indirect jump could be that of a `switch`.
    fn may_be_switch(jump: &Self::Instruction) -> bool;
    /// `next` is the instruction at the return address `pc`.
    fn after_call(text: &dyn Text, pc: u64, next: Option<&Self::Instruction>) -> AfterCall;
    /// `instruction` is a return or an indirect jump, and lies at `pc`.
    fn departure(text: &dyn Text, pc: u64, machine: &Machine<Self>, instruction: &Self::Instruction) -> Departure;
    /// The state at an interrupted `pc`, with what the instructions just before it have left there.
    fn interrupted_at(text: &dyn Text, pc: u64) -> Machine<Self>;
    /// Where the function that holds `pc` may start, nearest first.
    fn function_starts(text: &dyn Text, pc: u64) -> Vec<u64>;
}
