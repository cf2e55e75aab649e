//! What V8 does its own way on arm64.
//!
//! Code that has no frame keeps its return address in the link register. It pushes that alone around a call of the write
//! barrier or of C, and pops it straight after.

use gimli::{AArch64, Register};
use profiler_model::Snapshot;
use profiler_unwind::{Registers, Text};

use super::frame_state::{FrameState, Path, Step, search};
pub use crate::jit::a64::FP;
use crate::jit::a64::{self, Access, Instruction, LENGTH, LR, SP, Transfer};

/// A bytecode handler has its bytecode and its offset in these, and saves the offset only before a call.
pub const BYTECODE: Register = AArch64::X20;
pub const BYTECODE_OFFSET: Register = AArch64::X19;
/// A tail call jumps through one of these.
const SCRATCH: [Register; 2] = [AArch64::X16, AArch64::X17];

/// A `bl`.
pub const DEOPT_EXIT_SIZE: u32 = 4;
/// Baseline code sets the frame pointer itself, before a builtin makes the rest of its frame.
pub const BASELINE_CALLS_WITHOUT_FRAME: bool = false;
/// Whether nothing of a frame lies above its return address.
pub const RETURN_ADDRESS_IS_TOPMOST: bool = false;

/// The types of the frames by which C++ calls and constructs.
const ENTRY_FRAMES: [u64; 2] = [1, 2];
/// `x19` to `x28`, and `d8` to `d15`.
const SAVED_GENERAL: u64 = 80;
const SAVED_VECTORS: u64 = 64;
/// No prologue has more instructions before it sets the frame pointer.
const MAX_PROLOGUE: u64 = 16;

/// What code that has no frame does on its way out. All offsets are from the stack pointer at its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frameless {
    popped: i64,
    /// The caller's stack pointer.
    size: i64,
    /// Where the return address is, unless that is the link register.
    return_address: Option<i64>,
    /// Where the path itself has pushed the link register.
    pushed_link: Option<i64>,
    /// Whether a call has overwritten the link register.
    has_called: bool,
    /// Whether a scratch register was last set as for a `switch`.
    has_table: bool,
    /// Whether the path ends in a prologue.
    is_entering: bool,
}

impl Frameless {
    pub const AT_ENTRY: Self = Self {
        popped: 0,
        size: 0,
        return_address: None,
        pushed_link: None,
        has_called: false,
        has_table: false,
        is_entering: false,
    };

    /// The return address, with the caller's stack pointer.
    pub fn return_addresses(self, registers: &Registers, stack: &Snapshot) -> impl Iterator<Item = (u64, u64)> {
        let above = |offset| registers.sp().wrapping_add_signed(offset);
        let address = self.return_address.map_or(registers.link(), |offset| stack.word(above(offset)));
        address.map(|address| (registers.address(address), above(self.size))).into_iter()
    }

    fn take(&mut self, instruction: &Instruction) -> Step {
        let is_pop = matches!(instruction, Instruction::Transfer(Transfer { is_load: true, base: SP, .. }));
        match (*instruction, a64::access(instruction, FP), a64::access(instruction, LR)) {
            _ if self.has_called && !is_pop => return Step::ShowsFrame,
            (Instruction::Add { to: FP, from: SP, .. }, ..) | (_, Some(Access::Store(_)), _) => {
                self.is_entering = true;
                return Step::ShowsNoFrame;
            }
            (Instruction::Add { to: SP, from: FP, .. }, ..) => return Step::ShowsFrame,
            _ if instruction.writes(FP) => return Step::ShowsFrame,
            (.., Some(Access::Store(offset))) => self.pushed_link = Some(self.popped + offset),
            (.., Some(Access::Load(offset))) => {
                let slot = Some(self.popped + offset);
                self.return_address = if slot == self.pushed_link { self.return_address } else { slot };
                self.has_called = false;
            }
            _ if instruction.writes(LR) => return Step::ShowsFrame,
            _ => self.has_called |= a64::is_call(instruction),
        }
        self.popped += a64::popped(instruction).unwrap_or(0);
        self.size = self.size.max(self.popped);
        if SCRATCH.into_iter().any(|register| instruction.writes(register)) {
            self.has_table = matches!(instruction, Instruction::Compute { .. } | Instruction::AddRegister { .. });
        }
        match *instruction {
            Instruction::Return(LR) => Step::ShowsNoFrame,
            Instruction::JumpRegister(register) if SCRATCH.contains(&register) && !self.has_table => Step::JumpsAway,
            Instruction::Jump(to) => Step::Jump(to),
            Instruction::Branch(to, _) => Step::Branch(to),
            _ if a64::goes_on(instruction) => Step::Next,
            _ => Step::Ends,
        }
    }
}

