//! Finds each run's place on the native stack, where the interpreter keeps no address there.
//!
//! The `n`th run from the root belongs to the `n`th evaluation loop. Only the innermost can lack its counterpart: a frame
//! is pushed before its loop is called, or by that loop, and likewise on the way out.

use profiler_common::interpreter::{InterpreterFrame, kind, runtime};
use profiler_unwind::Frame;

use super::splice::{INSIDE, OUTSIDE};

/// Whether the walker has left the places of its runs to be found. CPython's gives addresses from 3.11 on.
pub fn is_by_order(runtime: u32, steps: &[InterpreterFrame]) -> bool {
    runtime != runtime::PYTHON && !steps.is_empty() || steps.iter().any(|step| step.kind == kind::LOOP)
}

/// Gives out the entries of a walk's runs, innermost first.
pub struct Pairing<'a> {
    /// The loops that are left.
    loops: &'a [Frame],
    /// So many of the next runs have none.
    unpaired: usize,
    /// Whether there are as many runs as loops, but for the innermost.
    pub is_sound: bool,
}

impl<'a> Pairing<'a> {
    /// `loops` are innermost first. If they or the steps stop short of the root, or don't match, the two are
    /// counted from the leaf.
    pub fn new(steps: &[InterpreterFrame], is_cut: bool, loops: &'a [Frame], is_rooted: bool) -> Self {
        let own = steps.split(|step| step.kind == kind::OTHER_STACK).next().unwrap_or_default();
        let runs = own.iter().filter(|step| step.kind == kind::LOOP).count();
        let is_short = !is_rooted || is_cut && own.len() == steps.len();
        if is_short || runs.abs_diff(loops.len()) > 1 {
            return Self { loops, unpaired: 0, is_sound: is_short };
        }
        let paired = &loops[loops.len().saturating_sub(runs)..];
        Self { loops: paired, unpaired: runs - paired.len(), is_sound: true }
    }

    /// The entry of the next run.
    pub fn next_entry(&mut self) -> u64 {
        if let Some(rest) = self.unpaired.checked_sub(1) {
            self.unpaired = rest;
            return INSIDE;
        }
        self.loops.split_off_first().map_or(OUTSIDE, |frame| frame.sp)
    }

    /// Leaves the sampled stack, for that of the code which has resumed its fiber.
    pub fn leave_stack(&mut self) {
        (self.loops, self.unpaired) = (&[], 0);
    }
}

#[cfg(test)]
mod tests {
    use profiler_unwind::Position;

    use super::*;

    fn entries(kinds: &[u32], is_cut: bool, loops: &[u64], is_rooted: bool) -> (Vec<u64>, bool) {
        let steps: Vec<_> = kinds.iter().map(|&kind| InterpreterFrame { subject: 0, position: 0, kind }).collect();
        let loops: Vec<_> = loops.iter().map(|&sp| Frame::new(0, sp, Position::Return)).collect();
        let mut pairing = Pairing::new(&steps, is_cut, &loops, is_rooted);
        (kinds.iter().filter(|&&it| it == kind::LOOP).map(|_| pairing.next_entry()).collect(), pairing.is_sound)
    }

    #[test]
    fn only_the_innermost_run_or_loop_may_lack_its_counterpart() {
        let two = [kind::CALL, kind::LOOP, kind::CALL, kind::LOOP];
        assert_eq!(entries(&two, false, &[10, 20], true), (vec![10, 20], true));
        assert_eq!(entries(&two, false, &[10, 20, 30], true), (vec![20, 30], true));
        assert_eq!(entries(&two, false, &[10], true), (vec![INSIDE, 10], true));
        assert!(!entries(&two, false, &[10, 20, 30, 40], true).1);
        assert!(!entries(&two, false, &[], true).1);
    }

    #[test]
    fn stacks_that_stop_short_are_paired_from_the_leaf() {
        let two = [kind::CALL, kind::LOOP, kind::CALL, kind::LOOP];
        assert_eq!(entries(&two, true, &[10, 20, 30, 40], true), (vec![10, 20], true));
        assert_eq!(entries(&two, false, &[10], false), (vec![10, OUTSIDE], true));
    }

    #[test]
    fn the_runs_of_a_fibers_resumer_are_not_counted() {
        let steps = [kind::CALL, kind::LOOP, kind::OTHER_STACK, kind::CALL, kind::LOOP, kind::CALL, kind::LOOP];
        assert_eq!(entries(&steps, false, &[10], true), (vec![10, OUTSIDE, OUTSIDE], true));
    }
}
