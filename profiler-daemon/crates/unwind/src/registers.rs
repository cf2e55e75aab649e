//! A frame's registers.

use gimli::Register;

/// The most that any architecture has, with its program counter.
const MAX_REGISTERS: usize = 17;

/// The general registers by their DWARF numbers. Any of them may be lost.
#[derive(Clone, Copy)]
pub struct Registers {
    values: [u64; MAX_REGISTERS],
    /// Bit `n` is set if register `n` is known.
    known: u64,
    pc: Register,
    sp: Register,
}

impl Registers {
    /// The first registers are known, and the rest lost. `pc` and `sp` are the numbers of those two.
    #[inline]
    pub fn new(first: &[u64], pc: Register, sp: Register) -> Self {
        let mut values = [0; _];
        values[..first.len()].copy_from_slice(first);
        Self { values, known: (1 << first.len()) - 1, pc, sp }
    }

    /// Registers of the same architecture, of which only these two are known.
    pub fn only(&self, pc: u64, sp: u64) -> Self {
        let mut registers = Self::new(&[], self.pc, self.sp);
        registers.keep_only(pc, sp);
        registers
    }

    /// Sets these two, and marks all others as lost.
    #[inline]
    pub fn keep_only(&mut self, pc: u64, sp: u64) {
        self.known = 0;
        self.set_pc(pc);
        self.set_sp(sp);
    }

    /// It is `None` if the register is lost.
    #[inline]
    pub fn get(&self, register: Register) -> Option<u64> {
        self.values.get(usize::from(register.0)).copied().filter(|_| self.known >> register.0 & 1 != 0)
    }

    /// `None` marks the register as lost.
    #[inline]
    pub fn set(&mut self, register: Register, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(register.0)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << register.0) | u64::from(value.is_some()) << register.0;
        }
    }

    /// Whether no frame can do without this one.
    #[inline]
    pub(crate) fn is_essential(&self, register: Register) -> bool {
        register == self.pc || register == self.sp
    }

    /// The program counter.
    #[inline]
    pub fn pc(&self) -> u64 {
        self.values[usize::from(self.pc.0)]
    }

    /// The stack pointer.
    #[inline]
    pub fn sp(&self) -> u64 {
        self.values[usize::from(self.sp.0)]
    }

    #[inline]
    pub(crate) fn set_sp(&mut self, sp: u64) {
        self.set(self.sp, Some(sp));
    }

    #[inline]
    pub(crate) fn set_pc(&mut self, pc: u64) {
        self.set(self.pc, Some(pc));
    }
}
