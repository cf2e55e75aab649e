//! Lists what a straight run of instructions pushes and pops.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

use crate::instructions::StackStep;

pub fn stack_steps(code: &[u8]) -> Box<[StackStep]> {
    use FlowControl::{Call, ConditionalBranch, IndirectCall, Next};
    let instructions = Decoder::new(64, code, DecoderOptions::NONE).into_iter();
    let straight =
        instructions.take_while(|it| matches!(it.flow_control(), Next | ConditionalBranch | Call | IndirectCall));
    straight.filter(|instruction| instruction.flow_control() == Next).filter_map(step).collect()
}

fn step(instruction: Instruction) -> Option<StackStep> {
    let target = (instruction.op0_kind() == OpKind::Register).then(|| instruction.op0_register());
    let amount = instruction.try_immediate(1).ok().map(u64::cast_signed);
    let is_stored = instruction.memory_base() == Register::RSP && instruction.op1_register() == Register::RBP;
    Some(match (instruction.mnemonic(), target, amount) {
        (Mnemonic::Cmp | Mnemonic::Test, ..) => return None,
        (Mnemonic::Add, Some(Register::RSP), Some(amount)) => StackStep::Moves(amount),
        (Mnemonic::Sub, Some(Register::RSP), Some(amount)) => StackStep::Moves(-amount),
        (Mnemonic::Leave, ..) | (_, Some(Register::RSP), _) => StackStep::Computes,
        (Mnemonic::Push, Some(Register::RBP), _) => StackStep::PushesFramePointer,
        (Mnemonic::Pop, Some(Register::RBP), _) => StackStep::PopsFramePointer,
        (Mnemonic::Mov, None, _) if is_stored => StackStep::StoresFramePointer,
        _ => StackStep::Moves(Some(instruction.stack_pointer_increment()).filter(|&it| it != 0)?.into()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_passes_calls_and_ends_at_a_jump() {
        // push rdi; call; and rsp, -16; add rsp, 32; pop rbp; jmp; pop rax
        let code = [0x57, 0xe8, 0, 0, 0, 0, 0x48, 0x83, 0xe4, 0xf0, 0x48, 0x83, 0xc4, 32, 0x5d, 0xeb, 0, 0x58];
        let steps = [StackStep::Moves(-8), StackStep::Computes, StackStep::Moves(32), StackStep::PopsFramePointer];
        assert_eq!(*stack_steps(&code), steps);
    }
}
