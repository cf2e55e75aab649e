//! Finds out why stacks are incomplete or unnamed, and says what would help.

use std::cmp::Reverse;

use super::gaps::Unnamed;
use super::location::Module;
use super::outcome::{Outcome, Truncation};
use super::process::ProcessInfo;
use super::quality::Quality;
use super::series::Series;

/// A ratio below this gets a hint.
const LOW_RATIO: f64 = 0.95;
/// The most causes that are counted. A new one then replaces the rarest, and inherits its count.
const MAX_CAUSES: usize = 16;
/// The most causes of missing names that a hint lists.
const MAX_LISTED: usize = 3;
/// Apart from the commonest, a cause is listed only if it has this share of the samples.
const LISTED_SHARE: f64 = 0.02;

#[derive(Clone, Debug, PartialEq)]
enum Cause {
    Truncated(Option<Truncation>),
    Inferred,
    Unnamed(Unnamed),
}

/// The quality of some samples, with the causes of what they lack.
#[derive(Clone, Debug, Default)]
pub struct Diagnosis {
    /// Their ratios.
    pub quality: Quality,
    causes: Vec<(Cause, u64)>,
    /// The advice for the last process that had generated code without names.
    runtime_hint: Option<String>,
}

impl Diagnosis {
    /// Counts samples of a series.
    pub fn add(&mut self, series: &Series, process: &ProcessInfo, samples: u64) {
        self.quality.add(series, samples);
        let gaps = series.gaps.as_ref();
        match series.outcome {
            Outcome::Complete => {}
            Outcome::Inferred => self.count(Cause::Inferred, samples),
            Outcome::Truncated => self.count(Cause::Truncated(gaps.and_then(|gaps| gaps.truncation)), samples),
        }
        for source in gaps.into_iter().flat_map(|gaps| &gaps.unnamed) {
            if *source == Unnamed::Generated {
                self.runtime_hint.clone_from(&process.hint);
            }
            self.count(Cause::Unnamed(source.clone()), samples);
        }
    }

    fn count(&mut self, cause: Cause, samples: u64) {
        let known = self.causes.iter().position(|(known, _)| *known == cause);
        let rarest = || (0..self.causes.len()).min_by_key(|&index| self.causes[index].1);
        match known.or_else(|| rarest().filter(|_| self.causes.len() == MAX_CAUSES)) {
            Some(index) => self.causes[index] = (cause, self.causes[index].1.saturating_add(samples)),
            None => self.causes.push((cause, samples)),
        }
    }

    /// What would give better stacks. There is a hint whenever the complete or the named ratio is low.
    ///
    /// If the samples are all of one `process`, its own hint about its runtime is always included.
    pub fn hint(&self, process: Option<&ProcessInfo>) -> Option<String> {
        let mut causes: Vec<_> = self.causes.iter().collect();
        causes.sort_by_key(|(_, samples)| Reverse(*samples));
        let (unnamed, incomplete): (Vec<_>, Vec<_>) =
            causes.into_iter().partition(|(cause, _)| matches!(cause, Cause::Unnamed(_)));
        let mut listed = Vec::new();
        if self.quality.ratio(Outcome::Complete) < LOW_RATIO {
            listed.extend(incomplete.first());
        }
        if self.quality.named_ratio().is_some_and(|ratio| ratio < LOW_RATIO) {
            let least = LISTED_SHARE * self.quality.samples() as f64;
            let common = unnamed.iter().take(MAX_LISTED).filter(|(_, samples)| *samples as f64 >= least).count();
            listed.extend(unnamed.iter().take(common.max(1)));
        }
        let own = process.and_then(|process| process.hint.clone());
        let runtime_hint = process.map_or(self.runtime_hint.as_deref(), |process| process.hint.as_deref());
        let advice = listed.into_iter().map(|(cause, _): &(Cause, u64)| cause.advice(runtime_hint));
        let sentences: Vec<_> = own.clone().into_iter().chain(advice.filter(|it| Some(it) != own.as_ref())).collect();
        (!sentences.is_empty()).then(|| sentences.join(". "))
    }
}

const INFERRED: &str = "Callers had to be searched for: build code that has no unwind tables with \
    -fasynchronous-unwind-tables, and its assembly with CFI directives. A `[gap]` in a virtual thread has no cure";

impl Cause {
    fn advice(&self, runtime_hint: Option<&str>) -> String {
        match self {
            Self::Inferred => INFERRED.into(),
            Self::Truncated(None) => "Stacks are truncated: their `[truncated: ...]` roots say why".into(),
            Self::Truncated(Some(reason)) => format!("Stacks are truncated ({}): {}", reason.as_str(), cure(*reason)),
            Self::Unnamed(Unnamed::File(module)) => debug_file_advice(module),
            Self::Unnamed(Unnamed::Generated) => runtime_hint
                .unwrap_or("Some generated code is not in its perf map: have its runtime write that again")
                .into(),
            Self::Unnamed(Unnamed::Kernel) => {
                "Kernel frames are unnamed: give profilerd CAP_SYSLOG, and set kernel.kptr_restrict below 2".into()
            }
            Self::Unnamed(Unnamed::Other) => {
                "Some code could not be read in time: keep the process out of swap, and lower --frequency".into()
            }
        }
    }
}

