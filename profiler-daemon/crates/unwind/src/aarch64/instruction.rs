//! An instruction, with no more detail than unwinding needs.

use gimli::Register;

use super::abi::{SP, ZERO};
use crate::symbolic::{Condition, Flow};

/// The bytes that every instruction has, and is aligned to.
pub const LENGTH: u64 = 4;

/// Registers have their DWARF numbers, and an operand that is absent is [`ZERO`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Instruction {
    /// It changes no general register, or only a pointer's authentication code.
    Inert,
    /// `paciasp`, `pacibsp` or `bti c`, which only a prologue has.
    Entry,
    /// `to = from + offset`, in 64 bits. A move is one.
    Add { to: Register, from: Register, offset: i64 },
    /// `to = left + sign * right`, in 64 bits.
    AddRegister { to: Register, left: Register, right: Register, sign: i64 },
    /// `addvl` or `addpl`: `to = from + eighths * VL / 8`, where `VL` is the size of a scalable vector.
    AddScalable { to: Register, from: Register, eighths: i64 },
    /// `movz` or `movn`, or a move of a bit mask.
    Number { to: Register, value: i64 },
    /// `movk`: it replaces the 16 bits from `shift` up.
    Insert { to: Register, bits: i64, shift: u32 },
    /// `adr` or `adrp`.
    Address { to: Register, address: u64 },
    /// `cmp` of two registers.
    Compare(Register, Register),
    /// Any other computation.
    Compute { to: Register, from: [Register; 2] },
    /// It loads from an address that has an index.
    LoadIndexed(Register),
    /// It leaves unknown values in these.
    Overwrite([Register; 2]),
    /// Any other load or store.
    Transfer(Transfer),
    /// `b`.
    Jump(u64),
    /// `b.cond`, `cbz`, `tbz` and their kin.
    Branch(u64, Condition),
    /// `bl`.
    Call(u64),
    /// `blr`.
    CallRegister,
    /// `br`.
    JumpRegister(Register),
    /// `ret`.
    Return(Register),
    /// `brk`, `hlt` or `udf`.
    Trap,
}

/// A load or a store at a constant offset from a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// Otherwise it is a store.
    pub is_load: bool,
    /// The general registers that it moves. The second is for the next word.
    pub registers: [Register; 2],
    /// Whether it moves all 64 bits of those.
    pub is_wide: bool,
    /// The register that has the address.
    pub base: Register,
    /// How far the first word is from the address that `base` has before.
    pub offset: i64,
    /// What it adds to `base`.
    pub writeback: i64,
}

impl Instruction {
    pub(crate) fn flow(&self) -> Flow {
        match *self {
            Self::Jump(target) => Flow::Jump(target),
            Self::Branch(target, condition) => Flow::Branch(target, condition),
            Self::Call(_) | Self::CallRegister => Flow::Call,
            Self::JumpRegister(_) => Flow::IndirectJump,
            Self::Return(_) => Flow::Return,
            Self::Trap => Flow::Trap,
            _ => Flow::Next,
        }
    }

    /// Whether it sets the register. A call counts for none.
    pub fn writes(&self, register: Register) -> bool {
        match *self {
            Self::Add { to, .. }
            | Self::AddRegister { to, .. }
            | Self::AddScalable { to, .. }
            | Self::Number { to, .. }
            | Self::Insert { to, .. }
            | Self::Address { to, .. }
            | Self::Compute { to, .. }
            | Self::LoadIndexed(to) => to == register,
            Self::Overwrite(registers) => registers.contains(&register),
            Self::Transfer(it) => {
                it.is_load && it.registers.contains(&register) || it.writeback != 0 && it.base == register
            }
            _ => false,
        }
    }

    /// Whether it stores the whole register on the stack.
    pub fn saves(&self, register: Register) -> bool {
        matches!(self, Self::Transfer(it) if !it.is_load && it.is_wide && it.base == SP && it.registers.contains(&register))
    }
}

/// The bits of an instruction.
#[derive(Clone, Copy)]
pub struct Word(pub u32);

impl Word {
    /// Whether its bits under `mask` are `value`.
    pub fn is(self, mask: u32, value: u32) -> bool {
        self.0 & mask == value
    }

    pub fn bit(self, index: u32) -> bool {
        self.0 >> index & 1 != 0
    }

    pub fn field(self, lowest: u32, width: u32) -> u32 {
        self.0 >> lowest & ((1 << width) - 1)
    }

    pub fn signed(self, lowest: u32, width: u32) -> i64 {
        ((self.0 << (32 - lowest - width)).cast_signed() >> (32 - width)).into()
    }

    /// The register in a field where 31 is the zero register.
    pub fn register(self, lowest: u32) -> Register {
        Some(self.register_or_sp(lowest)).filter(|&register| register != SP).unwrap_or(ZERO)
    }

    /// The register in a field where 31 is the stack pointer.
    pub fn register_or_sp(self, lowest: u32) -> Register {
        Register(self.field(lowest, 5) as u16)
    }
}
