//! What instructions do to the stack and to saved registers.

use gimli::{Register, X86_64};
use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register as Operand};

use super::abi::{CALLEE_SAVED, FP, SP, X86};
use crate::chain::Chain;
use crate::symbolic::{CONSTANT, Machine, Symbol};

/// The DWARF number of a general register of any width.
fn number(register: Operand) -> Option<Register> {
    const BY_ENCODING: [u16; 8] = [0, 2, 1, 3, 7, 6, 4, 5];
    let encoding = register.is_gpr().then(|| register.full_register().number())?;
    Some(Register(BY_ENCODING.get(encoding).copied().unwrap_or(encoding as u16)))
}

impl Machine<X86> {
    fn move_sp(&mut self, by: i64) {
        self.set(SP, self.get(SP).and_then(|sp| sp.plus(by)));
    }

    fn pop(&mut self) -> Symbol {
        let value = self.load(self.get(SP));
        self.move_sp(8);
        value
    }

    fn address(&self, instruction: &Instruction) -> Symbol {
        if instruction.is_ip_rel_memory_operand() {
            return Chain::of(CONSTANT).plus(instruction.ip_rel_memory_address() as i64);
        }
        let base = Some(instruction.memory_base())
            .filter(|base| base.is_gpr64() && instruction.memory_index() == Operand::None)?;
        self.get(number(base).filter(|_| !instruction.has_segment_prefix())?)?
            .plus(instruction.memory_displacement64() as i64)
    }

    /// The value of a 64-bit operand.
    pub fn operand(&self, instruction: &Instruction, index: u32) -> Symbol {
        match instruction.op_kind(index) {
            OpKind::Register => self.get(number(Some(instruction.op_register(index)).filter(|it| it.is_gpr64())?)?),
            OpKind::Memory if instruction.memory_size().size() == 8 => self.load(self.address(instruction)),
            _ => None,
        }
    }

    /// Where a jump through a pointer goes, if the path has made that pointer from the program counter.
    pub fn known_target(&self, jump: &Instruction) -> Option<u64> {
        self.operand(jump, 0)?.above(Chain::of(CONSTANT))?.try_into().ok()
    }

    fn write(&mut self, instruction: &Instruction, index: u32, value: Symbol) {
        let register = instruction.op_register(index);
        match (instruction.op_kind(index), number(register)) {
            (OpKind::Register, Some(number)) => self.set(number, value.filter(|_| register.is_gpr64())),
            (OpKind::Memory, _) => self.store(self.address(instruction), value),
            _ => {}
        }
    }

    /// Whether the first operand is, or was computed from, an entry of a table.
    pub fn uses_table(&self, instruction: &Instruction, index: u32) -> bool {
        match instruction.op_kind(index) {
            OpKind::Register => number(instruction.op_register(index)).is_some_and(|it| self.is_from_table(it)),
            OpKind::Memory => instruction.memory_index() != Operand::None,
            _ => false,
        }
    }

    /// Runs an instruction that goes on to the next.
    pub fn run(&mut self, instruction: &Instruction, factory: &mut InstructionInfoFactory) {
        self.compared = None;
        let target = (instruction.op0_kind() == OpKind::Register).then(|| instruction.op0_register());
        if target.is_some_and(|target| target.is_vector_register() || target.is_k()) {
            return;
        }
        if let Some(target) = target.and_then(number).filter(|_| instruction.op_count() == 2) {
            let is_entry = match instruction.mnemonic() {
                Mnemonic::Cmp | Mnemonic::Test => self.uses_table(instruction, 0),
                Mnemonic::Add | Mnemonic::Sub => self.uses_table(instruction, 0) || self.uses_table(instruction, 1),
                _ => self.uses_table(instruction, 1),
            };
            self.set_from_table(target, is_entry);
        }
        let constant = || instruction.try_immediate(1).ok().map(|constant| constant as i64);
        let plus = |by: Option<i64>| self.operand(instruction, 0)?.plus(by?);
        match instruction.mnemonic() {
            Mnemonic::Nop | Mnemonic::Endbr64 | Mnemonic::Test => {}
            Mnemonic::Mov => self.write(instruction, 0, self.operand(instruction, 1)),
            Mnemonic::Lea => self.write(instruction, 0, self.address(instruction)),
            Mnemonic::Add => self.write(instruction, 0, plus(constant())),
            Mnemonic::Sub => self.write(instruction, 0, plus(constant().and_then(i64::checked_neg))),
            Mnemonic::Cmp if instruction.op0_register() == Operand::RSP => self.compared = self.operand(instruction, 1),
            Mnemonic::Cmp if instruction.op1_register() == Operand::RSP => self.compared = self.operand(instruction, 0),
            Mnemonic::Cmp => {}
            Mnemonic::Xchg => {
                let (first, second) = (self.operand(instruction, 0), self.operand(instruction, 1));
                self.write(instruction, 0, second);
                self.write(instruction, 1, first);
            }
            Mnemonic::Push | Mnemonic::Pushfq => {
                let value = if instruction.op_count() == 1 { self.operand(instruction, 0) } else { None };
                self.move_sp(instruction.stack_pointer_increment().into());
                self.store(self.get(SP), value);
            }
            Mnemonic::Pop => {
                let value = self.pop();
                self.write(instruction, 0, value);
                self.has_restored |= target.and_then(number).is_some_and(|target| CALLEE_SAVED.contains(&target));
            }
            Mnemonic::Popfq => self.move_sp(8),
            Mnemonic::Leave => {
                self.set(SP, self.get(FP));
                let value = self.pop();
                self.set(FP, value);
                self.has_restored = true;
            }
            Mnemonic::Syscall => {
                [X86_64::RAX, X86_64::RCX, X86_64::R11].into_iter().for_each(|lost| self.set(lost, None))
            }
            _ => {
                let reads_only = |access| {
                    matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess | OpAccess::None)
                };
                let written =
                    factory.info(instruction).used_registers().iter().filter(|used| !reads_only(used.access()));
                written.filter_map(|used| number(used.register())).for_each(|lost| self.set(lost, None));
            }
        }
    }
}
