//! Tables for a terminal.

use std::borrow::Cow;
use std::io::{self, Write};

use super::functions;
use super::tree::{CallTree, Function};
use crate::model::{Count, Outcome, Profile};

/// The rows of the `text` format.
pub const MAX_ROWS: usize = 1_000;

/// Whether a character could move a terminal's cursor, break a line, reorder text or make XML invalid.
pub fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// A stranger's text, made safe for a terminal or a log.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.contains(is_unsafe) { text.replace(is_unsafe, "?").into() } else { text.into() }
}

fn name(function: &Function) -> String {
    format!("{}{}", printable(&function.name), function.style.suffix())
}

/// Writes the `rows` hottest functions, then the totals and the share of complete stacks.
pub fn summary(profile: &Profile, rows: usize, out: &mut dyn Write) -> io::Result<()> {
    let tree = CallTree::of(profile);
    let extent = tree.extent;
    if extent.total.samples == 0 {
        return writeln!(out, "0 samples in {:.1} s: nothing that was selected ran on a CPU.", profile.seconds());
    }
    let percent = |count: Count| 100.0 * count.cpu_nanos as f64 / extent.total.cpu_nanos.max(1) as f64;
    let ranked = functions::ranked(&tree)?;
    writeln!(out, "{:>7} {:>7} {:>9}  FUNCTION", "SELF", "TOTAL", "SAMPLES")?;
    for row in ranked.iter().take(rows) {
        let function = name(&tree.functions[row.function]);
        writeln!(out, "{:>6.1}% {:>6.1}% {:>9}  {function}", percent(row.own), percent(row.total), row.own.samples)?;
    }
    if ranked.len() > rows {
        writeln!(out, "{:27}and {} more", "", ranked.len() - rows)?;
    }
    let (samples, cpu) = (extent.total.samples, extent.total.cpu_seconds());
    write!(out, "{samples} samples, {cpu:.2} s of CPU in {:.1} s. Stacks: ", profile.seconds())?;
    let shares = Outcome::ALL
        .into_iter()
        .filter(|&outcome| outcome == Outcome::Complete || extent.share(outcome) > 0.0)
        .map(|outcome| format!("{:.1}% {}", 100.0 * extent.share(outcome), outcome.as_str()));
    writeln!(out, "{}.", shares.collect::<Vec<_>>().join(", "))
}

/// Writes the `rows` functions whose own CPU time changed most.
pub fn difference(tree: &CallTree, rows: usize, out: &mut dyn Write) -> io::Result<()> {
    let before = |count: Count| tree.scaled(count.cpu_nanos) / 1e9;
    let ranked = functions::ranked(tree)?;
    writeln!(out, "{:>10} {:>10} {:>10} {:>13}  FUNCTION", "BASELINE", "SELF", "CHANGE", "TOTAL CHANGE")?;
    for row in ranked.iter().take(rows) {
        let (base, own) = (before(row.base_own), row.own.cpu_seconds());
        let total_change = row.total.cpu_seconds() - before(row.base_total);
        let function = name(&tree.functions[row.function]);
        writeln!(out, "{base:>10.2} {own:>10.2} {:>+10.2} {total_change:>+13.2}  {function}", own - base)?;
    }
    if ranked.len() > rows {
        writeln!(out, "{:48}and {} more", "", ranked.len() - rows)?;
    }
    let Some(baseline) = tree.baseline else { return Ok(()) };
    writeln!(out, "{:.2} s of CPU from {}.", tree.extent.total.cpu_seconds(), tree.extent.range())?;
    let (cpu, range) = (before(baseline.extent.total), baseline.extent.range());
    writeln!(out, "{cpu:.2} s in the baseline, from {range}, scaled by {:.3} for its duration.", baseline.scale)
}
