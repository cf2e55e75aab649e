//! What the instructions just before an address say about the stack there, where those after it can't.

use gimli::{AArch64, Register};

use super::abi::{A64, CALLEE_SAVED, FP, LR, SP};
use super::decode::{decode_all, word_at};
use super::instruction::{Instruction, LENGTH};
use crate::chain::Chain;
use crate::instructions::Text;
use crate::symbolic::{Flow, Machine};

/// The bytes of a prologue or an epilogue, with the other instructions that a compiler puts among them.
const PROLOGUE: u64 = 128;
/// How far back a function's start is looked for, and how many places are tried.
const LONGEST_FUNCTION: u64 = 8192;
const MAX_STARTS: usize = 8;
/// `stp x16, x30, [sp, #-16]!`.
const PUSH_FOR_RESOLVER: u32 = 0xa9bf_7bf0;

/// The instructions from up to `behind` bytes before `pc` to `ahead` bytes after it, and how many lie before it.
fn around(text: &dyn Text, pc: u64, behind: u64, ahead: u64) -> (Vec<Instruction>, usize) {
    let mut bytes = vec![0; (behind + ahead) as usize];
    // There is less at the start of a segment.
    let mut reaches = std::iter::successors(Some(behind / LENGTH), |count| (*count > 0).then_some(count * 3 / 4));
    let found = reaches.find_map(|count| {
        let (first, bytes) = (pc.checked_sub(count * LENGTH)?, &mut bytes[..(count * LENGTH + ahead) as usize]);
        let length = Some(text.read(first, bytes)).filter(|&length| length as u64 >= count * LENGTH)?;
        Some((decode_all(&bytes[..length], first).map(|(_, instruction)| instruction).collect(), count as usize))
    });
    found.unwrap_or_default()
}

fn is_straight(instruction: &&Instruction) -> bool {
    instruction.flow() == Flow::Next
}

/// The state at `pc`. The thread may have jumped there, so only that is taken which every way in must agree on.
pub fn interrupted_at(text: &dyn Text, pc: u64) -> Machine<A64> {
    let (code, count) = around(text, pc, PROLOGUE, PROLOGUE);
    let (earlier, later) = code.split_at(count);
    let earlier = &earlier[count - earlier.iter().rev().take_while(is_straight).count()..];
    let later = &later[..later.iter().take_while(is_straight).count()];
    let (mut past, mut machine) = (Machine::<A64>::new(), Machine::<A64>::new());
    earlier.iter().for_each(|instruction| past.run(instruction));

    machine.has_restored = past.has_restored;
    (0..=LR.0).map(Register).for_each(|register| machine.set_from_table(register, past.is_from_table(register)));
    // The size of a large frame is first put in a register.
    for instruction in later {
        if let Instruction::AddRegister { to: SP, right, .. } = *instruction
            && past.constant(right).is_some()
            && !CALLEE_SAVED.contains(&right)
        {
            machine.set(right, past.get(right));
        }
    }
    // What is saved by way of the stack pointer may be loaded by way of the frame pointer, so the two must be known as
    // the same place.
    let saves = |it: &Instruction| CALLEE_SAVED.iter().any(|&register| it.saves(register));
    if later.iter().any(saves)
        && let Some(distance) = past.get(FP).zip(past.get(SP)).and_then(|(fp, sp)| fp.above(sp))
    {
        machine.set(FP, Chain::of(SP).plus(distance));
    }
    // As in a loop that probes a large frame.
    if let Some(comparison @ Instruction::Compare(..)) = earlier.last() {
        machine.run(comparison);
    }
    machine
}

/// If the jump at `pc` ends a PLT stub, the bytes that the stub has pushed. Only the one for the lazy binder has any.
///
/// ```text
/// stp  x16, x30, [sp, #-16]!     for the lazy binder
/// adrp x16, page
/// ldr  x17, [x16, #slot]
/// add  x16, x16, #slot           not in all of mold's
/// autia1716                      with -z pac-plt
/// br   x17
/// ```
pub fn pushed_by_plt_stub(text: &dyn Text, pc: u64) -> Option<i64> {
    use AArch64 as A;
    let (code, count) = around(text, pc, 4 * LENGTH, LENGTH);
    let [earlier @ .., Instruction::JumpRegister(A::X17)] = &code[..] else { return None };
    let is_optional =
        |it: &&Instruction| matches!(it, Instruction::Inert | Instruction::Add { to: A::X16, from: A::X16, .. });
    let optional = earlier.iter().rev().take_while(is_optional).count();
    let [.., Instruction::Address { to: A::X16, .. }, Instruction::Transfer(load)] =
        earlier[..earlier.len() - optional]
    else {
        return None;
    };
    let is_stub = earlier.len() == count && load.is_load && (load.base, load.registers[0]) == (A::X16, A::X17);
    let before = word_at(text, pc.wrapping_sub(LENGTH * (optional as u64 + 3)));
    is_stub.then_some(if before == Some(PUSH_FOR_RESOLVER) { 16 } else { 0 })
}

/// Where the function that holds `pc` may start, nearest first: at a block that saves the link register, and that no
/// instruction falls into. The stack is as the caller left it there, even if the function has really started earlier.
pub fn function_starts(text: &dyn Text, pc: u64) -> Vec<u64> {
    let (code, count) = around(text, pc, LONGEST_FUNCTION, PROLOGUE);
    let falls_through = |it: &&Instruction| matches!(it.flow(), Flow::Next | Flow::Branch(..));
    let start_of = |index: usize| index - code[..index].iter().rev().take_while(falls_through).count();
    // `x30` may be spilled like any other register, once it has been set.
    let saves_link = |&start: &usize| {
        let mut block = code[start..].iter().take_while(falls_through);
        block.find(|it| it.saves(LR) || it.writes(LR)).is_some_and(|it| it.saves(LR))
    };
    let blocks = std::iter::successors(Some(start_of(count)), |start| Some(start_of(start.checked_sub(1)?)));
    blocks.filter(saves_link).map(|start| pc - LENGTH * (count - start) as u64).take(MAX_STARTS).collect()
}
