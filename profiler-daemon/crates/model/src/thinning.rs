//! Makes a set of stacks smaller by merging the rarest. No sample is lost, and no stack gains a frame or a call that
//! it did not have: `[rare frames]` stands wherever frames were left out.
//!
//! ```text
//! as sampled   main:10  parse:52  parse:57  lookup:9  hash:31
//! Lines        main     parse     parse     lookup    hash
//! Functions    main     parse     [rare frames]       hash      recursion and the cold `lookup` go
//! Stacks       main     [rare frames]                 hash      or without `hash`, if that is still rare
//! ```

use std::sync::Arc;

use foldhash::HashMap;

use super::count_list::{CountList, Counted, sampled};
use super::detail::Detail;
use super::function_times::FunctionTimes;
use super::location::{FrameKind, Location};
use super::prefix_tree::StackId;
use super::stack_table::{StackCopier, StackTable};

/// Stands for frames that had too few samples to keep apart.
pub const RARE_FRAMES: &str = "[rare frames]";

/// One way to thin. Every number is a count of samples.
#[derive(Clone, Copy, Debug)]
pub enum Thinning<'a> {
    /// Stacks with fewer lose their lines and addresses. Every function keeps its self and total time.
    Lines(u64),
    /// Past its last caller that has `stacks`, a stack keeps only the first frame of each function that has
    /// `functions`, and its leaf if that is one. Those functions keep their self and total time.
    Functions {
        /// What a stack needs, with its callees, to stay whole.
        stacks: u64,
        /// What a function needs in `times`.
        functions: u64,
        /// Of these stacks and of those that they are added up with, since one function may be in many programs.
        times: &'a FunctionTimes,
    },
    /// A stack ends at its last caller that has this many. Its leaf stays if that has as many under the caller.
    Stacks(u64),
}

/// Stacks after a [`Thinning`].
pub struct Thinned {
    /// The new stacks.
    pub stacks: StackTable,
    /// For each old stack that has samples, its new number.
    pub numbers: Vec<StackId>,
    /// What this thinning has cost.
    pub detail: Detail,
}

impl Thinned {
    /// The same counts, of the new stacks.
    pub fn counts(&self, old: &CountList) -> CountList {
        old.all().iter().map(|counted| Counted { stack: self.numbers[counted.stack.index()], ..*counted }).collect()
    }
}

impl Thinning<'_> {
    /// The [`Self::Lines`] whose common stacks take a small part of `nodes` nodes.
    pub fn lines_for_size(stacks: &StackTable, counts: &CountList, nodes: usize) -> Self {
        Self::Lines(above_rank(counts.by_stack(stacks), nodes / 32))
    }

    /// The mildest [`Self::Stacks`] that leaves about `nodes` nodes.
    pub fn to_size(stacks: &StackTable, counts: &CountList, nodes: usize) -> Self {
        // Markers and leaves add about one node to each that stays.
        Self::Stacks(above_rank(with_callees(stacks, counts.by_stack(stacks)), nodes / 2))
    }

    /// Thins the stacks that `counts` refers to.
    pub fn apply(self, stacks: &StackTable, counts: &CountList) -> Thinned {
        let own = counts.by_stack(stacks);
        let (numbers, copier) =
            (vec![StackId::EMPTY; own.len()], StackCopier::new(stacks.nodes(), stacks.locations().len()));
        let new = Thinned { stacks: StackTable::default(), numbers, detail: Detail::Full };
        let mut pass = Pass { old: stacks, own: &own, copier, new, marker: None };
        match self {
            Self::Lines(threshold) => pass.drop_lines(threshold),
            Self::Functions { stacks, functions, times } => {
                pass.drop_functions(stacks, &hot_functions(pass.old, times, functions));
            }
            Self::Stacks(threshold) => pass.drop_stacks(threshold),
        }
        pass.new
    }
}

/// The least number that at most `rank` of `samples` reach.
fn above_rank(mut samples: Vec<u64>, rank: usize) -> u64 {
    let rank = rank.min(samples.len() - 1);
    samples.select_nth_unstable_by(rank, |a, b| b.cmp(a)).1.saturating_add(1)
}

fn with_callees(stacks: &StackTable, mut samples: Vec<u64>) -> Vec<u64> {
    for (number, node) in stacks.nodes().iter().enumerate().skip(1).rev() {
        samples[node.parent.index()] = samples[node.parent.index()].saturating_add(samples[number]);
    }
    samples
}

struct Pass<'a> {
    old: &'a StackTable,
    /// By old stack: the samples that end in it.
    own: &'a [u64],
    copier: StackCopier<'a>,
    new: Thinned,
    /// The new table's number of [`RARE_FRAMES`].
    marker: Option<u32>,
}

