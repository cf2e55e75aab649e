//! Follows the paths from a function's start to a frame's address.

use std::ops::ControlFlow;

use gimli::Register;

use super::exits::{MAX_EXITS, has_room_for_return};
use super::explorer::{Explorer, Stop};
use super::isa::Isa;
use super::machine::Machine;
use crate::chain::{Chain, eighths_of, scaled_sp};
use crate::instructions::{Call, Confidence, Reach, Text};
use crate::rule::{Rule, Value};
use crate::trace::Position;

/// A path from a function's first instruction.
struct Entry {
    rule: Rule,
    /// Whether it has passed no call that could be a function's last instruction.
    stays_inside: bool,
    has_frame_pointer: bool,
}

/// Where none of the `exits` leaves the function, as in a `main` that ends in `exit`, the paths that lead to `pc` from
/// what look like prologues are offered first, and before all those that agree with a way out.
pub fn add_entries<I: Isa>(
    isa: &I,
    text: &dyn Text,
    pc: u64,
    position: Position,
    exits: Vec<(Confidence, Rule)>,
) -> Vec<(Confidence, Rule)> {
    if exits.iter().any(|(confidence, _)| *confidence <= Confidence::Jumps) {
        return exits;
    }
    let mut entered: Vec<(u64, Rule)> = Vec::new();
    for start in I::function_starts(text, pc) {
        let Ok(Entry { rule, stays_inside, .. }) = enter::<I>(text, start, pc) else { continue };
        // This path has jumped to what looked like a nearer prologue, so that is none.
        entered.retain(|(nearer, _)| !stays_inside || isa.call_before(text, *nearer) != Call::None);
        entered.push((start, rule));
    }
    let rate = |rule: Rule| {
        let agrees = exits.iter().any(|(_, exit)| exit.cfa == rule.cfa);
        (if agrees { Confidence::EntersAndLeaves } else { Confidence::Enters }, rule)
    };
    // What pushes a call's arguments looks like a prologue too. Its frame is too small, and ends in stale words.
    let rules = entered.into_iter().map(|(_, rule)| rule);
    // After a call that never returns, the return address is the next function's start, where no link is saved yet.
    let needs_link =
        |rule: &Rule| I::LINK.is_some_and(|link| rule.value_of(I::PC) == Some(&Value::Chain(Chain::of(link))));
    let rules = rules.filter(|rule| position == Position::Interrupted || !needs_link(rule));
    let mut found: Vec<_> = rules.filter(has_room_for_return::<I>).map(rate).collect();
    found.sort_by_key(|(confidence, _)| *confidence);
    found.dedup();
    found.truncate(MAX_EXITS);
    found.extend(exits);
    found
}

/// Whether a call to `function` gets to `pc`, and with which rule.
pub fn reach<I: Isa>(text: &dyn Text, function: u64, pc: u64) -> Reach {
    match enter::<I>(text, function, pc) {
        Ok(Entry { rule, has_frame_pointer, .. }) => Reach::Proven { rule: rule.into(), has_frame_pointer },
        Err(reach) => reach,
    }
}

fn enter<I: Isa>(text: &dyn Text, function: u64, pc: u64) -> Result<Entry, Reach> {
    let (mut explorer, mut found) = (Explorer::<I>::new(text, function, Machine::new()), None);
    explorer.explore(|path, stop| match stop {
        Stop::Before(here) if here == pc => {
            let stays_inside = !path.may_have_left && path.at_earlier_call.is_none();
            let has_frame_pointer = has_frame_pointer(&path.machine);
            found = Some(entered(&path.machine).map(|rule| Entry { rule, stays_inside, has_frame_pointer }));
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    found.ok_or(if explorer.gave_up { Reach::Unknown } else { Reach::Never })?.ok_or(Reach::Unknown)
}

/// Whether the frame pointer points at the word below the return address.
fn has_frame_pointer<I: Isa>(machine: &Machine<I>) -> bool {
    let above = machine.get(I::FP).and_then(|fp| fp.plus(8));
    I::LINK.map_or(above == Some(Chain::of(I::SP)), |link| machine.load(above) == Some(Chain::of(link)))
}

/// The rule for a state that was reached from a function's first instruction.
fn entered<I: Isa>(machine: &Machine<I>) -> Option<Rule> {
    let (entry, kept) = (Chain::of(I::SP), || I::CALLEE_SAVED.iter().copied());
    // Each place whose present content is known, as the frame's own registers will address it.
    let unscaled = machine
        .get(I::SP)
        .filter(|sp| sp.loads == 0)
        .and_then(|sp| Some((Chain::of(scaled_sp(I::SP, -eighths_of(sp.base)?)?), Chain { base: I::SP, ..sp })));
    let known = |register: Register| Some((Chain::of(register), machine.get(register)?));
    let in_registers = || [I::SP, I::FP].into_iter().chain(kept()).filter_map(known).chain(unscaled);
    let address_now =
        |address: Chain| in_registers().find_map(|(register, value)| register.plus(address.above(value)?));
    let in_memory =
        || machine.stores().iter().filter_map(|(address, value)| Some((address_now(*address)?.load()?, (*value)?)));
    let cfa = in_registers()
        .chain(in_memory())
        .find_map(|(place, value)| place.plus(I::PUSHED_BY_CALL - value.above(entry)?))?;
    let copies = |register: Register| {
        let copies = machine.stores().iter().filter(move |(_, value)| *value == Some(Chain::of(register)));
        copies.filter_map(|(address, _)| match address.above(entry) {
            Some(offset) => Some(Value::AtCfa((offset - I::PUSHED_BY_CALL).try_into().ok()?)),
            None => Some(Value::Chain(address_now(*address)?.load()?)),
        })
    };
    let return_address = match I::LINK {
        None => Value::AtCfa(-8),
        // A copy at or above the CFA shows that the path has started in the middle of a prologue.
        Some(link) if copies(link).any(|copy| matches!(copy, Value::AtCfa(0..))) => return None,
        // Another path may have made a call on its way here, so the link register comes last.
        Some(link) => {
            let height = machine.get(I::SP).and_then(|sp| sp.above(entry)).unwrap_or(i64::MIN);
            let on_stack = copies(link).find(|copy| matches!(*copy, Value::AtCfa(at) if i64::from(at) >= height));
            let holder = kept().chain([link]).find(|&it| machine.get(it) == Some(Chain::of(link)));
            on_stack.or(holder.map(|holder| Value::Chain(Chain::of(holder))))?
        }
    };
    let saved = machine.changed_registers().map(|it| (it, copies(it).next().unwrap_or(Value::Undefined)));
    Some(Rule { cfa: Value::Chain(cfa), registers: saved.chain([(I::PC, return_address)]).collect() })
}
