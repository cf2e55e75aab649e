//! Idioms that are known by their bytes, and the rules that go with them.

use std::ops::Range;

use gimli::{Register, X86_64};
use iced_x86::{Decoder, DecoderOptions, FlowControl};
use profiler_common::x86_64::signal_frame;

use super::abi::{FP, PC, SP};
use crate::chain::Chain;
use crate::instructions::{Call, Role, Text};
use crate::rule::{Rule, Value};
use crate::trace::Position;

/// `mov $15, %rax; syscall` and `mov $15, %eax; syscall`.
const SIGNAL_RETURNS: [&[u8]; 2] = [&[0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05], &[0xb8, 15, 0, 0, 0, 0x0f, 0x05]];
/// `mov $56, %eax; syscall` and `mov $435, %eax; syscall`: `clone` and `clone3`.
const CLONES: [&[u8]; 2] = [&[0xb8, 56, 0, 0, 0, 0x0f, 0x05], &[0xb8, 0xb3, 1, 0, 0, 0x0f, 0x05]];
const SYSCALL: [u8; 2] = [0x0f, 0x05];
/// `mov %rbx, %rsp`, with which glibc's `__start_context` begins.
const FIBER_EXIT: &[u8] = &[0x48, 0x89, 0xdc];
const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
/// `xor %ebp, %ebp`.
const CLEAR_FRAME_POINTER: [u8; 2] = [0x31, 0xed];

/// The bytes on each side of an address that are looked at.
const WINDOW: usize = 16;

/// The bytes that end at `address`. There are fewer at the start of a mapping.
fn before<'a>(text: &dyn Text, address: u64, buffer: &'a mut [u8; WINDOW]) -> &'a [u8] {
    let length = (2..=WINDOW)
        .rev()
        .find(|&length| text.read(address.wrapping_sub(length as u64), &mut buffer[..length]) == length);
    &buffer[..length.unwrap_or(0)]
}

/// What precedes a return address. Instructions can't be decoded backwards, so every length that a call has is tried.
pub fn call_before(text: &dyn Text, address: u64) -> Call {
    let mut buffer = [0; WINDOW];
    let bytes = before(text, address, &mut buffer);
    if bytes.is_empty() {
        return Call::Unknown;
    }
    if let Some(&[0xe8, a, b, c, d]) = bytes.last_chunk() {
        let distance = i32::from_le_bytes([a, b, c, d]);
        // The bytes of `call *disp32(%reg)` or of some constant can look the same, but then the target is nowhere.
        if !ends_in_indirect_call(bytes) || text.read(address.wrapping_add_signed(distance.into()), &mut [0]) == 1 {
            return Call::Direct(distance);
        }
    }
    if ends_in_indirect_call(bytes) { Call::Indirect } else { Call::None }
}

fn ends_in_indirect_call(bytes: &[u8]) -> bool {
    (2..=7).filter_map(|length| bytes.get(bytes.len().checked_sub(length)?..)).filter(|tail| tail[0] == 0xff).any(
        |tail| {
            let instruction = Decoder::new(64, tail, DecoderOptions::NONE).decode();
            instruction.flow_control() == FlowControl::IndirectCall && instruction.len() == tail.len()
        },
    )
}

/// The role that the bytes around `pc` give it.
pub fn role_by_bytes(text: &dyn Text, pc: u64, position: Position) -> Role {
    let (mut earlier, mut later) = ([0; WINDOW], [0; WINDOW]);
    let earlier = before(text, pc, &mut earlier);
    let length = text.read(pc, &mut later);
    let later = &later[..length];
    let is_interrupted = position == Position::Interrupted;
    let is_within = |code: &[u8], at: usize| earlier.ends_with(&code[..at]) && later.starts_with(&code[at..]);
    let is_signal_return = |code: &&[u8]| {
        is_within(code, 0) || is_interrupted && (is_within(code, code.len() - 2) || is_within(code, code.len()))
    };
    if SIGNAL_RETURNS.iter().any(is_signal_return) {
        Role::SignalReturn
    } else if is_interrupted {
        if CLONES.iter().any(|code| earlier.ends_with(code)) { Role::AfterClone } else { Role::Ordinary }
    } else if later.strip_prefix(ENDBR64).unwrap_or(later).starts_with(FIBER_EXIT)
        && call_before(text, pc) == Call::None
    {
        Role::FiberRoot
    } else if earlier.windows(2).any(|pair| pair == CLEAR_FRAME_POINTER) {
        Role::ClearsFramePointer
    } else {
        Role::Ordinary
    }
}

/// Whether [`role_by_bytes`] finds no role that comes before a table's at any of these addresses, when it is interrupted.
pub fn is_ordinary_throughout(text: &dyn Text, addresses: Range<u64>) -> bool {
    let mut earlier = [0; WINDOW];
    let mut bytes = before(text, addresses.start, &mut earlier).to_vec();
    let (start, length) = (bytes.len(), addresses.end.saturating_sub(addresses.start) as usize);
    bytes.resize(start + length + WINDOW, 0);
    let is_read = text.read(addresses.start, &mut bytes[start..]) >= length;
    let is_signal_return = |at: usize| SIGNAL_RETURNS.iter().any(|code| bytes[..at + 2].ends_with(code));
    is_read && !bytes.windows(2).enumerate().any(|(at, pair)| pair == SYSCALL && is_signal_return(at))
}

/// Finds the interrupted registers in the kernel's signal frame, once the handler has popped its return address.
pub fn signal_frame_rule() -> Rule {
    use X86_64 as X;
    let order = [
        X::R8,
        X::R9,
        X::R10,
        X::R11,
        X::R12,
        X::R13,
        X::R14,
        X::R15,
        X::RDI,
        X::RSI,
        FP,
        X::RBX,
        X::RDX,
        X::RAX,
        X::RCX,
        SP,
        PC,
    ];
    let saved =
        |(register, index): (Register, i32)| (register, Value::AtCfa(signal_frame::REGISTERS as i32 - 8 + 8 * index));
    Rule { cfa: Value::Chain(Chain::of(SP)), registers: order.into_iter().zip(0..).map(saved).collect() }
}

/// The rule of a frame that has pushed its caller's frame pointer and pointed its own at that.
pub fn frame_pointer_rule() -> Rule {
    let cfa = Value::Chain(Chain { offsets: [16, 0, 0], ..Chain::of(FP) });
    Rule { cfa, registers: Box::new([(PC, Value::AtCfa(-8)), (FP, Value::AtCfa(-16))]) }
}

/// The rule of a frame of `size` bytes below its return address, the first of which hold the frame pointer.
pub fn fixed_frame(size: u32) -> Option<Rule> {
    let saved = [(PC, Value::AtCfa(-8)), (FP, Value::AtCfa(-16))];
    let cfa = Value::Chain(Chain::of(SP).plus(i64::from(size) + 8)?);
    Some(Rule { cfa, registers: saved.into_iter().take(if size == 0 { 1 } else { 2 }).collect() })
}
