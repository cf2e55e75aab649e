//! What instructions do to the stack and to saved registers.

use gimli::Register;

use super::abi::{A64, FP, LR, SP, ZERO};
use super::instruction::{Instruction, Transfer};
use crate::chain::{Chain, eighths_of, scaled_sp};
use crate::symbolic::{CONSTANT, Machine, Symbol};

impl Machine<A64> {
    /// Runs an instruction that goes on to the next.
    pub fn run(&mut self, instruction: &Instruction) {
        let constant = |value: i64| Chain::of(CONSTANT).plus(value);
        self.compared = None;
        match *instruction {
            Instruction::Add { to, from, offset } => {
                self.compute(to, self.get(from).and_then(|value| value.plus(offset)), [from, ZERO])
            }
            Instruction::AddRegister { to, left, right, sign } => {
                let sum = self.constant(right).and_then(|amount| self.get(left)?.plus(sign * amount));
                self.compute(to, sum, [left, right]);
            }
            Instruction::AddScalable { to, from, eighths } => {
                let sum = self.get(from).filter(|value| value.loads == 0).and_then(|value| {
                    let before = if value.base == SP { 0 } else { eighths_of(value.base)? };
                    Some(Chain { base: scaled_sp(SP, before + eighths)?, ..value })
                });
                self.compute(to, sum, [ZERO; 2]);
            }
            Instruction::Number { to, value } => self.compute(to, constant(value), [ZERO; 2]),
            Instruction::Insert { to, bits, shift } => {
                let value = self.constant(to).and_then(|old| constant(old & !(0xffff << shift) | bits << shift));
                self.compute(to, value, [ZERO; 2]);
            }
            Instruction::Address { to, address } => self.compute(to, constant(address.cast_signed()), [ZERO; 2]),
            Instruction::Compare(SP, other) => self.compared = self.get(other),
            Instruction::Compute { to, from } => self.compute(to, None, from),
            Instruction::LoadIndexed(to) => {
                self.set(to, None);
                self.set_from_table(to, to != ZERO);
            }
            Instruction::Overwrite(registers) => registers.into_iter().for_each(|to| self.compute(to, None, [ZERO; 2])),
            Instruction::Transfer(transfer) => self.transfer(transfer),
            _ => {}
        }
    }

    fn compute(&mut self, to: Register, value: Symbol, from: [Register; 2]) {
        self.set(to, value);
        self.set_from_table(to, to != ZERO && from.into_iter().any(|from| self.is_from_table(from)));
    }

    fn transfer(&mut self, Transfer { is_load, registers, is_wide, base, offset, writeback }: Transfer) {
        let start = self.get(base);
        for (register, offset) in registers.into_iter().zip([offset, offset + 8]).filter(|(it, _)| *it != ZERO) {
            let address = start.and_then(|start| start.plus(offset)).filter(|_| is_wide);
            if is_load {
                self.compute(register, self.load(address), [ZERO; 2]);
                self.has_restored |= register == LR && is_wide && [SP, FP].contains(&base);
            } else {
                self.store(address, self.get(register));
            }
        }
        if writeback != 0 {
            self.set(base, start.and_then(|start| start.plus(writeback)));
        }
    }
}