impl Path for Frameless {
    fn step(&mut self, code: &[u8], pc: u64) -> Option<(Step, usize)> {
        Some((self.take(&a64::decode_all(code, pc).next()?.1), LENGTH as usize))
    }
}

pub fn frame_state(text: &dyn Text, pc: u64, has_called: bool) -> Option<FrameState<Frameless>> {
    let mut state = search(text, pc, Frameless { has_called, ..Frameless::AT_ENTRY })?;
    if let FrameState::Absent(Frameless { is_entering: true, size, .. }) = &mut state {
        let pushes = a64::before(text, pc, MAX_PROLOGUE).map_while(|it| a64::popped(&it).filter(|&by| by <= 0));
        *size = (*size).max(-pushes.sum::<i64>());
    }
    Some(state)
}

/// The bytes that a frame has above its return address. Code that C++ calls saves that one's registers there.
pub fn saved_above_frame(stub_kind: Option<u64>, is_regexp: bool) -> u64 {
    match stub_kind {
        _ if is_regexp => SAVED_GENERAL,
        Some(kind) if ENTRY_FRAMES.contains(&kind) => SAVED_GENERAL + SAVED_VECTORS,
        _ => 0,
    }
}

/// The end and the target of all that looks like a conditional jump.
pub fn conditional_jumps(code: &[u8]) -> impl Iterator<Item = (u32, u32)> {
    a64::decode_all(code, 0).filter_map(|(pc, instruction)| match instruction {
        Instruction::Branch(target, _) => Some(((pc + LENGTH) as u32, target as u32)),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jit::a64::Code;

    const CALL: u32 = 0x9400_0100;
    const RET: u32 = 0xd65f_03c0;
    /// `stp x30, xzr, [sp, #-16]!` and `ldp x30, xzr, [sp], #16`.
    const PUSH_LINK: u32 = 0xa9bf_7ffe;
    const POP_LINK: u32 = 0xa8c1_7ffe;
    /// `mov sp, x29` and `ldp x29, x30, [sp], #16`.
    const LEAVE: [u32; 2] = [0x9100_03bf, 0xa8c1_7bfd];

    /// For each instruction of code that has no frame there: the place of the return address, and the caller's stack pointer.
    fn states(code: &[u32]) -> Vec<Option<(Option<i64>, i64)>> {
        let state =
            |index: usize| match frame_state(&Code(code), 4 * index as u64, index > 0 && code[index - 1] == CALL)? {
                FrameState::Absent(it) => Some((it.return_address, it.size)),
                FrameState::Built => None,
            };
        (0..code.len()).map(state).collect()
    }

    #[test]
    fn a_frame_is_there_from_when_the_frame_pointer_is_set_until_it_is_popped() {
        // stp xzr, x16, [sp, #-32]!; stp x29, x30, [sp, #16]; add x29, sp, #16; and at the end add sp, sp, #48
        let code = [0xa9be_43ff, 0xa901_7bfd, 0x9100_43fd, CALL, LEAVE[0], LEAVE[1], 0x9100_c3ff, RET];
        let in_link = |size| Some((None, size));
        assert_eq!(states(&code), [in_link(0), in_link(32), in_link(32), None, None, None, in_link(48), in_link(0)]);
    }

    #[test]
    fn a_pushed_link_register_is_the_return_address_only_where_there_is_no_frame() {
        let (in_link, on_top) = (Some((None, 0)), Some((Some(0), 16)));
        assert_eq!(states(&[PUSH_LINK, CALL, POP_LINK, RET]), [in_link, on_top, on_top, in_link]);
        assert_eq!(states(&[PUSH_LINK, CALL, POP_LINK, LEAVE[0]]), [None; 4]);
    }

    #[test]
    fn a_switch_is_no_tail_call() {
        // mov x17, x2 or add x17, x17, w0, uxtw #2; br x17
        assert_eq!([0xaa02_03f1, 0x8b20_4a31].map(|it| states(&[it, 0xd61f_0220])[0]), [Some((None, 0)), None]);
    }
}
