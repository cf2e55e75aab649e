//! Idioms that are known by their instructions, and the rules that go with them.

use std::ops::Range;

use gimli::Register;
use profiler_common::aarch64::signal_frame;

use super::abi::{FP, PC, SP};
use super::decode::{decode, word_at};
use super::instruction::{Instruction, LENGTH};
use crate::chain::Chain;
use crate::instructions::{Call, Role, Text};
use crate::rule::{Rule, Value};
use crate::trace::Position;

const SVC: u32 = 0xd400_0001;
/// `mov x8, #139; svc #0`, as the vDSO's `__kernel_rt_sigreturn` and musl's restorer have it.
const SIGNAL_RETURN: [u32; 2] = [0xd280_1168, SVC];
/// `mov x8, #93; svc #0`, with which `clone` ends a thread whose function has returned.
const THREAD_EXIT: [u32; 2] = [0xd280_0ba8, SVC];
/// `mov x0, x19`, with which glibc's `__startcontext` begins.
const FIBER_EXIT: u32 = 0xaa13_03e0;
/// `mov x29, #0` and `mov x29, xzr`.
const CLEAR_FRAME_POINTER: [u32; 2] = [0xd280_001d, 0xaa1f_03fd];
/// So many instructions before a return address are looked at for that.
const WINDOW: i64 = 4;

/// What precedes a return address.
pub fn call_before(text: &dyn Text, address: u64) -> Call {
    let at = address.wrapping_sub(LENGTH);
    match word_at(text, at).map(|bits| decode(bits, at)) {
        _ if !address.is_multiple_of(LENGTH) => Call::None,
        Some(Instruction::Call(target)) => Call::Direct(target.wrapping_sub(address) as i32),
        Some(Instruction::CallRegister) => Call::Indirect,
        Some(_) => Call::None,
        None => Call::Unknown,
    }
}

/// The role that the instructions around `pc` give it.
pub fn role_by_words(text: &dyn Text, pc: u64, position: Position) -> Role {
    let word = |index: i64| word_at(text, pc.wrapping_add_signed(index * LENGTH as i64));
    let has = |index: i64, [first, second]: [u32; 2]| word(index) == Some(first) && word(index + 1) == Some(second);
    let instruction = |index: i64| word(index).map(|bits| decode(bits, pc));
    let is_interrupted = position == Position::Interrupted;
    if has(0, SIGNAL_RETURN) || is_interrupted && has(-1, SIGNAL_RETURN) {
        return Role::SignalReturn;
    } else if is_interrupted {
        return Role::Ordinary;
    }
    let call = call_before(text, pc);
    let first = i64::from(matches!(instruction(0), Some(Instruction::Entry | Instruction::Inert)));
    let ends_fiber =
        || word(first) == Some(FIBER_EXIT) && matches!(instruction(first + 1), Some(Instruction::Branch(..)));
    if call == Call::None && ends_fiber() {
        Role::FiberRoot
    } else if call == Call::Indirect && has(0, THREAD_EXIT) {
        Role::Root
    } else if (-WINDOW..0).filter_map(word).any(|bits| CLEAR_FRAME_POINTER.contains(&bits)) {
        Role::ClearsFramePointer
    } else {
        Role::Ordinary
    }
}

/// Whether [`role_by_words`] finds nothing special about any of these addresses, when it is interrupted.
pub fn is_ordinary_throughout(text: &dyn Text, addresses: Range<u64>) -> bool {
    let mut bytes = vec![0; addresses.end.saturating_sub(addresses.start) as usize];
    let is_read = text.read(addresses.start, &mut bytes) == bytes.len();
    let words = bytes.as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes));
    let mut suspects = addresses.step_by(LENGTH as usize).zip(words).filter(|(_, bits)| SIGNAL_RETURN.contains(bits));
    is_read && suspects.all(|(pc, _)| role_by_words(text, pc, Position::Interrupted) == Role::Ordinary)
}

/// Finds the interrupted registers in the kernel's signal frame, which the handler has returned with on top. The state
/// of SVE and SME follows them, so its size does not matter.
pub fn signal_frame_rule() -> Rule {
    let saved = |number: u16| (Register(number), Value::AtCfa(signal_frame::REGISTERS as i32 + 8 * i32::from(number)));
    Rule { cfa: Value::Chain(Chain::of(SP)), registers: (0..=PC.0).map(saved).collect() }
}

/// The rule of a frame that has its frame record at its top. Any other has a higher CFA.
pub fn frame_pointer_rule() -> Rule {
    let cfa = Value::Chain(Chain { offsets: [16, 0, 0], ..Chain::of(FP) });
    Rule { cfa, registers: Box::new([(PC, Value::AtCfa(-8)), (FP, Value::AtCfa(-16))]) }
}
