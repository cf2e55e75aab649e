//! What straight code does to the stack.

use super::abi::{FP, SP};
use super::decode::decode_all;
use super::instruction::{Instruction, Transfer};
use crate::instructions::StackStep;
use crate::symbolic::Flow;

/// The size of a frame record.
const RECORD: i64 = 16;

pub fn stack_steps(code: &[u8]) -> Box<[StackStep]> {
    let instructions = decode_all(code, 0).map(|(_, instruction)| instruction);
    let straight = instructions.take_while(|it| matches!(it.flow(), Flow::Next | Flow::Branch(..) | Flow::Call));
    straight.flat_map(steps).flatten().collect()
}

fn steps(instruction: Instruction) -> [Option<StackStep>; 2] {
    let moves = |by: i64| (by != 0).then_some(StackStep::Moves(by));
    match instruction {
        Instruction::Transfer(Transfer { is_load, registers: [FP, _], is_wide: true, base: SP, writeback, .. }) => {
            match (is_load, writeback) {
                (true, _) => [Some(StackStep::PopsFramePointer), moves(writeback)],
                (false, 0) => [Some(StackStep::StoresFramePointer), None],
                (false, _) => [Some(StackStep::PushesFramePointer), moves(writeback + RECORD)],
            }
        }
        Instruction::Transfer(Transfer { base: SP, writeback, .. }) => [moves(writeback), None],
        Instruction::Add { to: SP, from: SP, offset } => [moves(offset), None],
        _ => [instruction.writes(SP).then_some(StackStep::Computes), None],
    }
}
