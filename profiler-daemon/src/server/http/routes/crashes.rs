//! Routes that answer with crash reports.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, State};
use axum::http::request::Parts;
use axum::response::Response;
use jiff::Timestamp;
use profiler_export::{self as export, CallTree};
use profiler_model::{CrashReport, OomKill, ProfileType};
use profiler_store::{self as store, CrashGroup, Crashes, Field, Query, Range, Selector, StoredCrash};
use serde::Serialize;
use serde_json::{Value, json};

use super::context::App;
use super::frames::{self, Frame};
use super::profiles::{Download, Selected};
use super::trees::{flame_answer, take_nodes};
use super::usage::Described;
use crate::server::http::answer::{Answer, TEXT};
use crate::server::http::error::{ApiError, Result};
use crate::server::http::params::Params;
use crate::server::http::source::Reader;

/// A report holds the hottest stacks of its profile. `/profile` has them all.
const PROFILE_STACKS: usize = 100;
const SUMMARY_ROWS: usize = 10;

/// What a list and a report both say about a crash.
#[derive(Serialize)]
struct Crash {
    id: String,
    signature: String,
    time: Timestamp,
    cause: &'static str,
    signal: String,
    code: String,
    fault_address: Option<String>,
    process: String,
    #[serde(flatten)]
    described: Described,
    tid: u32,
    thread: String,
    outcome: &'static str,
}

impl Crash {
    fn new(id: &str, signature: &str, report: &CrashReport) -> Self {
        Self {
            id: id.to_owned(),
            signature: signature.to_owned(),
            time: report.time,
            cause: report.cause(),
            signal: report.signal.clone(),
            code: report.code.clone(),
            fault_address: report.fault_address.clone(),
            process: report.process.id.to_string(),
            described: (&report.process).into(),
            tid: report.tid,
            thread: report.thread.clone(),
            outcome: report.outcome.as_str(),
        }
    }
}

#[derive(Serialize)]
struct Group {
    #[serde(flatten)]
    newest: Crash,
    count: u64,
    count_is_lower_bound: bool,
    first_time: Timestamp,
    last_time: Timestamp,
    top_frames: Vec<Arc<str>>,
    script: Option<String>,
    reports: Vec<Value>,
}

impl Group {
    fn new(group: &CrashGroup) -> Option<Self> {
        let (id, newest) = group.reports.first()?;
        let reports = group
            .reports
            .iter()
            .map(|(id, report)| json!({ "id": id, "time": report.time, "pid": report.process.pid }));
        Some(Self {
            newest: Crash::new(id, &group.signature, newest),
            count: group.count,
            count_is_lower_bound: group.is_lower_bound,
            first_time: group.first,
            last_time: group.last,
            top_frames: frames::of_steps(&newest.frames).into_iter().map(|frame| frame.name).collect(),
            script: store::script(newest).map(str::to_owned),
            reports: reports.collect(),
        })
    }
}

#[derive(Serialize)]
struct Groups {
    from: Timestamp,
    to: Timestamp,
    truncated: bool,
    uncounted: u64,
    crashes: Vec<Group>,
}

/// `/api/v1/crashes`
pub async fn list(State(context): App, mut params: Params) -> Result<Response> {
    let (limit, query) = (params.limit()?, params.query_of_all_time()?);
    params.finish()?;
    let range = query.range;
    let answer = move |reader: &Reader| {
        let Crashes { groups, uncounted } = reader.read(|history| history.crashes(&query))?;
        let crashes = groups.iter().take(limit).filter_map(Group::new).collect();
        Ok(Answer::json(Groups { from: range.from, to: range.to, truncated: groups.len() > limit, uncounted, crashes }))
    };
    context.query(ProfileType::CPU, range.to, answer).await
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    crash: Crash,
    frames: Vec<Frame>,
    oom: Option<Value>,
    profile: export::Hottest,
}

