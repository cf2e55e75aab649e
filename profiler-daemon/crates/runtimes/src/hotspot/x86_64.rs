//! HotSpot's frames on x86-64.
//!
//! ```text
//!            compiled                             interpreted
//!   CFA -  8  return address             fp +  8  return address
//!   CFA - 16  caller's rbp               fp       caller's rbp
//!             ...                        fp -  8  caller's sp, which the locals lie below
//!   sp = CFA - the blob's frame size     fp - 16  its own sp at the call that it is in, or else 0
//!                                        fp - 24  Method*
//!                                        fp - 64  bytecode pointer, which 8 has at fp - 56
//! ```
//!
//! Compiled code saves rbp and then uses it as any other register. It keeps no other register for its caller.

use gimli::{Register, X86_64};
use profiler_model::Snapshot;
use profiler_unwind::{Registers, StackStep};

const FP: Register = X86_64::RBP;
const RAX: Register = X86_64::RAX;
const RBX: Register = X86_64::RBX;
const RDI: Register = X86_64::RDI;
const R11: Register = X86_64::R11;
const R13: Register = X86_64::R13;
/// The interpreter saves its bytecode pointer in the frame only at calls.
pub const BYTECODE_POINTER: Register = R13;
/// The return address and the saved frame pointer.
const LINKAGE: u64 = 16;
/// No method's arguments and locals take more.
const MAX_LOCALS: u64 = 8 << 16;

/// The registers of a frame that matter to its callers.
#[derive(Clone, Copy)]
pub struct Link {
    pub pc: u64,
    pub sp: u64,
    pub fp: u64,
}

/// A word of the snapshot, or else its address.
fn word(stack: &Snapshot, address: u64) -> Result<u64, u64> {
    stack.word(address).ok_or(address)
}

impl Link {
    pub fn of(registers: &Registers) -> Self {
        Self { pc: registers.pc(), sp: registers.sp(), fp: registers.get(FP).unwrap_or(0) }
    }

    /// `like` are any registers of the thread.
    pub fn registers(self, like: &Registers) -> Registers {
        let mut registers = like.only(self.pc, self.sp);
        registers.set(FP, Some(self.fp));
        registers
    }

    /// The caller of a whole frame that ends at `cfa`.
    fn above(stack: &Snapshot, cfa: u64) -> Result<Self, u64> {
        Ok(Self { pc: word(stack, cfa.wrapping_sub(8))?, sp: cfa, fp: word(stack, cfa.wrapping_sub(LINKAGE))? })
    }

    /// Its caller, if its frame has this size.
    pub fn by_size(self, stack: &Snapshot, size: u64) -> Result<Self, u64> {
        Self::above(stack, self.sp.wrapping_add(size))
    }

    /// Its caller, if it keeps a frame pointer.
    pub fn by_frame_pointer(self, stack: &Snapshot) -> Result<Self, u64> {
        Self::above(stack, self.fp.wrapping_add(LINKAGE))
    }

    /// The caller of compiled code that is about to take these steps. `is_entering` if it is in its prologue.
    ///
    /// The stack pointer is a multiple of 16 in a whole frame, and not when only the return address is there.
    pub fn by_steps(self, stack: &Snapshot, steps: &[StackStep], size: u64, is_entering: bool) -> Option<Self> {
        let (locals, is_aligned) = (size.saturating_sub(LINKAGE).cast_signed(), self.sp.is_multiple_of(16));
        let unsaved = |size: u64| {
            let cfa = self.sp.checked_add(size)?;
            Some(Self { pc: stack.word(cfa - 8)?, sp: cfa, ..self })
        };
        match steps {
            _ if is_entering && !is_aligned => unsaved(8),
            [StackStep::StoresFramePointer, ..] if is_entering => unsaved(size.max(8)),
            [StackStep::Moves(by), ..] if is_entering && *by == -locals => self.by_size(stack, LINKAGE).ok(),
            [StackStep::PopsFramePointer, ..] => self.by_size(stack, LINKAGE).ok(),
            _ => match pushed(steps, locals)? {
                0 if !is_aligned => unsaved(8),
                pushed => self.by_size(stack, size.checked_add(pushed)?).ok().filter(|it| it.sp.is_multiple_of(16)),
            },
        }
    }

