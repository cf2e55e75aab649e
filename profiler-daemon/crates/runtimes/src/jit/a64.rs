//! Reads the A64 instructions around an address in generated code.

use gimli::Register;
use profiler_unwind::Text;
pub use profiler_unwind::aarch64::{FP, Instruction, LENGTH, LR, SP, Transfer, decode_all};

/// Up to `count` instructions from `pc` on.
pub fn from(text: &dyn Text, pc: u64, count: u64) -> Vec<Instruction> {
    let mut bytes = vec![0; (count * LENGTH) as usize];
    let length = text.read(pc, &mut bytes);
    decode_all(&bytes[..length], pc).map(|(_, instruction)| instruction).collect()
}

/// Up to `count` instructions that lead straight to `pc`, the nearest first.
pub fn before(text: &dyn Text, pc: u64, count: u64) -> impl Iterator<Item = Instruction> {
    let count = count.min(pc / LENGTH);
    let all = Some(from(text, pc - count * LENGTH, count)).filter(|all| all.len() as u64 == count);
    all.unwrap_or_default().into_iter().rev().take_while(goes_on)
}

/// Whether the next instruction can follow it.
pub fn goes_on(instruction: &Instruction) -> bool {
    use Instruction::{Jump, JumpRegister, Return, Trap};
    !matches!(instruction, Jump(_) | JumpRegister(_) | Return(_) | Trap)
}

pub fn is_call(instruction: &Instruction) -> bool {
    matches!(instruction, Instruction::Call(_) | Instruction::CallRegister)
}

/// What it adds to the stack pointer, unless it computes that.
pub fn popped(instruction: &Instruction) -> Option<i64> {
    match *instruction {
        Instruction::Transfer(Transfer { base: SP, writeback: by, .. })
        | Instruction::Add { to: SP, from: SP, offset: by } => Some(by),
        _ => (!instruction.writes(SP)).then_some(0),
    }
}

/// A register's place on the stack, as an offset from the stack pointer before the instruction that moves it.
#[derive(Clone, Copy)]
pub enum Access {
    Load(i64),
    Store(i64),
}

pub fn access(instruction: &Instruction, register: Register) -> Option<Access> {
    let Instruction::Transfer(Transfer { base: SP, is_wide: true, is_load, registers, offset, .. }) = *instruction
    else {
        return None;
    };
    let offset = offset + 8 * registers.iter().position(|it| *it == register)? as i64;
    Some(if is_load { Access::Load(offset) } else { Access::Store(offset) })
}

/// Instructions from address 0 on.
#[cfg(test)]
pub struct Code<'a>(pub &'a [u32]);

#[cfg(test)]
impl Text for Code<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let bytes: &[u8] = bytemuck::cast_slice(self.0);
        std::io::Read::read(&mut bytes.get(address as usize..).unwrap_or_default(), buffer).unwrap()
    }
}
