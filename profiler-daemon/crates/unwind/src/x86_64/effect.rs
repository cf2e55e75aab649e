//! Sums up what a straight run of instructions pushes and pops.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic, OpKind, Register};

use crate::instructions::StackEffect;

pub fn stack_effect(code: &[u8]) -> Option<StackEffect> {
    let mut effect = StackEffect::default();
    for instruction in Decoder::new(64, code, DecoderOptions::NONE) {
        match instruction.flow_control() {
            FlowControl::Next => {}
            FlowControl::ConditionalBranch | FlowControl::Call | FlowControl::IndirectCall => continue,
            _ => break,
        }
        let target = (instruction.op0_kind() == OpKind::Register).then(|| instruction.op0_register());
        let amount = || instruction.try_immediate(1).ok().map(u64::cast_signed);
        effect.popped += match (instruction.mnemonic(), target) {
            (Mnemonic::Cmp | Mnemonic::Test, _) => 0,
            (Mnemonic::Add, Some(Register::RSP)) => amount()?,
            (Mnemonic::Sub, Some(Register::RSP)) => -amount()?,
            (Mnemonic::Leave, _) | (_, Some(Register::RSP)) => return None,
            _ => instruction.stack_pointer_increment().into(),
        };
        let is_stored = instruction.memory_base() == Register::RSP && instruction.op1_register() == Register::RBP;
        match (instruction.mnemonic(), target) {
            (Mnemonic::Push, Some(Register::RBP)) => effect.saves_frame_pointer = true,
            (Mnemonic::Mov, None) => effect.saves_frame_pointer |= is_stored,
            (Mnemonic::Pop, Some(Register::RBP)) => effect.restores_frame_pointer = true,
            _ => {}
        }
    }
    Some(effect)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_passes_calls_and_ends_at_a_jump() {
        let popped = |code: &[u8]| stack_effect(code).map(|effect| effect.popped);
        // push rdi; call; pop rdi; pop rsi; jmp; pop rax
        assert_eq!(popped(&[0x57, 0xe8, 0, 0, 0, 0, 0x5f, 0x5e, 0xeb, 0, 0x58]), Some(8));
        // and rsp, -16
        assert_eq!(popped(&[0x48, 0x83, 0xe4, 0xf0]), None);
        // add rsp, 32; pop rbp; ret
        let epilogue = StackEffect { popped: 40, saves_frame_pointer: false, restores_frame_pointer: true };
        assert_eq!(stack_effect(&[0x48, 0x83, 0xc4, 32, 0x5d, 0xc3]), Some(epilogue));
    }
}
