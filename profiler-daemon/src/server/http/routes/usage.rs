//! Routes that answer with totals: by process, by group and over time.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use jiff::Timestamp;
use profiler_export::{Amount, MissingRange};
use profiler_model::{Labels, Outcome, ProcessInfo, ProfileType};
use profiler_store::{self as store, Covering, Field, MIN_STEP, Usage};
use serde::Serialize;

use super::context::App;
use crate::server::http::answer::Answer;
use crate::server::http::error::Result;
use crate::server::http::params::Params;
use crate::server::http::source::Reader;

const DEFAULT_LINES: usize = 8;
const MAX_LINES: usize = 50;
const SECOND: i64 = 1_000_000_000;
const MAX_STEP_SECONDS: i64 = 366 * 24 * 3600;

/// The fields that describe a process, wherever one is named.
#[derive(Serialize)]
pub struct Described {
    pid: u32,
    comm: String,
    exe: String,
    labels: Labels,
}

impl From<&Arc<ProcessInfo>> for Described {
    fn from(process: &Arc<ProcessInfo>) -> Self {
        Self { pid: process.pid, comm: process.comm.clone(), exe: process.exe.clone(), labels: process.labels.clone() }
    }
}

#[derive(Serialize)]
struct Used {
    samples: u64,
    #[serde(flatten)]
    amount: Amount,
    complete_ratio: f64,
    inferred_ratio: f64,
    truncated_ratio: f64,
    named_ratio: Option<f64>,
}

impl Used {
    fn new(profile_type: ProfileType, usage: &Usage) -> Self {
        let quality = usage.diagnosis.quality;
        let [complete_ratio, inferred_ratio, truncated_ratio] = Outcome::ALL.map(|outcome| quality.ratio(outcome));
        Self {
            samples: usage.count.samples,
            amount: Amount::new(profile_type, usage.count.value),
            complete_ratio,
            inferred_ratio,
            truncated_ratio,
            named_ratio: quality.named_ratio(),
        }
    }
}

#[derive(Serialize)]
struct Covered<T> {
    from: Timestamp,
    to: Timestamp,
    widened: bool,
    recorded_seconds: f64,
    missing: Vec<MissingRange>,
    idle_threads: u64,
    #[serde(flatten)]
    answer: T,
}

pub fn covered<T, U: Serialize + 'static>(found: Covering<T>, convert: impl FnOnce(ProfileType, T) -> U) -> Answer {
    let Covering { profile_type, range, is_widened, recorded_seconds, missing, idle_threads, answer } = found;
    let (answer, warnings) = (convert(profile_type, answer), missing.iter().map(ToString::to_string));
    let missing = MissingRange::all(&missing);
    Answer::json(Covered {
        from: range.from,
        to: range.to,
        widened: is_widened,
        recorded_seconds,
        missing,
        idle_threads,
        answer,
    })
    .with_warnings(warnings)
    .covering(range)
    .widened(is_widened)
}

#[derive(Serialize)]
struct Processes {
    total: Used,
    truncated: bool,
    processes: Vec<Process>,
}

#[derive(Serialize)]
struct Process {
    id: String,
    #[serde(flatten)]
    described: Described,
    #[serde(flatten)]
    used: Used,
    hint: Option<String>,
}

/// `/api/v1/processes`
pub async fn processes(State(context): App, mut params: Params) -> Result<Response> {
    let (limit, query) = (params.limit()?, params.query()?);
    let profile_type = context.profile_type(&mut params)?;
    params.finish()?;
    let until = query.range.to;
    let answer = move |reader: &Reader| {
        Ok(covered(reader.read(|history| history.processes(&query, limit))?, |profile_type, ranking| {
            let processes = ranking.items.iter().map(|item| Process {
                id: item.process.id.to_string(),
                described: (&item.process).into(),
                used: Used::new(profile_type, &item.usage),
                hint: item.usage.diagnosis.hint(Some(&item.process)),
            });
            Processes {
                total: Used::new(profile_type, &ranking.total),
                truncated: ranking.truncated,
                processes: processes.collect(),
            }
        }))
    };
    context.query(profile_type, until, answer).await
}

