//! A frame's registers.

use gimli::Register;

use crate::chain::eighths_of;

/// The most that any architecture has, with its program counter.
const MAX_REGISTERS: usize = 33;
/// `VG`, by which a table gives the size of a frame that holds SVE's vectors.
const VECTOR_GRANULES: Register = Register(46);

/// The general registers by their DWARF numbers. Any of them may be lost.
#[derive(Clone, Copy)]
pub struct Registers {
    values: [u64; MAX_REGISTERS],
    /// Bit `n` is set if register `n` is known.
    known: u64,
    pc: Register,
    sp: Register,
    link: Option<Register>,
    /// The bits of a pointer that are its address.
    address_mask: u64,
    /// The words in a scalable vector, or 0.
    vector_granules: u8,
}

impl Registers {
    /// The first registers are known, and the rest lost. `pc` and `sp` are the numbers of those two.
    #[inline]
    pub fn new(first: &[u64], pc: Register, sp: Register) -> Self {
        let mut values = [0; _];
        values[..first.len()].copy_from_slice(first);
        Self { values, known: (1 << first.len()) - 1, pc, sp, link: None, address_mask: u64::MAX, vector_granules: 0 }
    }

    /// The same, on an architecture that has a link register, and whose pointers have other bits than `address_mask`.
    pub fn with_link(self, link: Register, address_mask: u64) -> Self {
        let mut registers = Self { link: Some(link), address_mask, ..self };
        registers.set_pc(self.pc());
        registers.set_sp(self.sp());
        registers
    }

    /// Sets the words in a scalable vector. 0 stands for unknown.
    pub(crate) fn set_vector_granules(&mut self, granules: u32) {
        self.vector_granules = granules.try_into().unwrap_or(0);
    }

    /// Registers of the same architecture, of which only these two are known.
    pub fn only(&self, pc: u64, sp: u64) -> Self {
        let mut registers = *self;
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

    /// The same, or a pseudo-register that depends on the length of scalable vectors.
    #[inline]
    pub(crate) fn get_or_derive(&self, register: Register) -> Option<u64> {
        self.get(register).or_else(|| {
            let size = Some(self.vector_granules).filter(|&size| size != 0)?;
            let scaled = eighths_of(register).map(|count| self.sp().wrapping_add_signed(count * i64::from(size)));
            scaled.or((register == VECTOR_GRANULES).then_some(size.into()))
        })
    }

    /// A pointer without its tag and its pointer authentication code.
    #[inline]
    pub fn address(&self, pointer: u64) -> u64 {
        pointer & self.address_mask
    }

    /// The address in the link register. It is known only in a frame that was interrupted, and may be a dead one there.
    #[inline]
    pub fn link(&self) -> Option<u64> {
        Some(self.address(self.get(self.link?)?))
    }

    /// Marks the link register as lost, as it is to a frame that has made a call.
    #[inline]
    pub(crate) fn lose_link(&mut self) {
        if let Some(link) = self.link {
            self.set(link, None);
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
        self.set(self.sp, Some(self.address(sp)));
    }

    #[inline]
    pub(crate) fn set_pc(&mut self, pc: u64) {
        self.set(self.pc, Some(self.address(pc)));
    }
}
