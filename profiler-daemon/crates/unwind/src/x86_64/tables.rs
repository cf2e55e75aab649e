//! Where compilers' unwind tables are wrong.

use super::abi::FP;
use crate::instructions::{Paths, Text};
use crate::rule::{Rule, Value};
use crate::trace::Position;

/// A table's rule for an interrupted instruction, put right where compilers are known to get it wrong.
///
/// When gcc realigns a frame of varying size, it gives the saved registers relative to `rbp`, and goes on doing so
/// after the epilogue has popped that:
///
/// ```text
/// pop %r10                CFA = r10    rbp = [rbp]
/// pop %rbp                CFA = r10    rbp = [rbp]
/// lea -8(%r10), %rsp      CFA = r10    rbp = [rbp]     wrong
/// ret                     CFA = rsp+8  rbp = [rbp]     wrong
/// ```
pub fn repair_table_rule(paths: &dyn Paths, text: &dyn Text, pc: u64, rule: Rule) -> Rule {
    let is_by_expression = |(register, value): &(_, Value)| *register == FP && matches!(value, Value::AtExpression(_));
    if !matches!(rule.cfa, Value::Chain(_)) || !rule.registers.iter().any(is_by_expression) {
        return rule;
    }
    paths.exits(text, pc, Position::Interrupted).into_iter().next().map_or(rule, |(_, rule)| rule)
}
