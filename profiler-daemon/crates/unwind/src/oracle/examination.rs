//! Builds and runs programs, judges the stack at each of their instructions, and keeps count.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use super::build::Recipe;
use super::platform::Debuggee;
use super::program::Program;
use super::random::Random;
use super::stepper::Stepper;
use super::subject::Subject;
use crate::trace::{Frame, Position, Trace};

/// A signal comes once in this many instructions.
const SIGNAL_PERIOD: usize = 1500;

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    /// Every frame, and nothing else.
    Right,
    /// Only true frames, with a gap or a truncation where others may be missing.
    Short,
    Wrong,
}

/// `truth` is innermost first.
fn judge(trace: &Trace, truth: &[u64]) -> Verdict {
    let runs = trace.frames.split(|frame| frame.position == Position::Gap);
    let runs: Vec<Vec<u64>> = runs.map(|run| run.iter().map(|frame| frame.pc).collect()).collect();
    let is_whole = trace.truncation.is_none();
    if is_whole && runs == [truth] {
        return Verdict::Right;
    }
    let after_first = truth.strip_prefix(&runs[0][..]);
    let after_last = runs[1..]
        .iter()
        .fold(after_first, |rest, run| (0..rest?.len()).find_map(|start| rest?[start..].strip_prefix(&run[..])));
    match after_last {
        Some(rest) if !is_whole || runs.len() > 1 && rest.is_empty() => Verdict::Short,
        _ => Verdict::Wrong,
    }
}

#[derive(Default)]
struct Tally {
    right: u64,
    short: u64,
    wrong: u64,
    /// The short ones for which nothing better can be proven without tables.
    unprovable: u64,
    /// How often each frame was the last to be right.
    culprits: BTreeMap<String, u64>,
}

impl Tally {
    fn total(&self) -> u64 {
        self.right + self.short + self.wrong
    }

    fn run<D: Debuggee>(&mut self, program: &Path, label: &str, random: &mut Random) {
        let mut stepper = Stepper::<D>::start(program, random);
        let mut subject = Subject::new(&stepper);
        while !stepper.has_finished() {
            let callers = stepper.callers.iter().map(|caller| caller.pc).filter(|&pc| pc != 0);
            let mut truth: Vec<u64> = callers.chain([stepper.debuggee.pc()]).rev().collect();
            let trace = subject.unwind(&stepper);
            // A copied fiber may end at its first frame, or at any of those that created it.
            if let Some(first) = truth.iter().position(|pc| stepper.bootstrap.contains(pc)) {
                truth.truncate(trace.frames.len().max(first + 1));
            }
            let verdict = judge(&trace, &truth);
            *match verdict {
                Verdict::Right => &mut self.right,
                Verdict::Short => &mut self.short,
                Verdict::Wrong => &mut self.wrong,
            } += 1;
            self.unprovable += u64::from(verdict == Verdict::Short && !stepper.is_provable());
            if verdict != Verdict::Right {
                let sound = trace.frames.iter().zip(&truth).take_while(|(frame, pc)| frame.pc == **pc).count();
                let place =
                    |index: usize| trace.frames.get(index).map_or("nothing".into(), |it| subject.describe(it.pc));
                let kind = if verdict == Verdict::Wrong { format!("wrong, {}", place(sound)) } else { "short".into() };
                let count = self.culprits.entry(format!("{kind} above {} in {label}", place(sound - 1))).or_default();
                *count += 1;
                if verdict == Verdict::Wrong && *count == 1 {
                    let found: Vec<_> = (0..trace.frames.len().min(sound + 3)).map(place).collect();
                    let truth: Vec<_> = truth.iter().skip(sound).take(3).map(|&pc| subject.describe(pc)).collect();
                    println!("{label}: {found:?}, {:?}, but after {sound} frames come {truth:?}", trace.truncation);
                }
            }
            let signal = random.pick(&[libc::SIGUSR1, libc::SIGUSR2]);
            if random.one_in(SIGNAL_PERIOD) && stepper.can_take(signal) {
                stepper.interrupt(signal);
            } else {
                stepper.step();
            }
        }
    }

    fn report(&self) -> String {
        let mut culprits: Vec<_> = self.culprits.iter().collect();
        culprits.sort_by_key(|&(place, count)| (!place.starts_with("wrong"), std::cmp::Reverse(count)));
        let worst: String = culprits.iter().take(40).map(|(place, count)| format!("\n{count:7} {place}")).collect();
        let Self { right, short, wrong, unprovable, .. } = self;
        format!("{} stacks: {right} right, {short} short ({unprovable} unprovable), {wrong} wrong{worst}", self.total())
    }
}

/// Returns how many stacks were judged at least, with tables and without. `PROFILERD_TEST_KEEP` names a directory to
/// leave the programs in.
pub fn examine<D: Debuggee>(seeds: Range<usize>, rounds: usize) -> u64 {
    let scratch = tempfile::tempdir().unwrap();
    let keep = std::env::var_os("PROFILERD_TEST_KEEP");
    let mut tallies = [Tally::default(), Tally::default()];
    for seed in seeds {
        let mut random = Random(seed as u64);
        let recipe = Recipe::choose(&D::TOOLCHAIN, seed, &mut random);
        let directory = keep.as_ref().map_or(scratch.path(), Path::new).join(seed.to_string());
        let programs = recipe.build(&Program::generate(&D::ASSEMBLY, &mut random, rounds), &directory);
        for (tally, program) in tallies.iter_mut().zip(programs) {
            tally.run::<D>(&program, &format!("{seed} ({recipe})"), &mut random);
        }
        println!("after {seed}: {:?}", tallies.each_ref().map(|it| (it.right, it.short, it.wrong)));
    }
    let [with, without] = &tallies;
    println!("with tables, {}\nwithout tables, {}", with.report(), without.report());
    assert_eq!(with.right, with.total(), "with tables");
    let provable = without.total() - without.unprovable;
    assert!(without.wrong * 100_000 < without.total() && without.right * 100 >= provable * 95, "without tables");
    with.total().min(without.total())
}

/// The same for `seeds`, which must give `least` stacks, or for those of a run that is repeated or shared out, such as
/// `PROFILERD_TEST_SEEDS=126..127`.
pub fn examine_chosen<D: Debuggee>(seeds: Range<usize>, least: u64) {
    let chosen = std::env::var("PROFILERD_TEST_SEEDS")
        .ok()
        .and_then(|seeds| seeds.split_once("..").map(|(first, end)| first.parse().unwrap()..end.parse().unwrap()));
    let least = if chosen.is_some() { 1 } else { least };
    assert!(examine::<D>(chosen.unwrap_or(seeds), 12) >= least);
}

#[test]
fn a_false_frame_is_wrong_even_beside_a_gap_or_a_truncation() {
    let verdict = |pcs: &[u64], truncation| {
        let position = |pc| if pc == 0 { Position::Gap } else { Position::Return };
        let frames = pcs.iter().map(|&pc| Frame::new(pc, 0, position(pc))).collect();
        judge(&Trace { frames, truncation, ..Trace::default() }, &[1, 2, 3, 4])
    };
    let cut = Some(profiler_model::Truncation::Snapshot);
    assert!(verdict(&[1, 2, 3, 4], None) == Verdict::Right);
    assert!([verdict(&[1, 0, 3, 4], None), verdict(&[1, 2], cut)] == [Verdict::Short; 2]);
    let wrong =
        [verdict(&[1, 3, 4], None), verdict(&[1, 2], None), verdict(&[1, 9], cut), verdict(&[1, 0, 9, 4], None)];
    assert!(wrong == [Verdict::Wrong; 4]);
}
