//! `profilerd top`: who used the CPU, or waited, in a range.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;
use profiler_export::printable;
use profiler_model::{ProfileType, idle_notice};
use serde::Deserialize;

use super::connection::Connection;
use super::{Listing, Measure, Selection, print, times};
use crate::cli::frames::Visibility;

/// The timeline fits a terminal of 80 columns.
const TIMELINE_WIDTH: usize = 60;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

#[derive(Args)]
pub struct Top {
    #[command(flatten)]
    measure: Measure,
    /// Add up by program, exe, thread, user, cgroup, unit, container, pod, namespace or workload [default: list processes]
    #[arg(short, long, value_name = "FIELD")]
    group_by: Option<String>,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Deserialize)]
struct Ranking {
    from: Timestamp,
    to: Timestamp,
    recorded_seconds: f64,
    #[serde(default)]
    idle_threads: u64,
    total: Row,
    truncated: bool,
    #[serde(alias = "processes")]
    groups: Vec<Row>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Row {
    #[serde(alias = "comm")]
    name: String,
    pid: Option<u32>,
    labels: BTreeMap<String, String>,
    #[serde(alias = "cpu_seconds", alias = "off_cpu_seconds", alias = "wall_seconds")]
    seconds: f64,
    complete_ratio: f64,
    named_ratio: Option<f64>,
    hint: Option<String>,
}

#[derive(Deserialize)]
struct Timeline {
    points: Vec<Point>,
}

#[derive(Deserialize)]
struct Point {
    recorded_seconds: f64,
    #[serde(alias = "cpu_seconds", alias = "off_cpu_seconds", alias = "wall_seconds")]
    seconds: f64,
}

pub fn top(arguments: Top) -> Result<()> {
    let Top { measure, group_by, listing: Listing { limit, json }, selection, connection } = arguments;
    let measured = measure.parameters(Visibility::Hide);
    let route = if group_by.is_some() { "groups" } else { "processes" };
    let parameters = selection
        .parameters(&[[("group_by", group_by.clone()), ("limit", Some(limit.to_string()))], measured.clone()].concat());
    times::warn_of_1970(&parameters);
    if json {
        return print(connection.get(route, parameters)?);
    }
    let ranking: Ranking = connection.json(route, parameters)?;
    let timeline: Timeline = connection.json("timeline", selection.parameters(&measured))?;
    let idle = idle_notice(ranking.idle_threads).map(|notice| format!("{notice} --idle show has them.\n"));
    print(
        (table(&ranking, &timeline, group_by.as_deref(), measure.profile_type)? + &idle.unwrap_or_default()).as_bytes(),
    )
}

fn table(
    ranking: &Ranking,
    timeline: &Timeline,
    group_by: Option<&str>,
    profile_type: ProfileType,
) -> Result<String, std::fmt::Error> {
    let mut text = format!("{} to {}", times::local(ranking.from), times::local(ranking.to));
    if ranking.groups.is_empty() {
        let why = if ranking.recorded_seconds > 0.0 { profile_type.when_empty } else { "there is no history" };
        return Ok(format!("{text}: {why}\n"));
    }
    let cores = |row: &Row| row.seconds / ranking.recorded_seconds.max(1e-3);
    // Seconds for each second are busy cores, or threads.
    let unit = if profile_type == ProfileType::CPU { "cores" } else { "threads" };
    writeln!(text, ": {:.2} {unit} on average\n{}\n", cores(&ranking.total), sparkline(&timeline.points))?;
    let title = group_by.map_or(format!("{:>7}  {:16} WHERE", "PID", "COMM"), str::to_uppercase);
    let (unit, time) = (unit.to_uppercase(), profile_type.name.to_uppercase());
    let width = unit.len().max(6);
    writeln!(text, "{unit:>width$} {time:>10} {:>6} {:>8} {:>6}  {title}", "SHARE", "COMPLETE", "NAMED")?;
    for row in &ranking.groups {
        let name = if row.name.is_empty() { "(none)".into() } else { printable(&row.name) };
        let place = ["pod", "container", "unit"].iter().find_map(|key| row.labels.get(*key)).map_or("", String::as_str);
        let who = row.pid.map_or(name.to_string(), |pid| format!("{pid:>7}  {name:16} {}", printable(place)));
        let (share, complete) = (100.0 * row.seconds / ranking.total.seconds, 100.0 * row.complete_ratio);
        let named = row.named_ratio.map_or("-".into(), |ratio| format!("{:.1}%", 100.0 * ratio));
        writeln!(
            text,
            "{:>width$.2} {:>8.2} s {share:>5.1}% {complete:>7.1}% {named:>6}  {}",
            cores(row),
            row.seconds,
            who.trim_end()
        )?;
    }
    if ranking.truncated {
        writeln!(text, "There are more; --limit shows them.")?;
    }
    let hints: BTreeMap<_, _> = ranking.groups.iter().filter_map(|row| Some((&row.name, row.hint.as_ref()?))).collect();
    for (name, hint) in hints {
        writeln!(text, "{}: {}", printable(name), printable(hint))?;
    }
    Ok(text)
}

/// A dot stands for time that was not sampled.
fn sparkline(points: &[Point]) -> String {
    let cores = points.chunks(points.len().div_ceil(TIMELINE_WIDTH).max(1)).map(|chunk| {
        let recorded: f64 = chunk.iter().map(|point| point.recorded_seconds).sum();
        (recorded > 0.0).then(|| chunk.iter().map(|point| point.seconds).sum::<f64>() / recorded.max(1.0))
    });
    let cores: Vec<Option<f64>> = cores.collect();
    let peak = cores.iter().flatten().copied().fold(0.0, f64::max);
    let bar = |busy: f64| BARS[((busy / peak * 7.0).round() as usize).min(7)];
    format!("{}  peak {peak:.2}", cores.into_iter().map(|busy| busy.map_or('·', bar)).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_timeline_tells_idle_time_from_time_that_was_not_sampled() {
        let points = [(0.0, 0.0), (10.0, 0.0), (10.0, 20.0), (5.0, 20.0)];
        let points = points.map(|(recorded_seconds, seconds)| Point { recorded_seconds, seconds });
        assert_eq!(sparkline(&points), "·▁▅█  peak 4.00");
    }
}
