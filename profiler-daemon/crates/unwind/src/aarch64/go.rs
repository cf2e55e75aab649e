//! The frames of Go, which has a convention of its own.
//!
//! ```text
//! CFA ->  the caller's return address
//!         the caller's saved frame pointer
//!         locals
//! sp  ->  the return address
//! x29 ->  the saved frame pointer
//! ```

use gimli::{AArch64, Register};
use profiler_model::Sample;

use super::abi::{FP, LR, PC, SP};
use crate::chain::Chain;
use crate::go::{Candidate, GoFrames};
use crate::registers::Registers;
use crate::rule::{Rule, Value};

/// What a signal handler reserves on the interrupted stack when it injects a call.
const INJECTED: u32 = 16;

pub const GO: GoFrames = GoFrames { fixed, injected, morestack, switched };

fn fixed(size: u32) -> Option<Rule> {
    with_more_above(size, 0, &[])
}

/// The interrupted address is passed as the return address, and the interrupted link register lies above the frame.
fn injected(size: u32) -> Option<Rule> {
    with_more_above(size, INJECTED, &[(LR, Value::AtCfa(-INJECTED.cast_signed()))])
}

/// Its caller has no frame yet, and has moved its own return address to `x3`.
fn morestack() -> Option<Rule> {
    with_more_above(0, 0, &[(LR, Value::Chain(Chain::of(AArch64::X3)))])
}

fn with_more_above(size: u32, more: u32, others: &[(Register, Value)]) -> Option<Rule> {
    let whole = i32::try_from(size.checked_add(more)?).ok()?;
    let own: &[_] = match size {
        0 => &[(PC, Value::Chain(Chain::of(LR)))],
        _ => &[(PC, Value::AtCfa(-whole)), (FP, Value::AtCfa((-whole).checked_sub(8)?))],
    };
    Some(Rule { cfa: Value::Chain(Chain::of(SP).plus(whole.into())?), registers: [own, others].concat().into() })
}

/// Some of these functions keep their frame pointer on the other stack, and some don't. `asmcgocall` notes how deep
/// its frame is in the goroutine's stack, which alone still holds once C has called back into Go.
fn switched(sample: &Sample, registers: &Registers, rule: &Rule) -> Vec<Candidate> {
    let (head, stack) = (&sample.head, &sample.stack);
    let by_frame_pointer = rule.cfa_chain().and_then(|cfa| Chain { base: FP, ..cfa }.plus(8));
    let by_frame_pointer = by_frame_pointer.map(|cfa| Rule { cfa: Value::Chain(cfa), ..rule.clone() });
    let on_goroutine = if head.parked_sp == 0 { head.registers.sp } else { head.parked_sp };
    let by_depth = || stack.extent_at(on_goroutine)?.end.checked_sub(stack.word(registers.sp().wrapping_add(8))?);
    // `systemstack` pops its frame before a tail call, which its table does not show.
    let may_have_popped = registers.get(FP).is_some_and(|fp| (1..=24).contains(&registers.sp().wrapping_sub(fp)));
    let own = [by_frame_pointer, Some(rule.clone()), fixed(0).filter(|_| may_have_popped)]
        .into_iter()
        .flatten()
        .map(|rule| (None, rule));
    own.chain(by_depth().map(|sp| (Some(sp), rule.clone()))).collect()
}
