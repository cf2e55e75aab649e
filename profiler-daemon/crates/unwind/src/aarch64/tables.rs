//! Where compilers' unwind tables are wrong.
//!
//! Up to LLVM 14, a table describes a function only as it is at its calls. The whole prologue takes effect at its end,
//! and no epilogue is mentioned. Assembly often has an entry that describes nothing at all.
//!
//! ```text
//! sub sp, sp, #48             CFA = sp
//! stp x29, x30, [sp, #32]     CFA = sp          wrong
//! bl  callee                  CFA = sp+48
//! ldp x29, x30, [sp, #32]     CFA = sp+48
//! add sp, sp, #48             CFA = sp+48
//! ret                         CFA = sp+48       wrong
//! ```

use profiler_binary::Fde;

use super::abi::{FP, LR, PC, SP};
use super::decode::decode_all;
use crate::arch::Arch;
use crate::chain::Chain;
use crate::dwarf;
use crate::instructions::{Confidence, Reach, Text};
use crate::rule::{Rule, Value};
use crate::symbolic::Flow;
use crate::trace::Position;

/// So much is read of a function whose table shows no frame, to see whether it has one.
const MAX_CHECKED: u64 = 4096;

/// Whether the table follows the stack pointer back up in an epilogue, or the function has no frame to describe.
pub fn is_exact(arch: &Arch, text: &dyn Text, entry: &Fde) -> bool {
    let (mut has_frame, mut has_epilogue, mut code) = (false, false, 0..0);
    dwarf::rows(arch, entry, 0..u64::MAX, |addresses, row| {
        let is_empty = row.rule.is_some_and(|rule| rule.cfa == Value::Chain(Chain::of(SP)));
        (has_frame, has_epilogue) = (has_frame || !is_empty, has_epilogue || has_frame && is_empty);
        code = row.function..addresses.end;
    });
    if has_frame {
        return has_epilogue;
    }
    let mut bytes = vec![0; code.end.saturating_sub(code.start).min(MAX_CHECKED) as usize];
    let length = text.read(code.start, &mut bytes);
    !decode_all(&bytes[..length], code.start).any(|(_, it)| it.writes(SP) || it.flow() == Flow::Call)
}

/// A table's rule for an interrupted instruction. If the table is not exact, what the instructions show comes first.
pub fn repair_table_rule(arch: &Arch, text: &dyn Text, entry: &Fde, pc: u64, rule: Rule) -> Rule {
    // Whoever has written any other kind of rule has meant it.
    let is_plain = matches!(rule.cfa, Value::Chain(Chain { base: SP | FP, .. }))
        && matches!(rule.value_of(PC), Some(Value::AtCfa(_) | Value::Chain(Chain { base: LR, .. })));
    if !is_plain || is_exact(arch, text, entry) {
        return rule;
    }
    let exit = arch.paths.exits(text, pc, Position::Interrupted).into_iter().next();
    let reach = || dwarf::row(arch, entry, pc).map(|row| arch.paths.reach(text, row.function, pc));
    match exit {
        Some((Confidence::Returns, rule)) => rule,
        _ if let Some(Reach::Proven { rule, .. }) = reach() => (*rule).clone(),
        Some((Confidence::Jumps, rule)) => rule,
        _ => rule,
    }
}
