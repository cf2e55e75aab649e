//! Puts each run of interpreted frames in the place of the native frame that runs it.
//!
//! A run is the calls that one invocation of the evaluation loop executes. It ends with an entry: an address in that
//! invocation's stack frame. A walker gives that if it can, and `pairing.rs` finds it otherwise.

use std::sync::Arc;

use profiler_model::Location;
use profiler_unwind::{Frame, Position};

/// The entry of a run that has no loop, and lies directly outside the run before it, or at the leaf.
pub const INSIDE: u64 = 0;
/// That of a run which lies beyond the last native frame.
pub const OUTSIDE: u64 = u64::MAX;

/// One item of an interpreted stack.
#[derive(Clone, Debug)]
pub enum Item {
    Call(Arc<Location>),
    /// The native frame that holds this address runs the calls since the last entry.
    Entry(u64),
}

impl Item {
    /// The address, if it is an entry.
    pub fn entry(&self) -> Option<u64> {
        if let Self::Entry(address) = self { Some(*address) } else { None }
    }
}

/// Orders the runs of several chains by their places on the native stack.
///
/// If the last chain `is_cut`, the runs beyond its last entry are dropped, since some of its own may be missing there.
pub fn merge_chains(items: &mut Vec<Item>, is_cut: bool) {
    let outermost = items.iter().rev().find_map(Item::entry).filter(|_| is_cut).unwrap_or(u64::MAX);
    let runs = items.split_inclusive(|item| item.entry().is_some());
    let mut runs: Vec<_> = runs.filter_map(|run| Some((run.last()?.entry()?, run))).collect();
    runs.retain(|(entry, _)| *entry <= outermost);
    runs.sort_by_key(|(entry, _)| *entry);
    *items = runs.into_iter().flat_map(|(_, run)| run).cloned().collect();
}

/// One frame of a mixed stack.
#[derive(Clone, Copy, Debug)]
pub enum MixedFrame<'a> {
    /// A frame of machine code, which still needs its name.
    Native(&'a Frame),
    /// A frame of interpreted code.
    Interpreted(&'a Arc<Location>),
}

/// What a native frame is to the evaluation loops.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It is in an interpreter's file, so it could be a loop. A run replaces its loop.
    Interpreter,
    /// It is of the function by which a loop dispatches. A run replaces that too.
    Dispatch,
    Generated,
    Other,
}

/// The native frame that holds an address on the stack.
struct OwningFrame {
    /// The number of native frames from the leaf up to the one that holds the address, that one included.
    inner: usize,
    /// False if a gap in the frames leaves in doubt which one holds it.
    is_exact: bool,
}

fn owning_frame(native: &[Frame], address: u64) -> Option<OwningFrame> {
    let is_known = |frame: &Frame| frame.sp != 0 && frame.position != Position::Gap;
    let mut known = native.iter().enumerate().filter(|(_, frame)| is_known(frame)).peekable();
    while let Some((index, frame)) = known.next() {
        match known.peek() {
            _ if address < frame.sp => {}
            Some((next, caller)) if address < caller.sp => {
                return Some(OwningFrame { inner: *next, is_exact: *next == index + 1 });
            }
            Some(_) => {}
            None => return Some(OwningFrame { inner: native.len(), is_exact: false }),
        }
    }
    None
}

/// Gives `emit` the frames of both stacks, innermost first.
///
/// `is_rooted` says whether `native` reaches its root.
/// Runs that lie beyond the last native frame are kept in either case. If `items` is cut, so
/// are the native frames beyond its last run.
pub fn splice<'a>(
    mut native: &'a [Frame],
    is_rooted: bool,
    items: &'a [Item],
    is_cut: bool,
    role: impl Fn(&Frame) -> Role,
    mut emit: impl FnMut(MixedFrame<'a>),
) {
    let is_loop = |frame: &Frame| matches!(role(frame), Role::Interpreter | Role::Dispatch);
    for run in items.split_inclusive(|item| matches!(item, Item::Entry(_))) {
        let mut calls =
            run.iter().filter_map(|item| if let Item::Call(call) = item { Some(call) } else { None }).peekable();
        if calls.peek().is_none() {
            continue;
        }
        let (inner, is_exact) = match run.last() {
            Some(Item::Entry(INSIDE)) => (0, false),
            Some(Item::Entry(OUTSIDE)) => (native.len(), false),
            Some(Item::Entry(address)) => match owning_frame(native, *address) {
                Some(owner) if owner.inner < native.len() || !is_rooted => (owner.inner, owner.is_exact),
                // It is on some other stack, so all that is known is its order among the runs.
                _ => (if is_rooted { 0 } else { native.len() }, false),
            },
            // The walk was cut far from the entry. All frames up to the interpreter's first are surely within the run.
            _ => (native.iter().position(&is_loop).map_or(0, |first| first + 1), false),
        };
        let (mut before, after) = native.split_at(inner);
        if is_exact && before.last().is_some_and(&is_loop) {
            before = &before[..inner - 1];
            before =
                before.split_last().filter(|(last, _)| role(last) == Role::Dispatch).map_or(before, |(_, rest)| rest);
        }
        let (before, compiled) = match before.split_last() {
            Some((last, rest)) if is_exact && role(last) == Role::Generated => (rest, Some(last)),
            _ => (before, None),
        };
        before.iter().map(MixedFrame::Native).for_each(&mut emit);
        // The run's innermost calls may be of C functions, which have no file. Its compiled code has made those.
        if let Some(compiled) = compiled {
            while let Some(call) = calls.next_if(|call| call.lines[0].file.is_none() && call.unnamed().is_none()) {
                emit(MixedFrame::Interpreted(call));
            }
            emit(MixedFrame::Native(compiled));
        }
        if !matches!(run.last(), Some(Item::Entry(_))) {
            emit(MixedFrame::Native(&Frame::GAP));
        }
        calls.map(MixedFrame::Interpreted).for_each(&mut emit);
        native = after;
    }
    if !is_cut {
        native.iter().map(MixedFrame::Native).for_each(emit);
    }
}
