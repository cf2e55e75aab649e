//! V8's frames on x86-64. All its code keeps a frame pointer, though much of it runs with no frame of its own.
//!
//! ```text
//!   fp +  8  return address
//!   fp       caller's rbp
//!   fp -  8  context, or in a stub's frame a small number for its type
//!   fp - 16  closure
//!   fp - 32  bytecode            these three only in the frames of the interpreter and of baseline code
//!   fp - 40  offset in that, or in baseline code its feedback
//!   fp - 48  feedback, since 12
//! ```

use foldhash::HashSet;
use gimli::{Register, X86_64};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind};
use profiler_model::Snapshot;
use profiler_unwind::{Registers, Text};

pub const FP: Register = X86_64::RBP;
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

/// A search for the state of a frame reads at most so many blocks of this size.
const MAX_BLOCKS: usize = 24;
const BLOCK: usize = 256;

/// How far a frame has been built.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FrameState {
    /// The frame pointer is its caller's. The code pops so many bytes before it has the return address on top.
    Absent {
        popped: i64,
    },
    Built,
}

/// The first instruction on any path from `pc` that builds a frame, needs one or removes it tells the state.
pub fn frame_state(text: &dyn Text, pc: u64) -> Option<FrameState> {
    let (mut paths, mut seen, mut block, mut at_jump) = (vec![(pc, 0)], HashSet::default(), [0; BLOCK], None);
    for _ in 0..MAX_BLOCKS {
        let Some((start, mut popped)) = paths.pop() else { break };
        let (length, mut next) = (text.read(start, &mut block), Some(start));
        let instructions = Decoder::with_ip(64, &block[..length], start, DecoderOptions::NONE).into_iter();
        for instruction in instructions.take_while(|instruction| !instruction.is_invalid()) {
            if let Some(state) = state_before(&instruction, &mut popped) {
                return Some(state);
            }
            let flow = instruction.flow_control();
            match (flow, instruction.near_branch_target()) {
                (FlowControl::IndirectBranch, _) => _ = at_jump.get_or_insert(FrameState::Absent { popped }),
                (FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch, to) if seen.insert(to) => {
                    paths.push((to, popped))
                }
                _ => {}
            }
            next = matches!(flow, FlowControl::Next | FlowControl::ConditionalBranch).then(|| instruction.next_ip());
            if next.is_none() {
                break;
            }
        }
        paths.extend(next.filter(|&next| next != start).map(|next| (next, popped)));
    }
    // A `switch` jumps through a pointer too, but then other paths say more.
    at_jump
}

/// The state that an instruction shows, if any. Otherwise it adds what it pops.
fn state_before(instruction: &Instruction, popped: &mut i64) -> Option<FrameState> {
    use iced_x86::Register::{RBP, RSP};
    let target = (instruction.op0_kind() == OpKind::Register).then(|| instruction.op0_register());
    *popped += match (instruction.mnemonic(), target, instruction.op1_register()) {
        (Mnemonic::Push, Some(RBP), _) | (Mnemonic::Ret, ..) => return Some(FrameState::Absent { popped: *popped }),
        (Mnemonic::Mov, Some(RBP), RSP) => return Some(FrameState::Absent { popped: *popped + 8 }),
        (Mnemonic::Mov, Some(RSP), RBP)
        | (Mnemonic::Mov | Mnemonic::Pop, Some(RBP), _)
        | (Mnemonic::Leave | Mnemonic::Call, ..) => {
            return Some(FrameState::Built);
        }
        (Mnemonic::Add, Some(RSP), _) => instruction.try_immediate(1).map_or(0, u64::cast_signed),
        _ => instruction.stack_pointer_increment().into(),
    };
    None
}

/// The end and the target of all that looks like a conditional jump with a long distance.
pub fn conditional_jumps(code: &[u8]) -> impl Iterator<Item = (u32, u32)> {
    let jumps = code.windows(6).zip(6u32..).filter(|(bytes, _)| bytes[0] == 0x0f && bytes[1] & 0xf0 == 0x80);
    jumps.map(|(bytes, end)| (end, end.wrapping_add(bytemuck::pod_read_unaligned(&bytes[2..]))))
}

/// Where code that has no frame may have its return address, the likeliest first. Each comes with its caller's stack
/// pointer.
pub fn return_addresses(registers: &Registers, stack: &Snapshot, popped: i64) -> impl Iterator<Item = (u64, u64)> {
    let sp = registers.sp();
    let slots = (0..=MAX_PUSHED).map(|index| 8 * index);
    let slots = u64::try_from(popped).into_iter().chain(slots).map(move |offset| sp.wrapping_add(offset));
    let on_stack = slots.filter_map(|slot| Some((stack.word(slot)?, slot.wrapping_add(8))));
    on_stack.chain(SCRATCH.into_iter().filter_map(move |register| Some((registers.get(register)?, sp))))
}

/// What the frames of the interpreter and of baseline code have.
pub struct BytecodeFrame {
    pub bytecode: u64,
    /// In the interpreter's, a small integer.
    pub offset: u64,
    /// The closure, and the slots that may have the feedback.
    pub hints: [u64; 3],
}

impl BytecodeFrame {
    /// `None` if the frame is too small, or is a stub's.
    pub fn at(sp: u64, fp: u64, stack: &Snapshot) -> Option<Self> {
        let below = |offset: u64| stack.word(fp.checked_sub(offset).filter(|&slot| slot >= sp)?);
        below(8).filter(|context| context & 1 == 1)?;
        let (bytecode, offset) = (below(32).filter(|bytecode| bytecode & 7 == 1)?, below(40)?);
        Some(Self { bytecode, offset, hints: [below(16)?, below(48).unwrap_or(0), offset] })
    }
}

/// The type of the frame at `fp` if it is a stub's or WebAssembly's, and the word in which the latter has its instance.
pub fn stub_frame(fp: u64, stack: &Snapshot) -> Option<(u64, u64)> {
    let marker = stack.word(fp.wrapping_sub(8)).filter(|marker| *marker < 256 && marker & 1 == 0)?;
    Some((marker >> 1, stack.word(fp.wrapping_sub(16)).unwrap_or(0)))
}

/// The caller of the frame at `fp`: its address, its stack pointer and its frame pointer. The error is a missing word.
pub fn caller(fp: u64, stack: &Snapshot) -> Result<[u64; 3], u64> {
    let word = |address: u64| stack.word(address).ok_or(address);
    Ok([word(fp.wrapping_add(8))?, fp.wrapping_add(16), word(fp)?])
}
