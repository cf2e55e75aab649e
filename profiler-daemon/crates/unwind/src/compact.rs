//! The form in which the rules of ordinary frames are cached.

use profiler_model::Snapshot;

use crate::arch::{Arch, MAX_CALLEE_SAVED};
use crate::chain::Chain;
use crate::instructions::{Call, Role};
use crate::pc_info::{Origin, PcInfo};
use crate::registers::Registers;
use crate::rule::{Rule, Value};
use crate::trace::HUGE_FRAME;

const WORD: u64 = 8;
/// In place of a slot: the register keeps its value.
const KEPT: i8 = i8::MIN;

/// The whole rule of an ordinary address, small enough to lie in a cache's own table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CompactRule {
    /// The CFA is `cfa_offset` above this.
    base: Base,
    cfa_offset: u16,
    /// The return address is saved at `CFA - 8 * return_slot`. With 0 it is in the link register.
    return_slot: u16,
    /// `Arch::callee_saved[i]` is saved at `CFA - 8 * (return_slot + saved[i])`, unless that is [`KEPT`].
    saved: [i8; MAX_CALLEE_SAVED],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Base {
    StackPointer,
    FramePointer,
    /// The frame has no caller.
    Root,
}

impl CompactRule {
    /// The rule of a frame that has no caller.
    pub const ROOT: Self = Self { base: Base::Root, cfa_offset: 0, return_slot: 0, saved: [KEPT; _] };

    /// A return address has one if a call in a file precedes it, and nothing is special about it.
    pub fn of_return(arch: &Arch, info: &PcInfo) -> Option<Self> {
        match (info.origin, info.call, info.role) {
            (_, Call::None, _) => None,
            (Origin::File | Origin::Runtime, _, Role::Root) => Some(Self::ROOT),
            (Origin::File | Origin::Runtime, _, Role::Ordinary) => Self::of_rule(arch, info.rule.as_ref()?),
            _ => None,
        }
    }

    /// A rule has one if the return address is where a call or a prologue puts it, and the saved registers near that.
    pub fn of_rule(arch: &Arch, rule: &Rule) -> Option<Self> {
        let Value::Chain(Chain { base, loads: 0, offsets: [offset, ..] }) = rule.cfa else { return None };
        let base = match base {
            _ if base == arch.sp => Base::StackPointer,
            _ if base == arch.fp => Base::FramePointer,
            _ => return None,
        };
        let slot = |value: &Value| match *value {
            Value::AtCfa(offset @ ..0) if offset % WORD as i32 == 0 => u16::try_from(offset / -(WORD as i32)).ok(),
            _ => None,
        };
        let return_slot = match (rule.value_of(arch.pc)?, arch.link) {
            (Value::Chain(chain), Some(link)) if *chain == Chain::of(link) => 0,
            (value, link) => slot(value).filter(|&slot| slot == 1 || link.is_some())?,
        };
        let mut compact = Self { base, cfa_offset: offset.try_into().ok()?, return_slot, saved: [KEPT; _] };
        for (register, value) in rule.registers.iter().filter(|(register, _)| *register != arch.pc) {
            let index = arch.callee_saved.iter().position(|saved| saved == register)?;
            let distance = i32::from(slot(value)?) - i32::from(return_slot);
            compact.saved[index] = distance.try_into().ok().filter(|&distance| distance != KEPT)?;
        }
        Some(compact)
    }

    /// The caller's stack pointer and program counter, unless the frame is huge or leads down.
    #[inline]
    pub fn caller(self, arch: &Arch, registers: &Registers, stack: &Snapshot) -> Option<(u64, u64)> {
        let base = if self.base == Base::FramePointer { registers.get(arch.fp)? } else { registers.sp() };
        let cfa = registers.address(base.wrapping_add(self.cfa_offset.into()));
        let size = cfa.checked_sub(registers.sp()).filter(|&size| size < HUGE_FRAME)?;
        let pc = match self.return_slot {
            0 => registers.link().filter(|&link| link != registers.pc())?,
            slot => registers.address(stack.word(cfa.wrapping_sub(WORD * u64::from(slot))).filter(|_| size >= WORD)?),
        };
        Some((cfa, pc))
    }

    /// Loads the callee-saved registers from the frame whose CFA is `cfa`.
    #[inline]
    pub fn restore_saved(self, arch: &Arch, cfa: u64, stack: &Snapshot, registers: &mut Registers) {
        let return_slot = cfa.wrapping_sub(WORD * u64::from(self.return_slot));
        for (register, words) in arch.callee_saved.iter().copied().zip(self.saved).filter(|(_, words)| *words != KEPT) {
            registers.set(register, stack.word(return_slot.wrapping_add_signed(-(WORD as i64) * i64::from(words))));
        }
        registers.lose_link();
    }
}