impl Pass<'_> {
    fn copy(&mut self, stack: StackId) -> StackId {
        self.copier.copy(stack, &mut self.new.stacks, |at| Some(self.old.locations()[at].clone()))
    }

    fn push(&mut self, parent: StackId, old_location: u32) -> StackId {
        let location = self.new.stacks.location(&self.old.locations()[old_location as usize]);
        self.new.stacks.child(parent, location)
    }

    /// Adds the marker to a new stack, unless it ends in one.
    fn push_marker(&mut self, parent: StackId) -> StackId {
        let stacks = &mut self.new.stacks;
        let marker = *self
            .marker
            .get_or_insert_with(|| stacks.location(&Arc::new(Location::named(FrameKind::Marker, RARE_FRAMES))));
        self.new.detail = Detail::Folded;
        if stacks.walk(parent).next() == Some(marker) { parent } else { stacks.child(parent, marker) }
    }

    fn drop_lines(&mut self, threshold: u64) {
        let locations = self.old.locations();
        let mut by_function = StackCopier::new(self.old.nodes(), locations.len());
        for (stack, samples) in sampled(self.own) {
            self.new.numbers[stack.index()] = if samples >= threshold {
                self.copy(stack)
            } else {
                by_function.copy(stack, &mut self.new.stacks, |at| {
                    let bare = locations[at].without_lines().inspect(|_| self.new.detail = Detail::Functions);
                    Some(bare.map_or_else(|| locations[at].clone(), Arc::new))
                })
            };
        }
    }

    /// For each stack, its longest prefix that has `threshold` samples. A `[truncated: reason]` root always stays.
    fn common_callers(&self, threshold: u64) -> Vec<StackId> {
        let (nodes, totals) = (self.old.nodes(), with_callees(self.old, self.own.to_vec()));
        let mut kept = vec![StackId::EMPTY; nodes.len()];
        for (number, node) in nodes.iter().enumerate().skip(1) {
            let stays = totals[number] >= threshold
                || (node.parent == StackId::EMPTY
                    && self.old.locations()[node.location as usize].kind == FrameKind::Marker);
            kept[number] = if stays { StackId(number as u32) } else { kept[node.parent.index()] };
        }
        kept
    }

    fn drop_stacks(&mut self, threshold: u64) {
        let (nodes, kept) = (self.old.nodes(), self.common_callers(threshold));
        let caller_and_leaf = |stack: StackId| (kept[stack.index()], nodes[stack.index()].location);
        let mut leaves = HashMap::<_, u64>::default();
        for (stack, samples) in sampled(self.own).filter(|(stack, _)| kept[stack.index()] != *stack) {
            let sum = leaves.entry(caller_and_leaf(stack)).or_default();
            *sum = sum.saturating_add(samples);
        }
        for (stack, _) in sampled(self.own) {
            let (caller, leaf) = caller_and_leaf(stack);
            let mut copy = self.copy(caller);
            if caller != stack {
                let location = &self.old.locations()[leaf as usize];
                let keeps_leaf =
                    location.is_state() || leaves[&(caller, leaf)] >= threshold && location.kind != FrameKind::Marker;
                if !keeps_leaf || nodes[stack.index()].parent != caller {
                    copy = self.push_marker(copy);
                }
                if keeps_leaf {
                    copy = self.push(copy, leaf);
                }
            }
            self.new.numbers[stack.index()] = copy;
        }
    }

    fn drop_functions(&mut self, stacks: u64, hot: &[Vec<usize>]) {
        let (old, kept, mut path) = (self.old, self.common_callers(stacks), Vec::new());
        // By function: the last stack that was found to have it.
        let mut last_seen = vec![StackId::EMPTY; hot.iter().flatten().max().map_or(0, |&last| last + 1)];
        for (stack, _) in sampled(self.own) {
            let (caller, mut node) = (kept[stack.index()], stack);
            let mut copy = self.copy(caller);
            let mut adds_function = |location: u32| {
                let functions = hot[location as usize].iter();
                functions.filter(|&&it| std::mem::replace(&mut last_seen[it], stack) != stack).count() > 0
            };
            while node != caller {
                path.push(old.nodes()[node.index()].location);
                node = old.nodes()[node.index()].parent;
            }
            if !path.is_empty() {
                old.walk(caller).for_each(|location| _ = adds_function(location));
            }
            while let Some(location) = path.pop() {
                let stays = adds_function(location)
                    || (path.is_empty() && !hot[location as usize].is_empty())
                    || is_verdict(&old.locations()[location as usize]);
                copy = if stays { self.push(copy, location) } else { self.push_marker(copy) };
            }
            self.new.numbers[stack.index()] = copy;
        }
    }
}

/// Whether it is a marker that says how far to trust the stack.
fn is_verdict(location: &Location) -> bool {
    location.kind == FrameKind::Marker && &*location.lines[0].function != RARE_FRAMES
}

/// For each location, the numbers of those of its functions that have `threshold` samples.
fn hot_functions(stacks: &StackTable, times: &FunctionTimes, threshold: u64) -> Vec<Vec<usize>> {
    let mut numbers = HashMap::<&str, usize>::default();
    let functions = stacks.locations().iter().map(|location| {
        let lines = location.lines.iter().filter(|line| times.get(&line.function).total >= threshold.max(1));
        Vec::from_iter(lines.map(|line| {
            let next = numbers.len();
            *numbers.entry(&line.function).or_insert(next)
        }))
    });
    functions.collect()
}

#[cfg(test)]
mod tests;
