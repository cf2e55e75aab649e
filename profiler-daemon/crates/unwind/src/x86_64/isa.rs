//! Where instructions lead, and what compilers' habits say about that.

use iced_x86::{
    Code, ConditionCode, Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpKind,
    Register,
};

use super::abi::{FP, SP, X86};
use super::lead_in;
use crate::chain::Chain;
use crate::instructions::{Confidence, Text};
use crate::symbolic::{AfterCall, Condition, Departure, Flow, Isa, Machine};

impl Isa for X86 {
    type Instruction = Instruction;
    type Scratch = InstructionInfoFactory;
    const LONGEST: usize = 15;

    fn scratch() -> InstructionInfoFactory {
        InstructionInfoFactory::new()
    }

    fn decode(bytes: &[u8], pc: u64) -> Option<(Instruction, u64)> {
        let instruction = Decoder::with_ip(64, bytes, pc, DecoderOptions::NONE).decode();
        (!instruction.is_invalid()).then_some((instruction, instruction.len() as u64))
    }

    fn flow(instruction: &Instruction) -> Flow {
        let condition = || match instruction.condition_code() {
            ConditionCode::e => Condition::Equal,
            ConditionCode::ne => Condition::NotEqual,
            _ => Condition::Other,
        };
        match instruction.flow_control() {
            _ if instruction.mnemonic() == Mnemonic::Syscall => Flow::Next,
            FlowControl::Next | FlowControl::XbeginXabortXend if instruction.mnemonic() != Mnemonic::Hlt => Flow::Next,
            FlowControl::UnconditionalBranch => Flow::Jump(instruction.near_branch_target()),
            FlowControl::ConditionalBranch => Flow::Branch(instruction.near_branch_target(), condition()),
            FlowControl::IndirectBranch => Flow::IndirectJump,
            FlowControl::Call | FlowControl::IndirectCall => Flow::Call,
            FlowControl::Return => Flow::Return,
            _ => Flow::Trap,
        }
    }

    fn run(machine: &mut Machine<Self>, instruction: &Instruction, factory: &mut InstructionInfoFactory) {
        machine.run(instruction, factory);
    }

    fn loads_constant(instruction: &Instruction) -> bool {
        match instruction.mnemonic() {
            Mnemonic::Mov => instruction.op0_kind() == OpKind::Register && instruction.try_immediate(1).is_ok(),
            Mnemonic::Lea => instruction.is_ip_rel_memory_operand(),
            Mnemonic::Xor => instruction.op0_register() == instruction.op1_register(),
            other => other == Mnemonic::Nop,
        }
    }

    fn may_open_frame(instruction: &Instruction) -> bool {
        instruction.mnemonic() == Mnemonic::Push
    }

    fn checks_type(instruction: &Instruction) -> bool {
        instruction.mnemonic() == Mnemonic::Cmp && instruction.op1_kind() == OpKind::Immediate32
    }

    fn known_target(machine: &Machine<Self>, jump: &Instruction) -> Option<u64> {
        machine.known_target(jump)
    }

    fn may_be_switch(jump: &Instruction) -> bool {
        !jump.is_ip_rel_memory_operand()
    }

    fn after_call(_: &dyn Text, pc: u64, next: Option<&Instruction>) -> AfterCall {
        let next = next.copied().unwrap_or_default();
        let is_padding = next.mnemonic() == Mnemonic::Nop && (next.len() > 1 || next.next_ip().is_multiple_of(16));
        let reads_result = |index: u32| {
            // The first operand of these is only written.
            let is_read = index > 0 || !matches!(next.mnemonic(), Mnemonic::Mov | Mnemonic::Lea | Mnemonic::Pop);
            is_read && next.op_register(index).full_register() == Register::RAX
        };
        // Linkers fill the space between two files' code with `int3` or with zeroes, which read as an addition of a byte.
        let is_zeroes = next.code() == Code::Add_rm8_r8 && next.op0_kind() == OpKind::Memory;
        AfterCall {
            is_foreign: next.mnemonic() == Mnemonic::Int3 || is_zeroes,
            may_be_start: is_padding || next.mnemonic() == Mnemonic::Endbr64 || pc.is_multiple_of(16),
            uses_result: (0..next.op_count()).any(reads_result) && !Self::loads_constant(&next),
        }
    }

    fn departure(text: &dyn Text, _: u64, machine: &Machine<Self>, last: &Instruction) -> Departure {
        let (confidence, pushed, popped) = match last.flow_control() {
            FlowControl::Return => (Confidence::Returns, 0, i64::from(last.stack_pointer_increment()) - 8),
            _ if machine.uses_table(last, 0) => (Confidence::TableJump, 0, 0),
            _ if last.is_ip_rel_memory_operand() => (Confidence::Jumps, lead_in::pushed_for_resolver(text, last), 0),
            _ if machine.has_restored => (Confidence::Jumps, 0, 0),
            _ => (Confidence::BareJump, 0, 0),
        };
        let return_address = machine.load(machine.get(SP).and_then(|sp| sp.plus(pushed)));
        Departure { confidence, return_address, pushed, popped }
    }

    fn interrupted_at(text: &dyn Text, pc: u64) -> Machine<Self> {
        let mut machine = Machine::<Self>::new();
        if let Some(pushed) = lead_in::pushed_since_frame_pointer(text, pc) {
            machine.set(FP, Chain::of(SP).plus(pushed));
        }
        if let Some(comparison) = lead_in::stack_comparison(text, pc) {
            machine.run(&comparison, &mut InstructionInfoFactory::new());
        }
        machine
    }

    fn function_starts(text: &dyn Text, pc: u64) -> Vec<u64> {
        lead_in::function_starts(text, pc)
    }
}