fn describe_kill(kill: &OomKill) -> Value {
    let allocation = kill.allocation.as_ref().map(|it| {
        json!({ "pid": it.pid, "comm": it.comm, "tid": it.tid, "thread": it.thread, "frames": frames::of_steps(&it.frames) })
    });
    json!({
        "anonymous_bytes": kill.anonymous_bytes,
        "file_bytes": kill.file_bytes,
        "shared_bytes": kill.shared_bytes,
        "cgroup": kill.cgroup,
        "limit_cgroup": kill.limit.as_ref().map(|limit| &limit.cgroup),
        "limit_bytes": kill.limit.as_ref().map(|limit| limit.bytes),
        "allocation": allocation,
    })
}

const NO_SUCH_CRASH: &str = "no crash report has this id, or it is no longer kept; /api/v1/crashes lists them";

pub struct CrashId(String);

impl<S: Send + Sync> FromRequestParts<S> for CrashId {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        Path::from_request_parts(parts, state)
            .await
            .map(|Path(id)| Self(id))
            .map_err(|_| ApiError::not_found(NO_SUCH_CRASH))
    }
}

fn find(reader: &Reader, id: &str) -> Result<StoredCrash> {
    reader.read(|history| history.crash(id))?.ok_or_else(|| ApiError::not_found(NO_SUCH_CRASH))
}

/// What the process did before its crash. Only CPU time is kept with the report, and that without its samples' times.
fn before(reader: &Reader, id: &str, with_times: bool) -> Result<Selected> {
    let StoredCrash { report, mut profile, .. } = find(reader, id)?;
    if with_times || reader.profile_type != profile.profile_type {
        let mut selector = Selector::default();
        selector.add(Field::Process, report.process.id.to_string());
        let query =
            Query { range: Range { from: profile.start, to: profile.end }, selector, exact: true, hides_idle: false };
        profile = reader.read(|it| if with_times { it.timed_profile(&query) } else { it.profile(&query) })?.answer;
    }
    Ok(Selected::new(
        profile,
        format!("{} (pid {}) before its {}", report.process.comm, report.process.pid, report.signal),
    ))
}

/// `/api/v1/crashes/{id}`
pub async fn report(State(context): App, CrashId(id): CrashId, mut params: Params) -> Result<Response> {
    let as_text = params.choice("format", &[("json", false), ("text", true)])?.unwrap_or(false);
    params.finish()?;
    let answer = move |reader: &Reader| {
        let StoredCrash { signature, report, profile } = find(reader, &id)?;
        if as_text {
            return Ok(Answer::new(TEXT, move |out| {
                let mut text = Vec::new();
                export::crash_text(&report, &mut text)?;
                text.extend(b"\nWhat it ran before:\n");
                export::summary(&profile, SUMMARY_ROWS, &mut text)?;
                out.write_all(&text)
            }));
        }
        let profile = export::hottest_stacks(&CallTree::of(&profile), PROFILE_STACKS);
        let (frames, oom) = (frames::of_steps(&report.frames), report.oom.as_deref().map(describe_kill));
        Ok(Answer::json(Report { crash: Crash::new(&id, &signature, &report), frames, oom, profile }))
    };
    context.query(ProfileType::CPU, Timestamp::UNIX_EPOCH, answer).await
}

/// `/api/v1/crashes/{id}/profile`
pub async fn profile(State(context): App, CrashId(id): CrashId, mut params: Params) -> Result<Response> {
    let (download, profile_type) = (Download::take(&mut params)?, context.profile_type(&mut params)?);
    params.finish()?;
    let with_times = download.needs_times();
    context
        .query(profile_type, until(profile_type), move |reader| download.answer(before(reader, &id, with_times)?))
        .await
}

/// `/api/v1/crashes/{id}/flamegraph`
pub async fn flame_graph(State(context): App, CrashId(id): CrashId, mut params: Params) -> Result<Response> {
    let (nodes, hidden) = (take_nodes(&mut params)?, params.hidden_frames()?);
    let profile_type = context.profile_type(&mut params)?;
    params.finish()?;
    let answer =
        move |reader: &Reader| Ok(flame_answer(CallTree::of(&before(reader, &id, false)?.view(hidden).profile), nodes));
    context.query(profile_type, until(profile_type), answer).await
}

/// A report has its CPU time, but its last waits may not have reached the store.
fn until(profile_type: ProfileType) -> Timestamp {
    if profile_type == ProfileType::CPU { Timestamp::UNIX_EPOCH } else { Timestamp::now() }
}
