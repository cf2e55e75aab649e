//! A profile as a tree of functions, with a root for each process name. All formats but pprof are made from it.

mod builder;
pub mod catalog;
mod construct;
mod focus;
mod function;
mod hot_places;
mod matching;
mod reshape;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::io;
use std::sync::Arc;

use jiff::Timestamp;
use profiler_model::{Count, Detail, Missing, Module, ProfileType, Quality};

pub use self::focus::Focus;
pub use self::function::{Function, Style, qualify};
use crate::subject::NOT_SAMPLING;

/// One source line of one function. Place 0 is that of node 0, and stands for none.
#[derive(Clone, Default)]
pub struct Place {
    pub function: u32,
    pub file: Option<Arc<str>>,
    pub line: u32,
    pub module: Option<Arc<Module>>,
}

/// A function, as called by way of one chain of functions.
#[derive(Clone, Copy, Default)]
pub struct Node {
    pub parent: u32,
    /// The function's line with the most time, summed over all stacks through this node.
    pub place: u32,
    /// The same for the caller's lines.
    pub call: u32,
    /// The samples that end here.
    pub own: Count,
    /// The same in the baseline, unscaled.
    pub base: Count,
}

/// The time and totals of one profile.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub start: Timestamp,
    pub end: Timestamp,
    /// For how much of that time the daemon was sampling, if that is known.
    pub recorded_seconds: Option<f64>,
    pub total: Count,
    pub quality: Quality,
    pub detail: Detail,
    /// The share of the profile that is in stacks with `[rare frames]`.
    pub folded_ratio: f64,
    /// How many threads are left out because they never ran.
    pub idle_threads: u64,
}

/// What a tree is compared with.
#[derive(Clone, Copy)]
pub struct Baseline {
    pub extent: Extent,
    /// What its counts are multiplied by, to make up for its duration.
    pub scale: f64,
}

/// The tree. Node 0 stands for the whole profile, and a node's number is greater than its parent's.
pub struct CallTree {
    pub(super) profile_type: ProfileType,
    pub(super) functions: Vec<Function>,
    pub(super) places: Vec<Place>,
    /// For each function, the line with most of its own time.
    pub(super) own_places: Vec<u32>,
    pub(super) nodes: Vec<Node>,
    pub(super) extent: Extent,
    pub(super) baseline: Option<Baseline>,
    /// What it shows, with its filters and its zoom.
    pub(super) title: String,
    /// Whether flame graphs and folded stacks start from the leaves.
    pub(super) is_inverted: bool,
    /// Sentences on what would make it mislead.
    pub warnings: Vec<String>,
    /// The stretches of history that either side lacks.
    pub(super) missing: Vec<Missing>,
}

impl CallTree {
    /// That of the coarser side.
    pub fn detail(&self) -> Detail {
        self.extent.detail.max(self.baseline.map_or(Detail::Full, |base| base.extent.detail))
    }

    pub(super) fn function_number(&self, node: usize) -> usize {
        self.places[self.nodes[node].place as usize].function as usize
    }

    pub(super) fn function(&self, node: usize) -> &Function {
        &self.functions[self.function_number(node)]
    }

    /// Why it has no samples.
    pub(super) fn why_empty(&self) -> &'static str {
        if self.extent.is_unsampled() { NOT_SAMPLING } else { self.profile_type.when_empty }
    }

    /// A number of the baseline's, as if the baseline had been as long as the profile.
    pub(super) fn scaled(&self, base: u64) -> f64 {
        base as f64 * self.baseline.map_or(0.0, |baseline| baseline.scale)
    }

    /// For each node, the sum of `value` over it and its callees.
    pub(super) fn totals(&self, value: impl Fn(&Node) -> Count) -> Vec<Count> {
        let mut totals: Vec<Count> = self.nodes.iter().map(value).collect();
        for (number, node) in self.nodes.iter().enumerate().skip(1).rev() {
            let total = totals[number];
            totals[node.parent as usize] += total;
        }
        totals
    }

    /// The counts of the `most` widest nodes, each with those of its callees that were left out. `None` for the rest.
    pub(super) fn widest(&self, most: usize) -> Vec<Option<(Count, Count)>> {
        let mut kept: Vec<_> = self.nodes.iter().map(|node| Some((node.own, node.base))).collect();
        if self.nodes.len() <= most.max(1) {
            return kept;
        }
        let widths = self.totals(|node| Count {
            samples: node.own.samples.saturating_add(self.scaled(node.base.samples).ceil() as u64),
            value: 0,
        });
        // Among equals the lower number wins, so a node is never kept without its parent.
        let mut order: Vec<u32> = (0..self.nodes.len() as u32).collect();
        order.select_nth_unstable_by_key(most.max(1), |&node| (Reverse(widths[node as usize].samples), node));
        let narrow = &mut order[most.max(1)..];
        narrow.sort_unstable_by_key(|&node| Reverse(node));
        for &node in &*narrow {
            let (own, base) = kept[node as usize].take().unwrap_or_default();
            if let Some(parent) = &mut kept[self.nodes[node as usize].parent as usize] {
                parent.0 += own;
                parent.1 += base;
            }
        }
        kept
    }

    /// Visits every node but the first, callers before callees and in the order of their names.
    /// `visit` gets the nodes from a process's down to the one visited.
    pub(super) fn walk(&self, visit: impl FnMut(&[usize]) -> io::Result<()>) -> io::Result<()> {
        let mut by_name: Vec<usize> = (0..self.functions.len()).collect();
        by_name.sort_unstable_by_key(|&function| &self.functions[function]);
        let mut ranks = vec![0; by_name.len()];
        by_name.into_iter().zip(0_u32..).for_each(|(function, rank)| ranks[function] = rank);
        let mut order: Vec<(u32, u32)> =
            (1..self.nodes.len()).map(|node| (ranks[self.function_number(node)], node as u32)).collect();
        order.sort_unstable();
        self.walk_in_order(order.into_iter().map(|(_, node)| node), visit)
    }

    /// The same, with a node's callees as they come in `order`, which has every node but the first.
    pub(super) fn walk_in_order(
        &self,
        order: impl DoubleEndedIterator<Item = u32>,
        mut visit: impl FnMut(&[usize]) -> io::Result<()>,
    ) -> io::Result<()> {
        let (mut first_child, mut next_sibling) = (vec![0; self.nodes.len()], vec![0; self.nodes.len()]);
        for node in order.rev() {
            let parent = self.nodes[node as usize].parent as usize;
            next_sibling[node as usize] = std::mem::replace(&mut first_child[parent], node);
        }
        let (mut path, mut next) = (Vec::new(), first_child[0] as usize);
        loop {
            if next != 0 {
                path.push(next);
                visit(&path)?;
                next = first_child[next] as usize;
            } else if let Some(done) = path.pop() {
                next = next_sibling[done] as usize;
            } else {
                return Ok(());
            }
        }
    }
}

impl Extent {
    /// Whether it is known that the daemon did not sample in any of its time.
    pub fn is_unsampled(&self) -> bool {
        self.recorded_seconds == Some(0.0)
    }

    /// Its time, to the second.
    pub fn range(&self) -> String {
        format!("{:.0} to {:.0}", self.start, self.end)
    }
}
