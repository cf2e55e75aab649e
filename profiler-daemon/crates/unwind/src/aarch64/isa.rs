//! Where instructions lead, and what compilers' habits say about that.

use gimli::AArch64;

use super::abi::{A64, INTRA_CALL, LR, SP};
use super::decode::{decode, decode_all};
use super::instruction::{Instruction, LENGTH};
use super::lead_in;
use crate::instructions::{Confidence, Text};
use crate::symbolic::{AfterCall, Departure, Flow, Isa, Machine};

/// The bytes after a call in which another function's prologue is looked for.
const LOOK_AHEAD: usize = 96;

impl Isa for A64 {
    type Instruction = Instruction;
    type Scratch = ();
    const LONGEST: usize = LENGTH as usize;

    fn scratch() {}

    fn decode(bytes: &[u8], pc: u64) -> Option<(Instruction, u64)> {
        let bits = u32::from_le_bytes(*bytes.first_chunk()?);
        pc.is_multiple_of(LENGTH).then(|| (decode(bits, pc), LENGTH))
    }

    fn flow(instruction: &Instruction) -> Flow {
        instruction.flow()
    }

    fn run(machine: &mut Machine<Self>, instruction: &Instruction, (): &mut ()) {
        machine.run(instruction);
    }

    fn loads_constant(instruction: &Instruction) -> bool {
        match *instruction {
            // The second half of an address.
            Instruction::Add { to, from, .. } => to == from && to != SP,
            Instruction::Number { .. } | Instruction::Insert { .. } | Instruction::Address { .. } => true,
            _ => false,
        }
    }

    /// A path that has run into another function saves a dead link register there, and so finds no way out.
    fn may_open_frame(_: &Instruction) -> bool {
        false
    }

    fn checks_type(_: &Instruction) -> bool {
        false
    }

    fn known_target(machine: &Machine<Self>, jump: &Instruction) -> Option<u64> {
        let Instruction::JumpRegister(register) = *jump else { return None };
        machine.constant(register)?.try_into().ok()
    }

    fn may_be_switch(jump: &Instruction) -> bool {
        !matches!(jump, Instruction::JumpRegister(register) if INTRA_CALL.contains(register))
    }

    /// The link register is dead after a call, so code that needs it before it sets it is not reached from there.
    fn after_call(text: &dyn Text, pc: u64, next: Option<&Instruction>) -> AfterCall {
        let mut bytes = [0; LOOK_AHEAD];
        let length = text.read(pc, &mut bytes);
        let mut ahead = decode_all(&bytes[..length], pc).map(|(_, instruction)| instruction);
        let needs_link = |it: &Instruction| it.saves(LR) || matches!(it, Instruction::Entry | Instruction::Return(LR));
        let ends_search = |it: &Instruction| it.writes(LR) || !matches!(it.flow(), Flow::Next | Flow::Branch(..));
        let uses_result = match next.copied() {
            Some(Instruction::Add { from, .. }) => from == AArch64::X0,
            Some(Instruction::AddRegister { left, right, .. }) => [left, right].contains(&AArch64::X0),
            Some(Instruction::Compute { from, .. }) => from.contains(&AArch64::X0),
            _ => false,
        };
        let is_foreign = ahead.find(|it| needs_link(it) || ends_search(it)).is_some_and(|it| needs_link(&it));
        AfterCall { is_foreign, may_be_start: false, uses_result }
    }

    fn departure(text: &dyn Text, pc: u64, machine: &Machine<Self>, last: &Instruction) -> Departure {
        let (confidence, register, pushed) = match *last {
            Instruction::Return(register) => (Confidence::Returns, register, 0),
            Instruction::JumpRegister(LR) if !machine.is_from_table(LR) => (Confidence::Jumps, LR, 0),
            // A PLT stub leaves as surely as a return does.
            Instruction::JumpRegister(_) if let Some(pushed) = lead_in::pushed_by_plt_stub(text, pc) => {
                (Confidence::Returns, LR, pushed)
            }
            _ if machine.has_restored => (Confidence::Jumps, LR, 0),
            Instruction::JumpRegister(register) if machine.is_from_table(register) => (Confidence::TableJump, LR, 0),
            Instruction::JumpRegister(register) if INTRA_CALL.contains(&register) => (Confidence::Jumps, LR, 0),
            _ => (Confidence::BareJump, LR, 0),
        };
        let return_address = machine.get(register);
        Departure { confidence, return_address, pushed, popped: 0 }
    }

    fn interrupted_at(text: &dyn Text, pc: u64) -> Machine<Self> {
        lead_in::interrupted_at(text, pc)
    }

    fn function_starts(text: &dyn Text, pc: u64) -> Vec<u64> {
        lead_in::function_starts(text, pc)
    }
}
