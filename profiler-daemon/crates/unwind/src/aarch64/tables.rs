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
//!
//! Later releases at times open a frame an instruction early. They and people also forget to bring it back after an
//! epilogue in mid-function.
//!
//! The table of glibc's lazy binder leaves out the 16 bytes that the PLT has pushed, and so puts the return address
//! above the CFA.

use std::ops::Range;

use profiler_binary::Fde;

use super::abi::{FP, LR, PC, SP};
use super::decode::{decode, decode_all, word_at};
use super::instruction::{Instruction, LENGTH};
use crate::arch::Arch;
use crate::chain::Chain;
use crate::dwarf;
use crate::instructions::{Confidence, Reach, Text};
use crate::rule::{Rule, Value};
use crate::symbolic::Flow;
use crate::trace::Position;

/// So much is read of a function whose table shows no frame, to see whether it has one.
const MAX_CHECKED: u64 = 4096;
/// `DW_OP_bregx VG, 0`, with which a compiler gives the size of a frame that holds SVE's vectors.
const PUSH_VG: [u8; 3] = [0x92, 46, 0];
/// The bytes of `autiasp; ret`. Most epilogues have no more after their frame is gone.
const BARE_RETURN: u64 = 2 * LENGTH;

/// Where a table holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Accuracy {
    /// It follows the stack pointer back up in an epilogue, or the function has no frame to describe.
    Everywhere,
    AtCalls,
    /// It is that of the lazy binder.
    Nowhere,
}

pub fn accuracy(arch: &Arch, text: &dyn Text, entry: &Fde) -> Accuracy {
    let (mut is_binder, mut runs) = (false, Vec::<Run>::new());
    dwarf::rows(arch, entry, 0..u64::MAX, |addresses, row| {
        is_binder |= row.rule.as_ref().is_some_and(is_of_binder);
        let has_frame = !row.rule.as_ref().is_some_and(is_frameless);
        match runs.last_mut().filter(|run| run.has_frame == has_frame) {
            Some(run) => run.addresses.end = addresses.end,
            None => runs.push(Run { addresses, has_frame }),
        }
    });
    let is_exact = match &runs[..] {
        _ if is_binder => return Accuracy::Nowhere,
        [only] if !only.has_frame => needs_no_frame(text, &only.addresses),
        [_, later @ ..] => {
            later.iter().any(|run| !run.has_frame) && later.iter().all(|run| run.is_borne_out(arch, text))
        }
        [] => false,
    };
    if is_exact { Accuracy::Everywhere } else { Accuracy::AtCalls }
}

/// Adjacent rows that all show a frame, or none.
struct Run {
    addresses: Range<u64>,
    has_frame: bool,
}

impl Run {
    /// Whether the instructions agree, if it follows a run of the other kind.
    fn is_borne_out(&self, arch: &Arch, text: &dyn Text) -> bool {
        let Range { start, end } = self.addresses;
        if self.has_frame {
            // Code that falls into it must have just made the frame, unless that is padding.
            let before = word_at(text, start.wrapping_sub(LENGTH)).map(|bits| decode(bits, start));
            let falls_through = |it: &Instruction| matches!(it.flow(), Flow::Next | Flow::Branch(..));
            return before.filter(falls_through).is_none_or(|it| it.writes(SP) || it == Instruction::Inert);
        }
        let pops_frame = |pc: u64| {
            let exits = arch.paths.exits(text, pc, Position::Interrupted);
            exits.first().is_some_and(|(confidence, rule)| *confidence == Confidence::Returns && !is_frameless(rule))
        };
        end - start <= BARE_RETURN || ![start, end - LENGTH].into_iter().any(pops_frame)
    }
}

fn is_frameless(rule: &Rule) -> bool {
    rule.cfa == Value::Chain(Chain::of(SP))
}

fn needs_no_frame(text: &dyn Text, code: &Range<u64>) -> bool {
    let mut bytes = vec![0; (code.end - code.start).min(MAX_CHECKED) as usize];
    let length = text.read(code.start, &mut bytes);
    !decode_all(&bytes[..length], code.start).any(|(_, it)| it.writes(SP) || it.flow() == Flow::Call)
}

fn is_of_binder(rule: &Rule) -> bool {
    matches!(rule.cfa, Value::Chain(Chain { base: SP | FP, .. }))
        && rule.value_of(PC) == Some(&Value::AtCfa(8))
        && rule.value_of(SP).is_none()
}

/// The same rule, with a CFA that is so much higher.
fn raised(mut rule: Rule, by: i32) -> Option<Rule> {
    rule.cfa = Value::Chain(rule.cfa_chain()?.plus(by.into())?);
    for (_, value) in &mut rule.registers {
        if let Value::AtCfa(offset) = value {
            *offset = offset.checked_sub(by)?;
        }
    }
    Some(rule)
}

/// Between calls, what the instructions show comes before a table that is not exact.
pub fn repair_table_rule(arch: &Arch, text: &dyn Text, entry: &Fde, pc: u64, position: Position, rule: Rule) -> Rule {
    if position != Position::Interrupted {
        return is_of_binder(&rule).then(|| raised(rule.clone(), 16)).flatten().unwrap_or(rule);
    }
    // Whoever has written any other kind of rule has meant it.
    let is_scalable = matches!(&rule.cfa, Value::Expression(bytes) if bytes.array_windows().any(|it| *it == PUSH_VG));
    let is_plain = (is_scalable || matches!(rule.cfa, Value::Chain(Chain { base: SP | FP, .. })))
        && matches!(rule.value_of(PC), Some(Value::AtCfa(_) | Value::Chain(Chain { base: LR, .. })));
    let accuracy = if is_plain { accuracy(arch, text, entry) } else { Accuracy::Everywhere };
    if accuracy == Accuracy::Everywhere {
        return rule;
    }
    let reach = || dwarf::row(arch, entry, pc).map(|row| arch.paths.reach(text, row.function, pc));
    match arch.paths.exits(text, pc, position).into_iter().next() {
        Some((Confidence::Returns, rule)) => rule,
        _ if accuracy == Accuracy::AtCalls
            && let Some(Reach::Proven { rule, .. }) = reach() =>
        {
            (*rule).clone()
        }
        Some((Confidence::Jumps, rule)) => rule,
        _ => rule,
    }
}
