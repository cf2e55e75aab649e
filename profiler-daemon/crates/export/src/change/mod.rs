//! What grew and shrank between two saved profiles, and which of that is more than noise.

mod statistics;
#[cfg(test)]
mod tests;

use std::io::{self, Write};

use profiler_model::Count;

use self::statistics::{Pair, Scale};
use crate::functions::{self, Row};
use crate::subject::Subject;
use crate::text::{name, printable};
use crate::tree::{CallTree, Focus};

/// The chance that noise alone makes any function of an unchanged program count as grown.
const FALSE_ALARMS: f64 = 0.02;
/// A function is judged if it has this share of either profile's samples.
const MIN_SHARE: f64 = 0.01;

/// The change in a function's own samples, or in its total.
#[derive(Clone, Copy)]
struct Change {
    /// The old samples are scaled.
    samples: Pair,
    is_beyond_noise: bool,
}

impl Change {
    fn percent(self) -> f64 {
        100.0 * (self.samples.new / self.samples.old - 1.0)
    }

    fn describe(self) -> String {
        let mark = if self.is_beyond_noise { '*' } else { ' ' };
        match self.samples {
            Pair { old: 0.0, new: 0.0 } => String::new(),
            Pair { old: 0.0, .. } => format!("new{mark}"),
            _ => format!("{:+.1}%{mark}", self.percent()),
        }
    }
}

/// Above 0 if a function grew. A change beyond noise decides before one within it, and its own time before its total.
fn direction(changes: &[Change; 2]) -> f64 {
    let growths =
        changes.iter().filter(|it| it.is_beyond_noise).chain(changes).map(|it| it.samples.new - it.samples.old);
    growths.map(f64::round).find(|&growth| growth != 0.0).unwrap_or(0.0)
}

/// Two profiles, compared function by function.
pub struct Changes {
    tree: CallTree,
    /// Each function's number, and the change in its own samples and in its total. The most changed come first.
    rows: Vec<(usize, [Change; 2])>,
    /// Whether the old profile is scaled by the functions that moved alike.
    is_relative: bool,
}

impl Changes {
    /// Unless it `is_absolute`, what changed all functions alike is left out.
    pub fn new(new: Subject<'_>, old: Subject<'_>, is_absolute: bool) -> io::Result<Self> {
        let mut tree = CallTree::comparing(new, old, 1.0, &Focus::default());
        // Microseconds are no independent samples, so waits are judged as if they had been sampled at the usual rate.
        let sample = new.profile.profile_type.usual_sample() as f64;
        let totals = [old.profile.total(), new.profile.total()];
        let [old_period, new_period] =
            totals.map(|total| total.value.max(1) as f64 / total.samples.max(1) as f64 * sample);
        let pair =
            |old: Count, new: Count| Pair { old: old.value as f64 / old_period, new: new.value as f64 / new_period };
        let pairs = |row: &Row| [pair(row.base_own, row.own), pair(row.base_total, row.total)];
        let (all, unit) = (pair(totals[0], totals[1]), old_period / new_period);

        let mut rows = functions::ranked(&tree)?;
        rows.sort_by(|a, b| pairs(b)[0].sum().total_cmp(&pairs(a)[0].sum()));
        let own: Vec<Pair> = rows.iter().map(|row| pairs(row)[0]).collect();
        let members = statistics::reference(&own, unit).filter(|_| !is_absolute);
        let reference = members.as_ref().map(|members| {
            own.iter()
                .zip(members)
                .filter(|(_, is_member)| **is_member)
                .fold(Pair::default(), |sum, (own, _)| sum + *own)
        });
        let scale = reference.map_or(Scale::exact(unit), Scale::of);

        let is_judged = |pair: &Pair| pair.new >= MIN_SHARE * all.new || pair.old >= MIN_SHARE * all.old;
        let distinct =
            rows.iter().map(pairs).flat_map(|[own, total]| [Some(own), (total.sum() > own.sum()).then_some(total)]);
        let level = FALSE_ALARMS / distinct.flatten().filter(is_judged).count().max(1) as f64;
        let judge = |(number, row): (usize, &Row)| {
            // A function is no evidence of its own steadiness, so it is compared with the reference's others.
            let others = reference.filter(|_| members.as_ref().is_some_and(|it| it[number])).map(|it| it - own[number]);
            let scale = others.filter(|others| others.sum() >= 1.0).map_or(scale, Scale::of);
            let change = |pair: Pair| Change {
                samples: Pair { old: pair.old * scale.factor, ..pair },
                is_beyond_noise: is_judged(&pair) && scale.chance_of(pair) < level,
            };
            (row.function, pairs(row).map(change))
        };
        let mut rows: Vec<_> = rows.iter().enumerate().map(judge).collect();
        rows.sort_by_key(|(_, changes)| {
            let sizes = changes.map(|change| (change.samples.new - change.samples.old).abs() as u64);
            std::cmp::Reverse((changes[0].is_beyond_noise, changes[1].is_beyond_noise, sizes))
        });
        tree.baseline.iter_mut().for_each(|baseline| baseline.scale = scale.factor / unit);
        Ok(Self { tree, rows, is_relative: reference.is_some() })
    }