fn debug_file_advice(module: &Module) -> String {
    let name = module.file_name();
    match module.build_id.split_at_checked(2) {
        Some((folder, file)) => format!(
            "{name} lacks symbols: install its debug file as /usr/lib/debug/.build-id/{folder}/{file}.debug, \
             or use --debug-dir or --debuginfod"
        ),
        None => format!("{name} lacks symbols: run an unstripped build, or one with a debug file and .gnu_debuglink"),
    }
}

fn cure(reason: Truncation) -> &'static str {
    match reason {
        Truncation::Budget => "the ring was filling, so lower --frequency or select fewer processes",
        Truncation::Snapshot => "record for longer if the threads are new, and keep live stacks under 2 MiB",
        Truncation::AbsentPage => "keep the process out of swap",
        Truncation::NoUnwindInfo => {
            "build the outermost frame's code with -fasynchronous-unwind-tables, or have its JIT keep frame pointers"
        }
        Truncation::UnknownCode => {
            "mappings were missed, so have the process map code less often, or record for longer"
        }
        Truncation::UnreadableFile => "a mapped file was rewritten or is not readable, so restart the process",
        Truncation::Timeout => "check the mounts that hold the process's files, or lower --frequency",
        Truncation::Unsupported => "run a 64-bit build",
        Truncation::InterpreterDepth => "the recursion is deeper than a sample holds, so make it shallower",
        Truncation::InterpreterUndetected => "the interpreter was new, so run it again or for longer",
        Truncation::InterpreterVersion => "run a version of the interpreter that profilerd supports",
        Truncation::InterpreterState => "the interpreter was starting, ending or swapped out, so run it for longer",
        Truncation::JitState => {
            "the runtime was freeing its code or ending, so run it for longer, and have it keep its code"
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::super::examples::{process, profile, seen};
    use super::*;
    use crate::location::{FrameKind, Location};
    use crate::slice::StackCount;

    fn diagnose(stacks: Vec<StackCount>) -> Diagnosis {
        let (profile, mut diagnosis) = (profile(stacks), Diagnosis::default());
        for counted in profile.counts.all() {
            let (series, process) = profile.series.get(counted.series);
            diagnosis.add(series, process, counted.count.samples);
        }
        diagnosis
    }

    fn ending_in(leaves: Vec<Location>, samples: u64) -> StackCount {
        let base = seen(&process(1, "app"), "main", samples);
        StackCount { stack: base.stack.iter().cloned().chain(leaves.into_iter().map(Arc::new)).collect(), ..base }
    }

    fn stripped(name: &str) -> Location {
        let module = Some(Arc::new(Module { path: format!("/lib/{name}"), build_id: "abcdef".into() }));
        Location { module, ..Location::named(FrameKind::Native, format!("{name}+0x1a0")) }
    }

    #[test]
    fn there_is_a_hint_exactly_when_a_ratio_is_low() {
        for reason in Truncation::ALL.map(Truncation::as_str) {
            let hint = |cut| {
                let app = process(1, "app");
                let stacks = vec![seen(&app, "main", 100 - cut), seen(&app, &format!("[truncated: {reason}];f"), cut)];
                diagnose(stacks).hint(None)
            };
            assert!(hint(5).is_none() && hint(6).unwrap().contains(reason));
        }
        let kinds = [(FrameKind::Jit, "[jit]"), (FrameKind::Kernel, "[kernel]"), (FrameKind::Python, "[python]")];
        for leaf in kinds.map(|(kind, name)| Location::named(kind, name)).into_iter().chain([stripped("a.so")]) {
            let with = |bad| diagnose(vec![ending_in(vec![], 100 - bad), ending_in(vec![leaf.clone()], bad)]);
            assert_eq!((with(5).quality.named_ratio(), with(5).hint(None)), (Some(0.95), None));
            assert!(with(6).hint(None).is_some(), "{leaf:?}");
        }
    }

    #[test]
    fn a_hint_names_each_file_that_matters_with_the_path_of_its_debug_file() {
        let rare = (0..40).map(|number| ending_in(vec![stripped(&format!("rare{number}.so"))], 1));
        let hot = ending_in(vec![stripped("libc.so.6"), stripped("app")], 1000);
        let hint = diagnose(rare.chain([hot]).collect()).hint(None).unwrap();
        assert!(hint.contains("libc.so.6 lacks") && hint.contains("app lacks") && !hint.contains("rare"), "{hint}");
        assert!(hint.contains("/usr/lib/debug/.build-id/ab/cdef.debug"));
    }
}
