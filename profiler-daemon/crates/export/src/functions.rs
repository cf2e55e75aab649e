//! A tree's totals by function.

use std::io;

use profiler_model::Count;

use super::tree::{CallTree, Style};

/// One function's samples. Those of the baseline are unscaled.
#[derive(Clone, Copy, Default)]
pub struct Row {
    /// Its number in the tree's functions.
    pub function: usize,
    /// The samples that end in it.
    pub own: Count,
    /// The samples that pass through it, once each however deep it recurses.
    pub total: Count,
    pub base_own: Count,
    pub base_total: Count,
}

/// A row for each of the tree's functions, in their order.
pub fn rows(tree: &CallTree) -> io::Result<Vec<Row>> {
    let (totals, base_totals) = (tree.totals(|node| node.own), tree.totals(|node| node.base));
    let mut rows: Vec<Row> = (0..tree.functions.len()).map(|function| Row { function, ..Row::default() }).collect();
    // For each function, the depth and node of its last call that was not within another call of it.
    let mut outermost = vec![(0, 0); rows.len()];
    tree.walk_in_order(1..tree.nodes.len() as u32, |path| {
        let (depth, node) = (path.len() - 1, path[path.len() - 1]);
        let function = tree.function_number(node);
        let row = &mut rows[function];
        row.own += tree.nodes[node].own;
        row.base_own += tree.nodes[node].base;
        if path.get(outermost[function].0) != Some(&outermost[function].1) {
            outermost[function] = (depth, node);
            row.total += totals[node];
            row.base_total += base_totals[node];
        }
        Ok(())
    })?;
    Ok(rows)
}

/// The rows of functions, without those of processes: hottest first, or most changed first if there is a baseline.
pub fn ranked(tree: &CallTree) -> io::Result<Vec<Row>> {
    let mut rows = rows(tree)?;
    rows.retain(|row| {
        tree.functions[row.function].style != Style::Process && (row.total.samples > 0 || row.base_total.samples > 0)
    });
    let change = |now: Count, base: Count| (now.value as f64 - tree.scaled(base.value)).abs() as u64;
    rows.sort_by_cached_key(|row| {
        let (own, total) = (change(row.own, row.base_own), change(row.total, row.base_total));
        // A function that waits has no time of its own.
        let weight = if tree.profile_type.counts_micros { (total, own) } else { (own, total) };
        (std::cmp::Reverse(weight), &tree.functions[row.function])
    });
    Ok(rows)
}
