//! What V8 does its own way on x86-64.

use gimli::{Register, X86_64};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic, OpKind};
use profiler_model::Snapshot;
pub use profiler_unwind::x86_64::FP;
use profiler_unwind::{Registers, Text};

use super::frame_state::{FrameState, Path, Step, search};

/// A bytecode handler has its bytecode and its offset in these, and saves the offset only before a call.
pub const BYTECODE: Register = X86_64::R12;
pub const BYTECODE_OFFSET: Register = X86_64::R9;
/// Where builtins hold the return address while they move arguments.
const SCRATCH: [Register; 7] =
    [X86_64::R10, X86_64::RBX, X86_64::RCX, X86_64::R8, X86_64::R9, X86_64::R11, X86_64::R15];
/// Code that has no frame pushes no more words than this while its return address is on the stack.
const MAX_PUSHED: u64 = 3;

/// A call through the register that points to the isolate.
pub const DEOPT_EXIT_SIZE: u32 = 4;

/// Baseline code leaves even the frame pointer to the builtin that makes its frame.
pub const BASELINE_CALLS_WITHOUT_FRAME: bool = true;
/// Whether nothing of a frame lies above its return address.
pub const RETURN_ADDRESS_IS_TOPMOST: bool = true;

/// How many bytes code that has no frame pops before it has the return address on top.
#[derive(Clone, Copy)]
pub struct Frameless(i64);

impl Frameless {
    pub const AT_ENTRY: Self = Self(0);

    /// Where the return address may be, the likeliest first. Each comes with its caller's stack pointer.
    pub fn return_addresses(self, registers: &Registers, stack: &Snapshot) -> impl Iterator<Item = (u64, u64)> {
        let sp = registers.sp();
        let slots = (0..=MAX_PUSHED).map(|index| 8 * index);
        let slots = u64::try_from(self.0).into_iter().chain(slots).map(move |offset| sp.wrapping_add(offset));
        let on_stack = slots.filter_map(|slot| Some((stack.word(slot)?, slot.wrapping_add(8))));
        on_stack.chain(SCRATCH.into_iter().filter_map(move |register| Some((registers.get(register)?, sp))))
    }
}

impl Path for Frameless {
    fn step(&mut self, code: &[u8], pc: u64) -> Option<(Step, usize)> {
        use iced_x86::Register::{RBP, RSP};
        let instruction =
            Some(Decoder::with_ip(64, code, pc, DecoderOptions::NONE).decode()).filter(|it| !it.is_invalid())?;
        let (target, length) =
            ((instruction.op0_kind() == OpKind::Register).then(|| instruction.op0_register()), instruction.len());
        self.0 += match (instruction.mnemonic(), target, instruction.op1_register()) {
            (Mnemonic::Push, Some(RBP), _) | (Mnemonic::Ret, ..) => return Some((Step::ShowsNoFrame, length)),
            (Mnemonic::Mov, Some(RBP), RSP) => {
                self.0 += 8;
                return Some((Step::ShowsNoFrame, length));
            }
            (Mnemonic::Mov, Some(RSP), RBP)
            | (Mnemonic::Mov | Mnemonic::Pop, Some(RBP), _)
            | (Mnemonic::Leave | Mnemonic::Call, ..) => return Some((Step::ShowsFrame, length)),
            (Mnemonic::Add, Some(RSP), _) => instruction.try_immediate(1).map_or(0, u64::cast_signed),
            _ => instruction.stack_pointer_increment().into(),
        };
        let step = match instruction.flow_control() {
            FlowControl::Next => Step::Next,
            FlowControl::ConditionalBranch => Step::Branch(instruction.near_branch_target()),
            FlowControl::UnconditionalBranch => Step::Jump(instruction.near_branch_target()),
            FlowControl::IndirectBranch => Step::JumpsAway,
            _ => Step::Ends,
        };
        Some((step, length))
    }
}

/// Code that `has_called` is taken to have a frame.
pub fn frame_state(text: &dyn Text, pc: u64, has_called: bool) -> Option<FrameState<Frameless>> {
    if has_called { Some(FrameState::Built) } else { search(text, pc, Frameless::AT_ENTRY) }
}

/// The bytes that a frame has above its return address: none.
pub fn saved_above_frame(_stub_kind: Option<u64>, _is_regexp: bool) -> u64 {
    0
}

/// The end and the target of all that looks like a conditional jump with a long distance.
pub fn conditional_jumps(code: &[u8]) -> impl Iterator<Item = (u32, u32)> {
    let jumps = code.windows(6).zip(6u32..).filter(|(bytes, _)| bytes[0] == 0x0f && bytes[1] & 0xf0 == 0x80);
    jumps.map(|(bytes, end)| (end, end.wrapping_add(bytemuck::pod_read_unaligned(&bytes[2..]))))
}
