//! What HotSpot does its own way on arm64.
//!
//! The interpreter keeps its operands at a pointer of its own, and the stack pointer below all that it may ever have. It builds
//! a frame right below its caller's operands. The return address stays in the link register until then, also in adapters.

mod steps;

use gimli::{AArch64, Register};
use profiler_model::Snapshot;
use profiler_unwind::{Registers, Text};

pub use self::steps::Steps;
use super::blob::Blob;
use super::link::{LINKAGE, Link, MAX_LOCALS, near};
use crate::jit::a64::{self, FP, Instruction, SP};

/// The interpreter saves its bytecode pointer in the frame only at calls.
pub const BYTECODE_POINTER: Register = AArch64::X22;
const OPERANDS: Register = AArch64::X20;
const SCRATCH: Register = AArch64::X9;
const METHOD: Register = AArch64::X12;
/// An interpreted frame's stack pointer is no further than this from its operands, unless it has room for very many.
pub const MAX_ADAPTED: u64 = 1024;
/// An adapter ends with a lower stack pointer than its caller has.
pub const ADAPTERS_HAVE_PATHS: bool = false;
/// An adapter has one to three instructions for each argument.
const MAX_ADAPTER: u64 = 128;

/// The register in which an interpreted method gets its caller's stack pointer.
fn sender_sp(version: u64) -> Register {
    if version < 20 { AArch64::X13 } else { AArch64::X19 }
}

/// What a frame has pushed to call the JVM. C2's code pushes the return address of that call, where the JVM looks for it.
pub fn pushed_for_native_call(link: Link, stack: &Snapshot) -> u64 {
    if stack.word(link.sp.wrapping_add(8)) == Some(link.pc) { 16 } else { 0 }
}

/// The bytes that the fixed part of an interpreted frame has below the frame pointer.
pub fn fixed_size(version: u64) -> u64 {
    if version == 8 { 64 } else { 80 }
}

/// Whether a method's entry has set the frame pointer, but has not yet stored the two words below it.
pub fn is_unfilled(registers: &Registers, stack: &Snapshot, version: u64) -> bool {
    let link = Link::of(registers);
    let below = |offset: u64| stack.word(link.fp.wrapping_sub(offset));
    link.fp.wrapping_sub(link.sp) == fixed_size(version)
        && link.by_frame_pointer(stack).ok().map(|caller| caller.pc) == registers.link()
        && below(24) == registers.get(METHOD)
        && (below(8), below(16)) != (registers.get(sender_sp(version)), Some(0))
}

/// The likely callers of the interpreter while it builds or removes a frame.
///
/// On the way out, the caller's stack pointer passes through x9 and the pointer to the operands. An exception is pushed with the
/// return address, and then two more registers for a call. An intrinsic's entry keeps the return address in x19 or x23.
pub fn callers_of_interpreter(registers: &Registers, stack: &Snapshot, version: u64) -> Vec<Link> {
    let link @ Link { sp, fp, .. } = Link::of(registers);
    let [sender, operands, scratch] = [sender_sp(version), OPERANDS, SCRATCH].map(|it| registers.get(it));
    let own_frame = if fp == sp {
        stack.word(fp.wrapping_sub(8))
    } else {
        sender.filter(|_| is_unfilled(registers, stack, version))
    };
    // A signal's frame may have overwritten what lies below the stack pointer.
    let own_frame = own_frame.filter(|sp| sp.abs_diff(fp) < MAX_LOCALS);
    let own_frame = own_frame.zip(link.by_frame_pointer(stack).ok()).map(|(sp, it)| it.with_sp(sp.max(it.sp)));
    let pushed = |size: u64| (stack.word(sp.wrapping_add(size - 8)), sp.checked_add(size));
    let kept = registers.get(if version < 20 { AArch64::X19 } else { AArch64::X23 });
    let in_link = [sender, operands, scratch, Some(sp)].map(|sp| (registers.link(), sp));
    let others = [pushed(LINKAGE), pushed(2 * LINKAGE), (kept, Some(sp))];
    own_frame.into_iter().chain(near(link, &in_link)).chain(near(link, &others)).collect()
}

/// No stub's jump is special.
pub fn caller_past_jump(_: &Blob, _: &Registers, _: &Snapshot) -> Option<Link> {
    None
}

/// The caller of an adapter. That to the interpreter notes the stack pointer before it lowers it, and has a frame while the JVM
/// patches the call. Before that, a collector's barrier may have pushed a pair.
pub fn callers_of_adapter(registers: &Registers, stack: &Snapshot, text: &dyn Text, version: u64) -> Vec<Link> {
    let (link, sender) = (Link::of(registers), sender_sp(version));
    let last_move = a64::before(text, link.pc, MAX_ADAPTER).find_map(|instruction| match instruction {
        Instruction::Add { to, from: SP, offset: 0 } if to == sender || to == FP => Some(to),
        _ => instruction.writes(FP).then_some(SP),
    });
    let by_frame = link.by_frame_pointer(stack).ok();
    let callers = match last_move.unwrap_or(SP) {
        FP => [by_frame, None],
        // A jump within its frame hides the start of that.
        register => [
            near(link, &[(registers.link(), registers.get(register))]).pop(),
            by_frame.filter(|it| Some(it.pc) == registers.link()),
        ],
    };
    callers.into_iter().flatten().flat_map(|it| [it, it.with_sp(it.sp.wrapping_add(16))]).collect()
}