    /// Both as one tree, with the old one scaled.
    pub fn tree(&self) -> &CallTree {
        &self.tree
    }

    /// A line for each function whose own time grew by over `percent`, and by more than noise explains. If there is
    /// none, the same for total time.
    pub fn grown_above(&self, percent: f64) -> Vec<String> {
        let lines = |(column, which): (usize, &str)| {
            let changes =
                self.rows.iter().map(|(function, changes)| (&self.tree.functions[*function], changes[column]));
            let grown = changes.filter(|(_, change)| change.is_beyond_noise && change.percent() > percent);
            let line = |(function, change): (_, Change)| match change.samples {
                Pair { old: 0.0, new } => format!("{} is new, with {new:.0} samples", name(function)),
                _ => format!("{} grew by {:.1}% in its {which} time", name(function), change.percent()),
            };
            grown.map(line).collect::<Vec<_>>()
        };
        ["own", "total"].into_iter().enumerate().map(lines).find(|lines| !lines.is_empty()).unwrap_or_default()
    }

    /// Writes at most `rows` functions that grew and as many that shrank, and how they were compared.
    pub fn write_table(&self, rows: usize, out: &mut dyn Write) -> io::Result<()> {
        for (title, sign) in [("GREW", 1.0), ("SHRANK", -1.0)] {
            let listed = self.rows.iter().filter(|(_, changes)| direction(changes) * sign > 0.0);
            writeln!(out, "{:>9} {:>9} {:>10} {:>10}  {title}", "OLD", "NEW", "SELF ", "TOTAL ")?;
            for (function, [own, total]) in listed.clone().take(rows) {
                let (Pair { old, new }, function) = (own.samples, name(&self.tree.functions[*function]));
                writeln!(out, "{old:>9.0} {new:>9.0} {:>10} {:>10}  {function}", own.describe(), total.describe())?;
            }
            match listed.count().saturating_sub(rows) {
                0 => writeln!(out)?,
                more => writeln!(out, "{:43}and {more} more\n", "")?,
            }
        }
        let (old, scale) = self.tree.baseline.map_or((0, 1.0), |it| (it.extent.total.value, it.scale));
        let change = 100.0 * (self.tree.extent.total.value as f64 / old.max(1) as f64 - 1.0);
        writeln!(out, "OLD and NEW are a function's own samples. * marks a change that noise can't explain.")?;
        writeln!(out, "The time of all functions together changed by {change:+.1}%.")?;
        if self.is_relative {
            writeln!(
                out,
                "Most changed alike, by {:+.1}%, and OLD is scaled to leave that out.",
                100.0 * (scale - 1.0)
            )?;
        }
        self.tree.warnings.iter().try_for_each(|warning| writeln!(out, "Warning: {}", printable(warning)))
    }
}
