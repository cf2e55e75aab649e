//! What straight code does to the stack.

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
    use crate::instructions::{Paths, Text};
    use crate::x86_64::abi::X86;

    struct Bytes(&'static [u8]);

    impl Text for Bytes {
        fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
            std::io::Read::read(&mut self.0.get(address as usize..).unwrap_or_default(), buffer).unwrap()
        }
    }

    #[test]
    fn a_path_goes_round_a_loop_once_and_passes_cold_code() {
        // 0: nop; nop; 2: jne 0; 4: je 8; 6: jmp 9; 8: nop; 9: nop; ret
        let first = |wanted: &[u64]| {
            X86.first_on_path(&Bytes(&[0x90, 0x90, 0x75, 0xfc, 0x74, 2, 0xeb, 1, 0x90, 0x90, 0xc3]), 2, &|it| {
                wanted.contains(&it)
            })
        };
        assert_eq!([first(&[1, 6]), first(&[10]), first(&[3])], [Some(1), Some(10), None]);
    }

    #[test]
    fn it_passes_calls_and_ends_at_a_jump() {
        // push rdi; call; and rsp, -16; add rsp, 32; pop rbp; jmp; pop rax
        let code = [0x57, 0xe8, 0, 0, 0, 0, 0x48, 0x83, 0xe4, 0xf0, 0x48, 0x83, 0xc4, 32, 0x5d, 0xeb, 0, 0x58];
        let steps = [StackStep::Moves(-8), StackStep::Computes, StackStep::Moves(32), StackStep::PopsFramePointer];
        assert_eq!(*stack_steps(&code), steps);
    }
}
