//! Evaluates the DWARF expressions in unwind tables.

use gimli::{Encoding, EndianSlice, EvaluationResult, Expression, Format, LittleEndian, Operation, Value};

use crate::chain::Chain;
use crate::memory::{Fault, Memory};
use crate::registers::Registers;

/// Real expressions have a dozen steps, but they can loop.
const MAX_STEPS: u32 = 1000;
const ENCODING: Encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 4 };

/// The value that `bytes` leave on top of the stack. The CFA, where there is one, is there at the start.
pub fn evaluate(bytes: &[u8], cfa: Option<u64>, registers: &Registers, memory: &mut Memory<'_>) -> Result<u64, Fault> {
    let mut evaluation = Expression(EndianSlice::new(bytes, LittleEndian)).evaluation(ENCODING);
    evaluation.set_max_iterations(MAX_STEPS);
    cfa.into_iter().for_each(|cfa| evaluation.set_initial_value(cfa));
    let mut state = evaluation.evaluate();
    loop {
        state = match state.map_err(|_| Fault::Unknowable)? {
            EvaluationResult::Complete => {
                return evaluation
                    .value_result()
                    .and_then(|value| value.to_u64(u64::MAX).ok())
                    .ok_or(Fault::Unknowable);
            }
            EvaluationResult::RequiresRegister { register, .. } => evaluation
                .resume_with_register(Value::Generic(registers.get_or_derive(register).ok_or(Fault::Unknowable)?)),
            EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => evaluation.resume_with_memory(
                Value::Generic(memory.word(registers.address(address))? & u64::MAX >> (64 - 8 * size)),
            ),
            EvaluationResult::RequiresCallFrameCfa => {
                evaluation.resume_with_call_frame_cfa(cfa.ok_or(Fault::Unknowable)?)
            }
            _ => return Err(Fault::Unknowable),
        };
    }
}

/// The same computation as a chain, if it only adds constants to one register and loads words.
pub fn as_chain(bytes: &[u8]) -> Option<Chain> {
    let mut operations = Expression(EndianSlice::new(bytes, LittleEndian)).operations(ENCODING);
    let Operation::RegisterOffset { register, offset, .. } = operations.next().ok()?? else { return None };
    let mut chain = Chain::of(register).plus(offset)?;
    while let Some(operation) = operations.next().ok()? {
        let constant = match operation {
            Operation::Deref { size: 8, space: false, .. } => {
                chain = chain.load()?;
                continue;
            }
            Operation::PlusConstant { value } => {
                chain = chain.plus(value.try_into().ok()?)?;
                continue;
            }
            Operation::UnsignedConstant { value } => value.try_into().ok()?,
            Operation::SignedConstant { value } => value,
            _ => return None,
        };
        chain = match operations.next().ok()?? {
            Operation::Plus => chain.plus(constant)?,
            Operation::Minus => chain.plus(constant.checked_neg()?)?,
            _ => return None,
        };
    }
    Some(chain)
}
