//! The registers and the stack on one path, in terms of those at its start.

use gimli::Register;

use crate::chain::{Chain, eighths_of};

/// More words than this are rarely of use, and each costs time at every branch.
const MAX_STORES: usize = 48;
/// The base of what a call leaves in the link register, which is no return address of the caller's.
const DEAD_LINK: Register = Register(62);
/// The base of a number or an address of code or data, which is 0.
pub const CONSTANT: Register = Register(63);
/// Bases from here up stand for stack pointers that were realigned or moved by an unknown amount.
const FIRST_OPAQUE: u16 = 1 << 14;

/// A value in terms of the registers at the start, or `None` if it is unknown.
pub type Symbol = Option<Chain>;

/// Whether a value can be computed from the registers and the stack at the start.
pub fn is_real(chain: &Chain) -> bool {
    chain.base < DEAD_LINK || eighths_of(chain.base).is_some()
}

/// A calling convention. The names are those in [`Arch`](crate::Arch).
pub trait Abi: Clone {
    /// An array with a symbol for each general register.
    type Symbols: Clone + Default + AsRef<[Symbol]> + AsMut<[Symbol]>;
    const SP: Register;
    const FP: Register;
    const PC: Register;
    const LINK: Option<Register>;
    const CALLEE_SAVED: &[Register];
    /// The bytes that a call pushes.
    const PUSHED_BY_CALL: i64 = if Self::LINK.is_some() { 0 } else { 8 };
}

/// The state on one path.
#[derive(Clone)]
pub struct Machine<A: Abi> {
    registers: A::Symbols,
    /// Words that were written, by address. All others are as they were at the start.
    stores: Vec<(Chain, Symbol)>,
    next_opaque: u16,
    /// What the stack pointer was compared with by the last instruction.
    pub compared: Symbol,
    /// A bit for each register that holds an entry of a table, or a sum with one.
    from_table: u64,
    /// Whether a saved register has been loaded again, as in an epilogue.
    pub has_restored: bool,
    /// Whether a dead link register has been saved. Only another function would do that, past a call that never returns.
    pub has_saved_dead_link: bool,
}

impl<A: Abi> Machine<A> {
    pub fn new() -> Self {
        let mut registers = A::Symbols::default();
        registers.as_mut().iter_mut().zip(0..).for_each(|(it, number)| *it = Some(Chain::of(Register(number))));
        Self {
            registers,
            stores: Vec::new(),
            next_opaque: FIRST_OPAQUE,
            compared: None,
            from_table: 0,
            has_restored: false,
            has_saved_dead_link: false,
        }
    }

    pub fn get(&self, register: Register) -> Symbol {
        *self.registers.as_ref().get(usize::from(register.0))?
    }

    pub fn set(&mut self, register: Register, mut value: Symbol) {
        // The stack goes on being used from wherever it is, so what is pushed there can be found again.
        if register == A::SP && value.is_none() {
            value = Some(Chain::of(Register(self.next_opaque)));
            self.next_opaque = self.next_opaque.saturating_add(1);
        }
        if let Some(slot) = self.registers.as_mut().get_mut(usize::from(register.0)) {
            *slot = value;
        }
    }

    /// The register's value, if that is a number or an address that the path has made.
    pub fn constant(&self, register: Register) -> Option<i64> {
        self.get(register)?.above(Chain::of(CONSTANT))
    }

    /// The callee-saved registers that no longer have the values which they started with.
    pub fn changed_registers(&self) -> impl Iterator<Item = Register> {
        A::CALLEE_SAVED.iter().copied().filter(|&register| self.get(register) != Some(Chain::of(register)))
    }

    /// Whether the link register still has what the last call left in it.
    pub fn has_dead_link(&self) -> bool {
        A::LINK.is_some_and(|link| self.get(link) == Some(Chain::of(DEAD_LINK)))
    }

    pub fn stores(&self) -> &[(Chain, Symbol)] {
        &self.stores
    }

    pub fn load(&self, address: Symbol) -> Symbol {
        let address = address?;
        self.stores
            .iter()
            .find(|(at, _)| *at == address)
            .map_or_else(|| Some(address).filter(is_real)?.load(), |(_, value)| *value)
    }

    pub fn store(&mut self, address: Symbol, value: Symbol) {
        self.has_saved_dead_link |= value == Some(Chain::of(DEAD_LINK));
        let Some(address) = address.filter(|address| address.base != CONSTANT) else { return };
        if let Some((_, old)) = self.stores.iter_mut().find(|(at, _)| *at == address) {
            *old = value;
        } else if value.is_some() && self.stores.len() < MAX_STORES {
            self.stores.push((address, value));
        }
    }

    /// Whether the register holds an entry of a table, or a sum with one.
    pub fn is_from_table(&self, register: Register) -> bool {
        self.from_table >> register.0 & 1 != 0
    }

    pub fn set_from_table(&mut self, register: Register, is_entry: bool) {
        self.from_table = self.from_table & !(1 << register.0) | u64::from(is_entry) << register.0;
    }

    /// Takes the branch on which the last comparison found its operands equal. Loops that probe a large frame page by
    /// page end that way, after more turns than are followed here.
    pub fn assume_equal(&mut self) {
        if self.compared.is_some() {
            self.set(A::SP, self.compared);
        }
    }

    /// Loses what a callee may change.
    pub fn clobber(&mut self) {
        let all = (0..self.registers.as_ref().len() as u16).map(Register);
        for register in all.filter(|register| *register != A::SP && !A::CALLEE_SAVED.contains(register)) {
            self.set(register, (Some(register) == A::LINK).then_some(Chain::of(DEAD_LINK)));
        }
    }
}
