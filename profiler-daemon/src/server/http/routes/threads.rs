//! The route that answers with what a process's threads are doing now.

use std::io::{self, Write};
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use jiff::Timestamp;
use profiler_export as export;
use profiler_model::{Stack, ThreadDump};
use serde::{Serialize, Serializer};

use super::context::App;
use super::frames;
use super::usage::Described;
use crate::host::selection;
use crate::pipeline::DumpError;
use crate::server::http::answer::{Answer, JSON, TEXT};
use crate::server::http::error::{ApiError, Result};
use crate::server::http::params::Params;

#[derive(Serialize)]
struct Dump<'a> {
    time: Timestamp,
    process: String,
    #[serde(flatten)]
    described: Described,
    threads: Vec<Thread<'a>>,
}

#[derive(Serialize)]
struct Thread<'a> {
    tid: u32,
    name: &'a Arc<str>,
    state: &'static str,
    outcome: &'static str,
    /// They are made as they are written, since thousands of threads may share one stack.
    #[serde(serialize_with = "write_frames")]
    frames: &'a Stack,
}

fn write_frames<S: Serializer>(stack: &Stack, serializer: S) -> std::result::Result<S::Ok, S::Error> {
    serializer.collect_seq(stack.iter().rev().flat_map(|location| frames::of_location(location)))
}

/// Writes a dump as the route does.
pub fn write_threads(dump: &ThreadDump, as_text: bool, out: &mut dyn Write) -> io::Result<()> {
    if as_text {
        return export::threads_text(dump, out);
    }
    let threads = dump.threads.iter().map(|thread| Thread {
        tid: thread.tid,
        name: &thread.name,
        state: thread.state.as_str(),
        outcome: thread.outcome.as_str(),
        frames: &thread.stack,
    });
    let (process, described) = (dump.process.id.to_string(), (&dump.process).into());
    let mut out = io::BufWriter::with_capacity(64 << 10, out);
    serde_json::to_writer(&mut out, &Dump { time: dump.time, process, described, threads: threads.collect() })?;
    out.write_all(b"\n")?;
    out.flush()
}

/// `/api/v1/threads`
pub async fn threads(State(context): App, mut params: Params) -> Result<Response> {
    let as_text = params.choice("format", &[("json", false), ("text", true)])?.unwrap_or(false);
    let (pid, hidden) = (params.number("pid", 1..=u32::MAX)?, params.hidden_frames()?);
    params.finish()?;
    let pid = pid.ok_or_else(|| ApiError::bad_request("give `pid` the PID of a process".into()))?;
    let live = context.source.live().ok_or_else(|| ApiError::not_found("these are saved files, so no thread runs"))?;
    selection::live_process(pid).map_err(|error| ApiError::not_found(&error.to_string()))?;
    let permit = context.limits.query().await?;
    let dump = match live.dump_threads(pid).await {
        Ok(Ok(dump)) => dump,
        Ok(Err(error @ DumpError::NotSelected(_))) => return Err(ApiError::not_found(&error.to_string())),
        Ok(Err(error)) => return Err(ApiError(StatusCode::NOT_IMPLEMENTED, error.to_string())),
        Err(_) => return Err(ApiError(StatusCode::SERVICE_UNAVAILABLE, "the daemon is stopping".into())),
    };
    let answer = move || {
        let dump = dump.without(hidden);
        Ok(Answer::new(if as_text { TEXT } else { JSON }, move |out| write_threads(&dump, as_text, out)))
    };
    permit.run(answer).await
}
