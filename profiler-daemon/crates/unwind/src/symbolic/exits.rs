//! Follows the paths from a frame's address to where its function is left.

use std::ops::ControlFlow;

use super::explorer::{Doubt, Explorer, Path, Stop};
use super::isa::{Departure, Isa};
use super::machine::{Machine, Symbol, is_real};
use crate::chain::{Chain, eighths_of};
use crate::instructions::{Confidence, Text};
use crate::rule::{Rule, Value};
use crate::trace::Position;

pub const MAX_EXITS: usize = 4;

/// The ways out of the function from `pc`, the surest first.
pub fn exits<I: Isa>(text: &dyn Text, pc: u64, position: Position) -> Vec<(Confidence, Rule)> {
    let machine = if position == Position::Interrupted { I::interrupted_at(text, pc) } else { Machine::new() };
    let mut explorer = Explorer::new(text, pc, machine);
    explorer.guesses = true;
    if position != Position::Interrupted {
        explorer.start_after_call();
    }
    let mut found: Vec<(Confidence, Rule)> = Vec::new();
    let mut returns_in_doubt = false;
    explorer.explore(|path, stop| {
        let Some((mut confidence, rule)) = exit(text, path, &stop) else {
            return ControlFlow::Continue(());
        };
        if path.doubt == Doubt::MayNotReturn {
            returns_in_doubt |= confidence == Confidence::Returns;
            confidence = Confidence::Doubtful;
        }
        // A path that returns says where the return address is, so jumps that disagree stay inside the function.
        if confidence == Confidence::Returns {
            let is_kept =
                |cfa: Chain| cfa.base == I::SP || eighths_of(cfa.base).is_some() || I::CALLEE_SAVED.contains(&cfa.base);
            found = vec![(if rule.cfa_chain().is_some_and(is_kept) { confidence } else { Confidence::Jumps }, rule)];
            return ControlFlow::Break(());
        }
        found.retain(|known| known.1 != rule || known.0 <= confidence);
        if !found.iter().any(|known| known.1 == rule) && found.len() < 4 * MAX_EXITS {
            found.push((confidence, rule));
        }
        ControlFlow::Continue(())
    });
    if let [(confidence @ Confidence::Doubtful, _)] = &mut found[..]
        && returns_in_doubt
    {
        *confidence = Confidence::Returns;
    }
    found.sort_by_key(|(confidence, _)| *confidence);
    found.truncate(MAX_EXITS);
    found
}

/// How `path` leaves the function at `stop`, if it does.
fn exit<I: Isa>(text: &dyn Text, path: &Path<I>, stop: &Stop<'_, I>) -> Option<(Confidence, Rule)> {
    let Stop::Leaving(instruction, pc) = *stop else { return None };
    let departure @ Departure { confidence, pushed, .. } = I::departure(text, pc, &path.machine, instruction);
    // Past a call that never returns lies the next function, which leaves with the stack as it was at that call.
    let height = |at_call: Symbol| Some(path.machine.get(I::SP)?.above(at_call?)? + pushed);
    let confidence = match (height(path.at_call), path.doubt) {
        (Some(..0), _) => return None,
        _ if height(path.at_earlier_call) == Some(0) => Confidence::Doubtful,
        (Some(0), _) if path.may_have_left || confidence != Confidence::Returns => Confidence::Doubtful,
        (Some(0), Doubt::MayNotReturn) | (_, Doubt::Guessed) => Confidence::Doubtful,
        _ => confidence,
    };
    leaving(&path.machine, &departure).filter(has_room_for_return::<I>).map(|rule| (confidence, rule))
}

/// The rule if the machine is about to leave so.
fn leaving<I: Isa>(machine: &Machine<I>, departure: &Departure) -> Option<Rule> {
    let return_address = departure.return_address.filter(is_real)?;
    let rest = departure.pushed + I::PUSHED_BY_CALL + departure.popped;
    // Where a count of arguments is popped too, the best that is known is the word above the one that the call pushed.
    let above_slot = || Chain { loads: return_address.loads.checked_sub(1)?, ..return_address }.plus(8);
    let cfa = machine.get(I::SP).filter(is_real).and_then(|sp| sp.plus(rest));
    let cfa = cfa.or_else(|| above_slot().filter(|_| I::LINK.is_none()))?;
    let restored = machine
        .changed_registers()
        .map(|register| (register, machine.get(register).filter(is_real).map_or(Value::Undefined, Value::Chain)));
    Some(Rule { cfa: Value::Chain(cfa), registers: restored.chain([(I::PC, Value::Chain(return_address))]).collect() })
}

/// Whether the frame is no smaller than what a call pushes.
pub fn has_room_for_return<I: Isa>(rule: &Rule) -> bool {
    !matches!(rule.cfa, Value::Chain(cfa) if cfa.above(Chain::of(I::SP)).is_some_and(|size| size < I::PUSHED_BY_CALL))
}
