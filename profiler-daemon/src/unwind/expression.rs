//! Evaluates the DWARF expressions in unwind tables.

use gimli::{Encoding, EndianSlice, EvaluationResult, Expression, Format, LittleEndian, Value};

use super::rule::{Fault, Memory};
use super::x86_64::Registers;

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
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(Value::Generic(registers.get(register).ok_or(Fault::Unknowable)?))
            }
            EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => {
                evaluation.resume_with_memory(Value::Generic(memory.word(address)? & u64::MAX >> (64 - 8 * size)))
            }
            EvaluationResult::RequiresCallFrameCfa => {
                evaluation.resume_with_call_frame_cfa(cfa.ok_or(Fault::Unknowable)?)
            }
            _ => return Err(Fault::Unknowable),
        };
    }
}
