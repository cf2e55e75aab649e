//! Shortens the stack of a runaway recursion.

use crate::aggregate::FrameId;

/// These frames are always shown as they are.
const VERBATIM: usize = 32;
/// The longest cycle that is recognised.
const MAX_CYCLE: usize = 256;
/// Fewer frames than this are easier to read unfolded.
const MIN_FOLDED: usize = 4;
/// A stack that is still longer after folding loses its middle, and keeps this many outer steps.
const MAX_STEPS: usize = 1024;
const OUTER_STEPS: usize = 128;

/// One step of a folded stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    At(FrameId),
    /// The `cycle` frames before this occur `times` more times.
    Repeat {
        cycle: u32,
        times: u32,
    },
    /// So many steps were left out.
    Omitted(usize),
}

/// Folds frames that are given innermost first.
pub fn fold(frames: &[FrameId]) -> Vec<Step> {
    // `plain` counts the frames since the last fold, since only those can make up a cycle.
    let (mut steps, mut at, mut plain) = (Vec::new(), 0, 0);
    while let Some((seen, rest @ [next, ..])) = frames.split_at_checked(at) {
        let turns = |cycle: usize| rest.chunks_exact(cycle).take_while(|turn| seen.ends_with(turn)).count();
        let cycles = (1..=MAX_CYCLE.min(plain)).filter(|cycle| at >= VERBATIM && seen[at - cycle] == *next);
        match cycles
            .map(|cycle| (cycle, turns(cycle)))
            .filter(|(cycle, times)| cycle * times >= MIN_FOLDED)
            .min_by_key(|(cycle, times)| (std::cmp::Reverse((cycle * times).ilog2()), *cycle))
        {
            Some((cycle, times)) => {
                steps.push(Step::Repeat { cycle: cycle as u32, times: times as u32 });
                (at, plain) = (at + cycle * times, 0);
            }
            None => {
                steps.push(Step::At(*next));
                (at, plain) = (at + 1, plain + 1);
            }
        }
    }
    if steps.len() > MAX_STEPS {
        let middle = MAX_STEPS - OUTER_STEPS..steps.len() - OUTER_STEPS;
        steps.splice(middle.clone(), [Step::Omitted(middle.len())]);
    }
    steps
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_cycle_is_folded_after_the_first_32_frames() {
        let frames: Vec<_> = [9].into_iter().chain([1, 2, 3].into_iter().cycle().take(3001)).chain([7, 8]).collect();
        let steps = fold(&frames);
        assert!(steps[..32].iter().all(|step| matches!(step, Step::At(_))));
        assert_eq!(steps[32..], [Step::Repeat { cycle: 3, times: 990 }, Step::At(7), Step::At(8)]);
    }

    proptest! {
        #![proptest_config(profiler_support::seeded(256))]
        #[test]
        fn unfolding_gives_the_frames_back(frames in prop::collection::vec(0..2u32, 0..300)) {
            let mut unfolded = Vec::new();
            for step in fold(&frames) {
                match step {
                    Step::At(frame) => unfolded.push(frame),
                    Step::Repeat { cycle, times } => (0..times).for_each(|_| unfolded.extend_from_within(unfolded.len() - cycle as usize..)),
                    Step::Omitted(_) => unreachable!(),
                }
            }
            prop_assert_eq!(unfolded, frames);
        }
    }
}
