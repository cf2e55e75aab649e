//! Steps from a managed frame to its caller.

use profiler_model::Snapshot;
use profiler_unwind::Registers;

use super::arch::SAVED;
use super::frame::{FrameRule, UNSAVED};

/// A frame's registers. Most that were saved are never needed, so only their places are kept.
#[derive(Clone, Copy)]
pub struct Link<'a> {
    pub pc: u64,
    pub sp: u64,
    /// 0 for a register that still has its value in `first`.
    places: [u64; SAVED.len()],
    /// The link register, which only an interrupted frame has.
    link: Option<u64>,
    first: &'a Registers,
}

impl<'a> Link<'a> {
    pub fn of(first: &'a Registers) -> Self {
        Self { pc: first.pc(), sp: first.sp(), places: [0; _], link: first.link(), first }
    }

    fn saved(&self, index: usize, stack: &Snapshot) -> Option<u64> {
        if self.places[index] == 0 { self.first.get(SAVED[index]) } else { stack.word(self.places[index]) }
    }

    /// The error is the address of a word that the snapshot lacks, if that is why there is none.
    pub fn caller(mut self, rule: &FrameRule, stack: &Snapshot) -> Result<Self, Option<u64>> {
        let base = match rule.frame_offset {
            None => self.sp,
            Some(offset) => {
                let base = self.saved(0, stack).and_then(|fp| fp.checked_sub(offset.into()));
                base.filter(|&base| base >= self.sp).ok_or(None)?
            }
        };
        let (sp, at) = (base.checked_add(rule.cfa.into()).ok_or(None)?, base.wrapping_add(rule.return_address.into()));
        let pc = match rule.return_address {
            UNSAVED => self.link.ok_or(None)?,
            offset if offset < rule.cfa => self.first.address(stack.word(at).ok_or(Some(at))?),
            _ => return Err(None),
        };
        for (place, offset) in self.places.iter_mut().zip(rule.saved).filter(|(_, offset)| *offset != UNSAVED) {
            *place = base.wrapping_add(offset.into());
        }
        Ok(Self { pc, sp, link: None, ..self })
    }

    pub fn registers(&self, stack: &Snapshot) -> Registers {
        let mut registers = self.first.only(self.pc, self.sp);
        (0..SAVED.len()).for_each(|index| registers.set(SAVED[index], self.saved(index, stack)));
        registers
    }
}
