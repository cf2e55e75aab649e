//! The ways to make a tree: of one profile or of two, whole or in focus.

use profiler_model::{Count, Profile};

use super::builder::{BASELINE, Builder, PROFILE};
use super::catalog::{Catalog, UnmatchedModules};
use super::focus::Focus;
use super::matching::{Roots, pair_functions, unmatched_modules};
use super::{Baseline, CallTree, Extent, Node};
use crate::subject::{Subject, coverage_warnings, detail_warnings, title};

impl CallTree {
    /// The tree of one profile.
    pub fn of(profile: &Profile) -> Self {
        Self::showing(profile.into(), &Focus::default())
    }

    /// One tree of two profiles of one type. `scale` is the duration of `profile` over that of `base`. A level does
    /// not grow with duration, and is not scaled.
    pub fn difference(profile: &Profile, base: &Profile, scale: f64) -> Self {
        Self::comparing(profile.into(), base.into(), scale, &Focus::default())
    }

    /// As [`Self::of`], with only the samples in `focus`.
    pub fn showing(subject: Subject<'_>, focus: &Focus) -> Self {
        Self::with_selection(subject, focus).0
    }

    /// The same, and for each of the profile's counts whether it is in focus.
    pub(crate) fn with_selection(subject: Subject<'_>, focus: &Focus) -> (Self, Vec<bool>) {
        let mut builder = Builder::new(subject.profile.profile_type);
        let catalog = Catalog::of(subject.profile, &UnmatchedModules::default());
        let functions: Vec<u32> = catalog.functions.iter().map(|it| builder.function(it.clone())).collect();
        let leaves = builder.add(subject.profile, PROFILE, &catalog, &functions, &Roots::default());
        let mut tree = builder.finish();
        let shown = tree.focus(focus, subject, None);
        tree.extent = tree.count(subject, &leaves, &shown, |node| &mut node.own);
        (tree.warnings, tree.missing) = (subject.profile.warnings(), subject.profile.missing.clone());
        (tree, leaves.into_iter().map(|leaf| shown[leaf as usize]).collect())
    }

    /// As [`Self::difference`], with only the samples in `focus`.
    pub fn comparing(subject: Subject<'_>, base: Subject<'_>, scale: f64, focus: &Focus) -> Self {
        let profiles = [subject.profile, base.profile];
        let roots = if subject.filters == base.filters { Roots::default() } else { Roots::of_selections(profiles) };
        let (unmatched, about_modules) = unmatched_modules(profiles, &roots);
        let [new, old] = profiles.map(|profile| Catalog::of(profile, &unmatched));

        let mut builder = Builder::new(subject.profile.profile_type);
        let new_functions: Vec<u32> = new.functions.iter().map(|it| builder.function(it.clone())).collect();
        let pairs = pair_functions(&new.functions, &old.functions).into_iter().zip(&old.functions);
        let old_functions: Vec<u32> = pairs
            .map(|(pair, own)| pair.map_or_else(|| builder.function(own.clone()), |it| new_functions[it]))
            .collect();
        let leaves = builder.add(subject.profile, PROFILE, &new, &new_functions, &roots);
        let base_leaves = builder.add(base.profile, BASELINE, &old, &old_functions, &roots);

        let mut tree = builder.finish();
        let shown = tree.focus(focus, subject, Some(base));
        tree.extent = tree.count(subject, &leaves, &shown, |node| &mut node.own);
        let extent = tree.count(base, &base_leaves, &shown, |node| &mut node.base);
        tree.baseline = Some(Baseline { extent, scale: if tree.profile_type.is_level() { 1.0 } else { scale } });
        tree.warnings = [coverage_warnings(subject, base), detail_warnings(profiles), about_modules].concat();
        tree.missing = [&subject.profile.missing[..], &base.profile.missing].concat();
        tree
    }

    /// Sets the title and the direction. Returns, for each node, whether the stacks that end there are in focus.
    fn focus(&mut self, focus: &Focus, subject: Subject<'_>, base: Option<Subject<'_>>) -> Vec<bool> {
        let (shown, zoomed_to) = focus.select(self);
        (self.title, self.is_inverted) = (title(subject, base, zoomed_to), focus.inverted);
        shown
    }

    /// Adds each of the profile's counts to its leaf, if that is shown.
    fn count(
        &mut self,
        Subject { profile, recorded_seconds, .. }: Subject<'_>,
        leaves: &[u32],
        shown: &[bool],
        side: impl Fn(&mut Node) -> &mut Count,
    ) -> Extent {
        let (&Profile { start, end, detail, idle_threads, .. }, folded_ratio) = (profile, profile.folded_ratio());
        let mut extent =
            Extent { start, end, recorded_seconds, detail, folded_ratio, idle_threads, ..Extent::default() };
        for (counted, &leaf) in profile.counts.all().iter().zip(leaves).filter(|&(_, &leaf)| shown[leaf as usize]) {
            *side(&mut self.nodes[leaf as usize]) += weighted(counted.count, profile.period);
            extent.total += counted.count;
            extent.quality.add(profile.series.get(counted.series).0, counted.count.samples);
        }
        extent
    }
}

/// A sample that was taken at a lower rate counts for several, so that counts stay in proportion to values.
fn weighted(count: Count, period: u64) -> Count {
    let due = count.value.saturating_add(period / 2).checked_div(period).unwrap_or(0);
    Count { samples: count.samples.max(due), ..count }
}