#[derive(Serialize)]
struct Groups {
    selector: &'static str,
    total: Used,
    truncated: bool,
    groups: Vec<Group>,
}

#[derive(Serialize)]
struct Group {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    thread: Option<Arc<str>>,
    #[serde(flatten)]
    used: Used,
    hint: Option<String>,
}

/// `/api/v1/groups`
pub async fn groups(State(context): App, mut params: Params) -> Result<Response> {
    let (by, limit, query) = (params.group_by()?.unwrap_or(Field::Comm), params.limit()?, params.query()?);
    let profile_type = context.profile_type(&mut params)?;
    params.finish()?;
    let until = query.range.to;
    let answer = move |reader: &Reader| {
        Ok(covered(reader.read(|history| history.groups(&query, by, limit))?, |profile_type, ranking| {
            let groups = ranking.items.into_iter().map(|group| Group {
                name: group.name,
                thread: group.thread,
                used: Used::new(profile_type, &group.usage),
                hint: group.usage.diagnosis.hint(None),
            });
            Groups {
                selector: by.name(),
                total: Used::new(profile_type, &ranking.total),
                truncated: ranking.truncated,
                groups: groups.collect(),
            }
        }))
    };
    context.query(profile_type, until, answer).await
}

#[derive(Serialize)]
struct Timeline {
    step_seconds: serde_json::Value,
    points: Vec<Point>,
    groups: Vec<Line>,
}

#[derive(Serialize)]
struct Point {
    time: Timestamp,
    recorded_seconds: f64,
    samples: u64,
    #[serde(flatten)]
    amount: Amount,
    crashes: u64,
}

#[derive(Serialize)]
struct Line {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    thread: Option<Arc<str>>,
    #[serde(flatten)]
    amounts: Amount<Vec<f64>>,
}

fn step_nanos(text: &str) -> std::result::Result<i64, String> {
    let nanos = text.parse::<f64>().ok().map(|seconds| (seconds * 1e9).round() as i64);
    let allowed = nanos.filter(|nanos| (MIN_STEP..=MAX_STEP_SECONDS * SECOND).contains(nanos));
    allowed.ok_or_else(|| format!("give seconds, from 0.1 to {MAX_STEP_SECONDS}"))
}

/// Whole seconds are written as an integer.
fn seconds(nanos: i64) -> serde_json::Value {
    if nanos % SECOND == 0 { (nanos / SECOND).into() } else { (nanos as f64 / 1e9).into() }
}

/// `/api/v1/timeline`
pub async fn timeline(State(context): App, mut params: Params) -> Result<Response> {
    let step = params.take("step", step_nanos)?;
    let lines = params.number("limit", 1..=MAX_LINES)?.unwrap_or(DEFAULT_LINES);
    let (groups, mut query) = (params.group_by()?.map(|by| (by, lines)), params.query()?);
    query.exact |= step.is_some_and(|step| step % SECOND != 0);
    let profile_type = context.profile_type(&mut params)?;
    params.finish()?;
    let until = query.range.to;
    let answer = move |reader: &Reader| {
        Ok(covered(reader.read(|history| history.timeline(&query, step, groups))?, |profile_type, timeline| {
            let points = timeline.points.iter().map(|point| Point {
                time: point.time,
                recorded_seconds: (point.recorded_seconds * 1e3).round() / 1e3,
                samples: point.count.samples,
                amount: Amount::new(profile_type, point.count.value),
                crashes: point.crashes,
            });
            let line = |(group, values): (store::Group, Vec<u64>)| Line {
                name: group.name,
                thread: group.thread,
                amounts: Amount::list(profile_type, &values),
            };
            let groups = timeline.groups.into_iter().map(line);
            Timeline { step_seconds: seconds(timeline.step_nanos), points: points.collect(), groups: groups.collect() }
        }))
    };
    context.query(profile_type, until, answer).await
}
