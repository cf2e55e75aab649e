//! What the native frames show of an interpreter, as a check on the eBPF walker's result.

use std::ops::Range;

use profiler_unwind::{Frame, Position, Trace};

use super::splice::{Item, Role};
use crate::mappings::{Mappings, Region};
use crate::plugin::{InterpreterBuild, Jit};

/// A loop that only catches exceptions goes on with the run of the loop around it. Its caller is told by a frame that has
/// room for a `jmp_buf`, and that lies within two of that outer loop.
const JUMP_BUFFER: u64 = 200;
const CATCHER_REACH: usize = 2;

/// The native frames that are in an interpreter's file: each one's index, its address in the file, and the interpreter.
fn in_interpreter<'a>(
    mappings: &'a impl Mappings,
    native: &'a [Frame],
) -> impl Iterator<Item = (usize, u64, &'a InterpreterBuild)> {
    // Most frames are in the same mapping as the one before.
    let mut last: (Range<u64>, Option<(&InterpreterBuild, u64)>) = (0..0, None);
    native.iter().enumerate().filter_map(move |(index, frame)| {
        let address = frame.address();
        if !last.0.contains(&address) {
            last = match mappings.region(address)? {
                (range, Region::Binary(mapped)) => (range, mapped.runtimes.interpreter().zip(Some(mapped.bias))),
                (range, _) => (range, None),
            };
        }
        last.1.map(|(build, bias)| (index, address.wrapping_sub(bias), build))
    })
}

/// The interpreter whose file holds one of the frames.
pub fn interpreter<'a>(mappings: &'a impl Mappings, native: &'a [Frame]) -> Option<&'a InterpreterBuild> {
    in_interpreter(mappings, native).next().map(|(.., build)| build)
}

/// Whether the thread may have interpreted frames. An interpreter that is starting up has none.
pub fn may_be_in_loop(mappings: &impl Mappings, trace: &Trace) -> bool {
    in_interpreter(mappings, &trace.frames).any(|(_, address, build)| {
        trace.truncation.is_some() || build.evaluation_loop.as_ref().is_none_or(|code| has(&code.entry, address))
    })
}

fn has(parts: &[Range<u64>], address: u64) -> bool {
    parts.iter().any(|part| part.contains(&address))
}

/// Whether a frame is in code that a JIT has made.
pub fn is_generated(mappings: &impl Mappings, frame: &Frame) -> bool {
    matches!(mappings.region(frame.address()), Some((_, Region::Generated)))
}

/// What a frame is to the evaluation loops.
pub fn role(mappings: &impl Mappings, frame: &Frame) -> Role {
    let Some((_, address, build)) = in_interpreter(mappings, std::slice::from_ref(frame)).next() else {
        return if is_generated(mappings, frame) { Role::Generated } else { Role::Other };
    };
    if build.evaluation_loop.as_ref().is_some_and(|it| has(&it.dispatch, address)) {
        Role::Dispatch
    } else {
        Role::Interpreter
    }
}

/// The frames of a runtime's evaluation loops that each start a run, innermost first.
pub fn loops(mappings: &impl Mappings, native: &[Frame], runtime: u32) -> Vec<Frame> {
    let mut loops: Vec<usize> = Vec::new();
    let mut catcher = None;
    for (index, address, build) in in_interpreter(mappings, native).filter(|(.., build)| build.runtime == runtime) {
        let Some(code) = &build.evaluation_loop else { continue };
        if has(&code.entry, address) {
            if catcher.take().is_some_and(|catcher| index <= catcher + CATCHER_REACH) {
                loops.pop();
            }
            loops.push(index);
        } else if matches!(&code.jit, Jit::InLoop { callers, .. } if has(callers, address)) {
            loops.extend(index.checked_sub(1).filter(|&callee| is_generated(mappings, &native[callee])));
        } else if loops.last().is_some_and(|last| last + 1 == index) {
            let size = native.get(index + 1).map_or(0, |caller| caller.sp.saturating_sub(native[index].sp));
            let is_unknown = code.catching_callers.as_ref().is_some_and(|known| !has(known, address));
            catcher = (is_unknown && size >= JUMP_BUFFER).then_some(index);
        }
    }
    loops.into_iter().map(|index| native[index]).collect()
}

/// Whether an evaluation loop's stack frame holds none of the entries in `items`, which means that its calls are missing.
///
/// A loop in its prologue or epilogue has no entry either. It is then the leaf, and is ignored if the walker
/// `found_thread`.
pub fn has_frameless_loop(mappings: &impl Mappings, native: &[Frame], items: &[Item], found_thread: bool) -> bool {
    let entries = || items.iter().filter_map(Item::entry);
    // Loops and entries come in the same order, so the search seldom has to start again.
    let mut rest = entries();
    in_interpreter(mappings, native).any(|(index, address, build)| {
        let frame = &native[index];
        let is_in_loop = build.evaluation_loop.as_ref().is_some_and(|code| has(&code.entry, address));
        if !is_in_loop || found_thread && frame.position == Position::Interrupted {
            return false;
        }
        let end = native.get(index + 1).map(|caller| caller.sp).filter(|&end| end > frame.sp && frame.sp != 0);
        let is_held = |entry| (frame.sp..end.unwrap_or(u64::MAX)).contains(&entry);
        !rest.any(is_held) && !entries().any(is_held)
    })
}
