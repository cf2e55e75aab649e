//! Tables for a terminal.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use profiler_model::{Count, Diagnosis, Outcome, ProcessInfo, Profile};

use super::functions::{self, Row};
use super::tree::{CallTree, Function};

/// The rows of the `text` format.
pub const MAX_ROWS: usize = 1_000;
/// A build runs many programs, whose hints would bury the summary.
const MAX_HINTS: usize = 10;

/// Whether a character could move a terminal's cursor, break a line, reorder text or make XML invalid.
pub fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// Untrusted text, made safe for a terminal or a log.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.contains(is_unsafe) { text.replace(is_unsafe, "?").into() } else { text.into() }
}

pub fn name(function: &Function) -> String {
    let qualifier = function.qualifier.as_ref().map(|qualifier| format!(" ({qualifier})")).unwrap_or_default();
    printable(&format!("{}{}{qualifier}", function.name, function.style.suffix())).into_owned()
}

/// Writes the `rows` hottest functions, then the totals, the shares of complete and named stacks, and any hints.
pub fn summary(profile: &Profile, rows: usize, out: &mut dyn Write) -> io::Result<()> {
    table(&CallTree::of(profile), profile, rows, out)
}

/// The same, of a tree that was made of `profile`.
pub fn table(tree: &CallTree, profile: &Profile, rows: usize, out: &mut dyn Write) -> io::Result<()> {
    let extent = tree.extent;
    let seconds = extent.end.duration_since(extent.start).as_secs_f64();
    if extent.total.samples == 0 {
        return writeln!(out, "0 samples in {seconds:.1} s: {}.", tree.why_empty());
    }
    let percent = |count: Count| 100.0 * count.value as f64 / extent.total.value.max(1) as f64;
    let ranked = functions::ranked(tree)?;
    // All of a wait's own time is in its state, so the totals are what tells functions apart.
    let is_timed = tree.profile_type.counts_micros;
    let third = |row: &Row| if is_timed { format!("{:.3}", row.total.seconds()) } else { row.own.samples.to_string() };
    writeln!(out, "{:>7} {:>7} {:>9}  FUNCTION", "SELF", "TOTAL", if is_timed { "SECONDS" } else { "SAMPLES" })?;
    for row in ranked.iter().take(rows) {
        let function = name(&tree.functions[row.function]);
        writeln!(out, "{:>6.1}% {:>6.1}% {:>9}  {function}", percent(row.own), percent(row.total), third(row))?;
    }
    if ranked.len() > rows {
        writeln!(out, "{:27}and {} more", "", ranked.len() - rows)?;
    }
    let (samples, amount) = (extent.total.samples, tree.profile_type.describe(extent.total.value as f64));
    let samples = if is_timed { String::new() } else { format!("{samples} samples, ") };
    write!(out, "{samples}{amount} in {seconds:.1} s. Stacks: ")?;
    let shares = Outcome::ALL
        .into_iter()
        .filter(|&outcome| outcome == Outcome::Complete || extent.quality.ratio(outcome) > 0.0)
        .map(|outcome| format!("{:.1}% {}", 100.0 * extent.quality.ratio(outcome), outcome.as_str()));
    let named = extent.quality.named_ratio().map(|ratio| format!("{:.1}% named", 100.0 * ratio));
    writeln!(out, "{}.", shares.chain(named).collect::<Vec<_>>().join(", "))?;
    hints(profile, out)
}

/// Writes what would give better stacks, for the programs with the most samples first.
fn hints(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut programs = BTreeMap::<&str, (u64, Diagnosis, Option<&ProcessInfo>)>::new();
    for (series, counts) in profile.counts.by_series() {
        let ((series, process), count) = (profile.series.get(series), counts.iter().sum::<Count>());
        let (samples, diagnosis, hinted) = programs.entry(&process.comm).or_default();
        *samples = samples.saturating_add(count.samples);
        diagnosis.add(series, process, count.samples);
        *hinted = hinted.or(process.hint.is_some().then_some(&**process));
    }
    let mut programs = Vec::from_iter(programs);
    programs.sort_by_key(|(_, (samples, ..))| Reverse(*samples));
    let hints = programs.into_iter().filter_map(|(comm, (_, diagnosis, hinted))| Some((comm, diagnosis.hint(hinted)?)));
    hints
        .take(MAX_HINTS)
        .try_for_each(|(comm, hint)| writeln!(out, "Hint for {}: {}", printable(comm), printable(&hint)))
}

/// Writes the `rows` functions whose own value changed most, and then the warnings.
pub fn difference(tree: &CallTree, rows: usize, out: &mut dyn Write) -> io::Result<()> {
    // Against a time that was not sampled, everything would seem to have changed.
    if !tree.extent.is_unsampled() && !tree.baseline.is_some_and(|base| base.extent.is_unsampled()) {
        changes(tree, rows, out)?;
    }
    tree.warnings.iter().try_for_each(|warning| writeln!(out, "Warning: {}", printable(warning)))
}

fn changes(tree: &CallTree, rows: usize, out: &mut dyn Write) -> io::Result<()> {
    let unit = tree.profile_type.unit;
    let before = |count: Count| unit.for_display(tree.scaled(count.value));
    let now = |count: Count| unit.for_display(count.value as f64);
    let ranked = functions::ranked(tree)?;
    writeln!(out, "{:>10} {:>10} {:>10} {:>13}  FUNCTION", "BASELINE", "SELF", "CHANGE", "TOTAL CHANGE")?;
    for row in ranked.iter().take(rows) {
        let (base, own) = (before(row.base_own), now(row.own));
        let total_change = now(row.total) - before(row.base_total);
        let function = name(&tree.functions[row.function]);
        writeln!(out, "{base:>10.2} {own:>10.2} {:>+10.2} {total_change:>+13.2}  {function}", own - base)?;
    }
    if ranked.len() > rows {
        writeln!(out, "{:48}and {} more", "", ranked.len() - rows)?;
    }
    let Some(baseline) = tree.baseline else { return Ok(()) };
    writeln!(out, "{} from {}.", tree.profile_type.describe(tree.extent.total.value as f64), tree.extent.range())?;
    let (amount, symbol, range) = (before(baseline.extent.total), unit.display_symbol(), baseline.extent.range());
    writeln!(
        out,
        "{amount:.2} {symbol} in the baseline, from {range}, scaled by {:.3} for its duration.",
        baseline.scale
    )
}
