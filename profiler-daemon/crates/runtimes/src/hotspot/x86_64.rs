//! What HotSpot does its own way on x86-64.

use gimli::{Register, X86_64};
use profiler_model::Snapshot;
use profiler_unwind::{Registers, StackStep, Text, Thread};

use super::blob::Blob;
use super::link::{LINKAGE, Link, MAX_LOCALS, near};
use crate::jit::memory::Memory;

const RAX: Register = X86_64::RAX;
const RBX: Register = X86_64::RBX;
const RDI: Register = X86_64::RDI;
const R11: Register = X86_64::R11;
const R13: Register = X86_64::R13;
/// The interpreter saves its bytecode pointer in the frame only at calls.
pub const BYTECODE_POINTER: Register = R13;
/// An adapter puts no more than this between an interpreted frame and a compiled callee, unless that has many arguments.
pub const MAX_ADAPTED: u64 = 24;
/// Whether the paths through an adapter tell its caller.
pub const ADAPTERS_HAVE_PATHS: bool = true;
/// The code after a call that is looked through for what it pops. A collector's barrier restores many registers first.
const CODE_AFTER_CALL: usize = 512;

/// What compiled code is about to do to the stack.
pub struct Steps(Box<[StackStep]>);

impl Steps {
    pub fn read(thread: &Thread<'_>, memory: Memory<'_>, _: &Blob, pc: u64, has_called: bool) -> Self {
        let code = thread.sample.code();
        Self(match !has_called && pc == thread.registers.pc() && !code.is_empty() {
            true => thread.arch.stack_steps(code),
            false => thread.arch.stack_steps(&memory.at_most(pc, CODE_AFTER_CALL).unwrap_or_default()),
        })
    }

    /// The stack pointer is a multiple of 16 in a whole frame, and not when only the return address is there.
    pub fn caller(&self, link: Link, _: &Registers, stack: &Snapshot, blob: &Blob) -> Option<Link> {
        let (size, is_entering) = (blob.frame_size, link.pc < blob.prologue.end);
        let (locals, is_aligned) = (size.saturating_sub(LINKAGE).cast_signed(), link.sp.is_multiple_of(16));
        let unsaved = |size: u64| {
            let cfa = link.sp.checked_add(size)?;
            Some(link.returning_to(stack.word(cfa - 8)?, cfa))
        };
        match *self.0 {
            _ if is_entering && !is_aligned => unsaved(8),
            [StackStep::StoresFramePointer, ..] if is_entering => unsaved(size.max(8)),
            [StackStep::Moves(by), ..] if is_entering && by == -locals => link.by_size(stack, LINKAGE).ok(),
            [StackStep::PopsFramePointer, ..] => link.by_size(stack, LINKAGE).ok(),
            _ => match pushed(&self.0, locals)? {
                0 if !is_aligned => unsaved(8),
                pushed => link.by_size(stack, size.checked_add(pushed)?).ok().filter(|it| it.sp.is_multiple_of(16)),
            },
        }
    }
}

/// What lies below a whole frame: the most that the steps pop, short of the epilogue.
fn pushed(steps: &[StackStep], locals: i64) -> Option<u64> {
    let (mut popped, mut most) = (0, 0);
    for (index, step) in steps.iter().enumerate() {
        let may_be_epilogue = matches!(steps.get(index + 1), None | Some(StackStep::PopsFramePointer));
        popped += match *step {
            StackStep::Moves(by) if by == locals && may_be_epilogue => break,
            StackStep::Moves(by) => by,
            StackStep::PushesFramePointer | StackStep::PopsFramePointer => break,
            StackStep::StoresFramePointer => 0,
            StackStep::Computes => return None,
        };
        most = most.max(popped);
    }
    Some(most.cast_unsigned())
}

/// What a frame has pushed to call the JVM: nothing.
pub fn pushed_for_native_call(_: Link, _: &Snapshot) -> u64 {
    0
}

/// The bytes that the fixed part of an interpreted frame has below the frame pointer.
pub fn fixed_size(version: u64) -> u64 {
    if version == 8 { 64 } else { 72 }
}

/// Whether an interpreted frame has its size before its content. It never has, since each word is pushed.
pub fn is_unfilled(_: &Registers, _: &Snapshot, _version: u64) -> bool {
    false
}

/// The likely callers of the interpreter while it builds or removes a frame.
///
/// On the way in, the caller's stack pointer is in r13 and the return address passes through rax. On the way out they are
/// in rbx and r13, or after a native method in r11 and rdi. An intrinsic's entry leaves the return address on the stack,
/// and an exception is pushed above it. Either may then align the stack pointer for a call.
pub fn callers_of_interpreter(registers: &Registers, stack: &Snapshot, version: u64) -> Vec<Link> {
    let link @ Link { sp, fp, .. } = Link::of(registers);
    let (top, [rax, rbx, rdi, r11, r13]) = (stack.word(sp), [RAX, RBX, RDI, R11, R13].map(|it| registers.get(it)));
    let half_built = link.by_frame_pointer(stack).ok().and_then(|caller| match fp.checked_sub(sp)? {
        0 => Some(caller.with_sp(r13?)).filter(|_| rax == Some(caller.pc)),
        size => Some(caller.with_sp(stack.word(fp - 8)?)).filter(|_| size < fixed_size(version)),
    });
    let half_built = half_built.filter(|caller| caller.sp.wrapping_sub(fp) < MAX_LOCALS);
    half_built
        .into_iter()
        .chain(near(
            link,
            &[
                (top, r13),
                (rax, r13),
                (top, rbx),
                (r13, rbx),
                (top, r11),
                (rdi, r11),
                (top, sp.checked_add(16)),
                (stack.word(sp.wrapping_add(8)), sp.checked_add(24)),
                (top, sp.checked_add(8)),
            ],
        ))
        .collect()
}

/// The caller of a stub whose jump, with these registers, is not a plain tail call.
///
/// An adapter to the interpreter has made room for arguments below the caller's stack pointer, which it leaves in r13. A stub
/// that passes an exception on has popped its return address.
pub fn caller_past_jump(stub: &Blob, at_end: &Registers, stack: &Snapshot) -> Option<Link> {
    let link = Link::of(at_end);
    if stub.is_adapter() {
        return Some(link.with_sp(at_end.get(R13)?));
    }
    let is_popped = stub.is_stub("xception") || stub.is_stub("rethrow");
    Some(link.returning_to(stack.word(link.sp.checked_sub(16).filter(|_| is_popped)?)?, link.sp - 8))
}

/// The likely callers of an adapter whose paths compute the stack pointer.
///
/// It moves the return address through rax, and notes its caller's stack pointer in r13 or r11. While the JVM patches the
/// call, r13 points at the return address.
pub fn callers_of_adapter(registers: &Registers, stack: &Snapshot, _: &dyn Text, _version: u64) -> Vec<Link> {
    let (link, [rax, r11, r13]) = (Link::of(registers), [RAX, R11, R13].map(|it| registers.get(it)));
    let popped_from = |sp: Option<u64>| (rax.filter(|_| sp.and_then(|sp| stack.word(sp.wrapping_sub(8))) == rax), sp);
    let at = |slot: Option<u64>| (slot.and_then(|slot| stack.word(slot)), slot.and_then(|slot| slot.checked_add(8)));
    near(link, &[popped_from(r13), popped_from(Some(link.sp)), at(Some(link.sp)), at(r13), (rax, r11)])
}
