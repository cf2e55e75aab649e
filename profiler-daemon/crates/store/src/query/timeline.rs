//! Totals over time, in equal steps.

use jiff::Timestamp;

use super::plan::Plan;
use super::usage::{Group, Seen, group_name, rank_groups, scan};
use super::{Covering, Field, Query, Snapshot};
use crate::db::catalog::WIDTHS;
use crate::error::Result;
use crate::time::{SECOND, floor, timestamp};
use profiler_model::Count;

/// The shortest step. At the usual rate a busy thread has ten samples in it.
pub const MIN_STEP: i64 = SECOND / 10;
/// The default step, in multiples of that, is the first of these that gives at most `DEFAULT_POINTS`.
const STEPS: [i64; 17] =
    [1, 2, 5, 10, 20, 50, 100, 200, 300, 600, 1_200, 3_000, 6_000, 18_000, 36_000, 108_000, 864_000];
const DEFAULT_POINTS: i64 = 400;
/// From this length on, windows give enough points by default, and are far quicker to read than single samples.
const LONG_RANGE: i64 = 600 * SECOND;
/// A step that the caller asks for is widened to give at most this many.
const MAX_POINTS: i64 = 10_000;

/// Totals in equal steps.
#[derive(Debug)]
pub struct Timeline {
    /// A multiple of the widest window in the range, or of [`MIN_STEP`] if the query is exact and the range recent.
    pub step_nanos: i64,
    /// One for each step, in order.
    pub points: Vec<Point>,
    /// The hottest groups, each with its value for every point.
    pub groups: Vec<(Group, Vec<u64>)>,
}

/// One step of a timeline.
#[derive(Clone, Debug)]
pub struct Point {
    /// When it begins.
    pub time: Timestamp,
    /// For how much of it the host was sampled.
    pub recorded_seconds: f64,
    /// The selected samples.
    pub count: Count,
    /// The number of selected crashes.
    pub crashes: u64,
}

impl Snapshot {
    /// The selection's totals, and those of the hottest groups if `groups` gives a field and their number.
    pub fn timeline(
        &self,
        query: &Query,
        step_nanos: Option<i64>,
        groups: Option<(Field, usize)>,
    ) -> Result<Covering<Timeline>> {
        let plan = self.plan(query)?;
        let is_fine = query.exact && (step_nanos.is_some() || plan.to - plan.from < LONG_RANGE) && plan.has_all_times();
        let (step, by) = (step(&plan, step_nanos, is_fine), groups.map(|(by, _)| by));
        let plan = if step % WIDTHS[0] != 0 || by == Some(Field::Tid) { plan.by_sample()? } else { plan };

        let first = floor(plan.from, step);
        let point = |time| Point { time: timestamp(time), recorded_seconds: 0.0, count: Count::default(), crashes: 0 };
        let mut points: Vec<Point> = (first..plan.to.max(first + 1)).step_by(step as usize).map(point).collect();
        let last = points.len() as i64 - 1;
        let position = |time: i64| (time.saturating_sub(first) / step).clamp(0, last) as usize;
        for window in plan.windows() {
            if !plan.needs_samples(window) {
                points[position(window.start)].recorded_seconds += plan.recorded(window, 0, i64::MAX) as f64 / 1e9;
                continue;
            }
            let touched = points.iter_mut().enumerate().take(position(window.end) + 1).skip(position(window.start));
            for (number, point) in touched {
                let from = first + number as i64 * step;
                point.recorded_seconds += plan.recorded(window, from, from + step) as f64 / 1e9;
            }
        }
        let covered = Query { range: plan.range(), ..query.clone() };
        self.crash_times(&covered, |time, count| points[position(time)].crashes += count)?;

        let hottest = groups.map(|(by, limit)| rank_groups(&plan, by, limit)).transpose()?;
        let hottest = hottest.map(|ranking| ranking.items).unwrap_or_default();
        let mut lines = vec![vec![0_u64; points.len()]; hottest.len()];
        let line_named = |name: &str| hottest.iter().position(|group| group.name == name);
        scan(&plan, by, |alike| {
            let line = by.and_then(|by| line_named(&group_name(by, alike[0].owner, alike[0].tid)));
            let mut add = |at: usize, count: Count| {
                points[at].count += count;
                if let Some(value) = line.map(|line| &mut lines[line][at]) {
                    *value = value.saturating_add(count.value);
                }
            };
            for &Seen { mut time, mut count, is_wait, .. } in alike {
                // A wait is spread over the steps that it spans.
                while is_wait && position(time) < position(time.saturating_add_unsigned(count.value) - 1) {
                    let value = (first + (position(time) as i64 + 1) * step - time).cast_unsigned();
                    add(position(time), plan.profile_type.recount(Count { value, ..count }));
                    time += value.cast_signed();
                    count = plan.profile_type.recount(Count { value: count.value - value, ..count });
                }
                add(position(time), count);
            }
        })?;
        Ok(plan.covering(Timeline { step_nanos: step, points, groups: hottest.into_iter().zip(lines).collect() }))
    }
}

/// A step can be shorter than a window only if it `is_fine`.
fn step(plan: &Plan<'_>, asked: Option<i64>, is_fine: bool) -> i64 {
    let length = plan.to - plan.from;
    let usual = STEPS.into_iter().map(|step| step * MIN_STEP).find(|step| length / step <= DEFAULT_POINTS);
    let wanted = asked.map(|step| step.min(length)).or(usual);
    let least = wanted.unwrap_or(length / DEFAULT_POINTS).max(length / MAX_POINTS).max(1);
    let widths = plan.windows().map(|window| window.bounds()).map(|(from, to)| floor(to - from - 1, WIDTHS[0]));
    let unit = if is_fine { MIN_STEP } else { widths.fold(0, i64::max) + WIDTHS[0] };
    floor(least - 1, unit) + unit
}
