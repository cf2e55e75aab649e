//! The simple computations by which nearly all rules find a value.

use gimli::Register;

/// Pseudo-registers around this number stand for the stack pointer plus so many eighths of a vector, or minus.
const SCALED_SP: u16 = 4096;
const MAX_EIGHTHS: i64 = 2048;

/// The pseudo-register for the stack pointer `sp` plus a size that scales with SVE's vectors, in eighths of one.
pub fn scaled_sp(sp: Register, eighths: i64) -> Option<Register> {
    let scaled = (eighths.abs() <= MAX_EIGHTHS).then(|| Register(SCALED_SP.wrapping_add_signed(eighths as i16)));
    if eighths == 0 { Some(sp) } else { scaled }
}

/// The eighths that such a pseudo-register adds.
pub fn eighths_of(register: Register) -> Option<i64> {
    Some(i64::from(register.0) - i64::from(SCALED_SP)).filter(|eighths| eighths.abs() <= MAX_EIGHTHS)
}

/// A register plus an offset, and then up to two times the word at that address plus another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Chain {
    pub base: Register,
    pub loads: u8,
    pub offsets: [i32; 3],
}

impl Chain {
    /// The register itself.
    pub const fn of(base: Register) -> Self {
        Self { base, loads: 0, offsets: [0; 3] }
    }

    /// This plus a constant.
    pub fn plus(mut self, offset: i64) -> Option<Self> {
        let last = self.offsets.get_mut(usize::from(self.loads))?;
        *last = i64::from(*last).checked_add(offset)?.try_into().ok()?;
        Some(self)
    }

    /// The word at this address.
    pub fn load(self) -> Option<Self> {
        (usize::from(self.loads) + 1 < self.offsets.len()).then_some(Self { loads: self.loads + 1, ..self })
    }

    /// How far this lies above `other`, if they differ only by a constant.
    pub fn above(self, other: Self) -> Option<i64> {
        let last = |chain: Self| chain.offsets.get(usize::from(chain.loads)).copied().map(i64::from);
        let distance = last(self)? - last(other)?;
        (other.plus(distance)? == self).then_some(distance)
    }
}
