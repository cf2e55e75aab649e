//! How to get a caller's registers from its callee's. Tables and instruction analysis both give this form.

use gimli::Register;

use crate::chain::Chain;
use crate::expression;
use crate::memory::{Fault, Memory};
use crate::registers::Registers;

/// Where a value comes from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// It is lost.
    Undefined,
    /// The word at this offset from the CFA.
    AtCfa(i32),
    /// The CFA plus this.
    CfaPlus(i32),
    /// A computation on one of the callee's registers.
    Chain(Chain),
    /// The word at the address that a DWARF expression gives.
    AtExpression(Box<[u8]>),
    /// What a DWARF expression gives.
    Expression(Box<[u8]>),
}

/// A register that it does not list keeps its value, apart from the stack pointer, which becomes the CFA, and
/// the link register, which is lost.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rule {
    /// The canonical frame address: the stack pointer before the call.
    pub(crate) cfa: Value,
    /// The return address is among these, as the program counter.
    pub(crate) registers: Box<[(Register, Value)]>,
}

impl Value {
    #[inline]
    fn evaluate(&self, cfa: Option<u64>, registers: &Registers, memory: &mut Memory<'_>) -> Result<u64, Fault> {
        let from_cfa = |offset: i32| cfa.map(|cfa| cfa.wrapping_add_signed(offset.into())).ok_or(Fault::Unknowable);
        match self {
            Self::Undefined => Err(Fault::Unknowable),
            Self::AtCfa(offset) => memory.word(from_cfa(*offset)?),
            Self::CfaPlus(offset) => from_cfa(*offset),
            Self::Chain(Chain { base, loads, offsets: [first, rest @ ..] }) => {
                let start =
                    registers.get_or_derive(*base).ok_or(Fault::Unknowable)?.wrapping_add_signed((*first).into());
                let mut further = rest.iter().take(usize::from(*loads));
                further.try_fold(start, |address, &offset| {
                    Ok(memory.word(registers.address(address))?.wrapping_add_signed(offset.into()))
                })
            }
            Self::AtExpression(bytes) => {
                expression::evaluate(bytes, cfa, registers, memory).and_then(|at| memory.word(registers.address(at)))
            }
            Self::Expression(bytes) => expression::evaluate(bytes, cfa, registers, memory),
        }
    }
}

impl Rule {
    /// The caller's registers. One that was saved outside the snapshot is merely lost, unless it is the return address.
    pub(crate) fn apply(&self, callee: &Registers, memory: &mut Memory<'_>) -> Result<Registers, Fault> {
        let cfa = callee.address(self.cfa.evaluate(None, callee, memory)?);
        let mut caller = *callee;
        caller.lose_link();
        caller.set_sp(cfa);
        let mut fault = None;
        for (register, value) in &self.registers {
            let mut value = value.evaluate(Some(cfa), callee, memory);
            if callee.is_essential(*register) {
                value = value.map(|pointer| callee.address(pointer));
                fault = fault.or(value.err());
            }
            caller.set(*register, value.ok());
        }
        fault.map_or(Ok(caller), Err)
    }

    /// The CFA, unless it takes more than a chain to compute.
    pub(crate) fn cfa_chain(&self) -> Option<Chain> {
        match &self.cfa {
            Value::Chain(chain) => Some(*chain),
            Value::Expression(bytes) => expression::as_chain(bytes),
            _ => None,
        }
    }

    /// Where a register's value comes from, unless it keeps it.
    pub(crate) fn value_of(&self, register: Register) -> Option<&Value> {
        self.registers.iter().find(|(own, _)| *own == register).map(|(_, value)| value)
    }

    /// How far above the CFA a register is saved, if that is a constant.
    pub(crate) fn slot_of(&self, register: Register) -> Option<i64> {
        match *self.value_of(register)? {
            Value::AtCfa(offset) => Some(offset.into()),
            Value::Chain(Chain { base, loads: 1, offsets: [offset, 0, _] }) => {
                Chain::of(base).plus(offset.into())?.above(self.cfa_chain()?)
            }
            _ => None,
        }
    }

    /// How far above the CFA the frame pointer is saved, if the return address is right above that.
    pub(crate) fn frame_record(&self, fp: Register, pc: Register) -> Option<i64> {
        self.slot_of(fp).filter(|slot| self.slot_of(pc) == Some(slot + 8))
    }

    /// Whether the frame's size is the same whenever the thread is at this address.
    pub(crate) fn has_fixed_size(&self, sp: Register) -> bool {
        matches!(self.cfa, Value::Chain(Chain { base, loads: 0, .. }) if base == sp)
    }
}