    /// The caller of a stub that pops its return address and then jumps away. `self` is what a plain jump would mean.
    pub fn popped(self, stack: &Snapshot) -> Option<Self> {
        Some(Self { pc: stack.word(self.sp.checked_sub(16)?)?, sp: self.sp - 8, ..self })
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

/// The fixed part of an interpreted frame.
pub struct InterpretedFrame {
    pub method: u64,
    pub bytecode_pointer: u64,
    /// Its stack pointer at the call of the Java method that it is in, if any.
    pub calling_sp: Option<u64>,
    pub caller: Link,
}

/// The bytes that the fixed part has below the frame pointer.
fn fixed_size(version: u64) -> u64 {
    if version == 8 { 64 } else { 72 }
}

impl InterpretedFrame {
    /// The inner `None` is a frame pointer that has no whole frame below it.
    pub fn at(link: Link, stack: &Snapshot, version: u64) -> Result<Option<Self>, u64> {
        if link.fp.checked_sub(link.sp).is_none_or(|size| size < fixed_size(version)) {
            return Ok(None);
        }
        let below = |offset: u64| word(stack, link.fp - offset);
        // Since 22 it is a number of words from the frame pointer.
        let absolute = |sp: u64| if sp.cast_signed() < 0 { link.fp.wrapping_add(sp.wrapping_mul(8)) } else { sp };
        Ok(Some(Self {
            method: below(24)?,
            bytecode_pointer: below(fixed_size(version) - 8)?,
            calling_sp: Some(below(16)?).filter(|&sp| sp != 0).map(absolute),
            caller: Link { sp: below(8)?, ..link.by_frame_pointer(stack)? },
        }))
    }
}

/// Frames for those pairs of a return address and a stack pointer that are known, and not far from `link`.
fn near(link: Link, pairs: &[(Option<u64>, Option<u64>)]) -> Vec<Link> {
    let links = pairs.iter().filter_map(|&(pc, sp)| Some(Link { pc: pc?, sp: sp?, ..link }));
    links.filter(|caller| caller.sp.wrapping_sub(link.sp) < MAX_LOCALS).collect()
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
        0 => Some(Link { sp: r13?, ..caller }).filter(|_| rax == Some(caller.pc)),
        size => Some(Link { sp: stack.word(fp - 8)?, ..caller }).filter(|_| size < fixed_size(version)),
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

/// The caller of an adapter to the interpreter, from the registers at its end. It has made room for arguments below the
/// caller's stack pointer, which it leaves in r13.
pub fn caller_past_adapter(at_end: &Registers) -> Option<Link> {
    Some(Link { sp: at_end.get(R13)?, ..Link::of(at_end) })
}

/// The likely callers of an adapter whose paths compute the stack pointer.
///
/// It moves the return address through rax, and notes its caller's stack pointer in r13 or r11. While the JVM patches the
/// call, r13 points at the return address.
pub fn callers_of_adapter(registers: &Registers, stack: &Snapshot) -> Vec<Link> {
    let (link, [rax, r11, r13]) = (Link::of(registers), [RAX, R11, R13].map(|it| registers.get(it)));
    let popped_from = |sp: Option<u64>| (rax.filter(|_| sp.and_then(|sp| stack.word(sp.wrapping_sub(8))) == rax), sp);
    let at = |slot: Option<u64>| (slot.and_then(|slot| stack.word(slot)), slot.and_then(|slot| slot.checked_add(8)));
    near(link, &[popped_from(r13), popped_from(Some(link.sp)), at(Some(link.sp)), at(r13), (rax, r11)])
}
