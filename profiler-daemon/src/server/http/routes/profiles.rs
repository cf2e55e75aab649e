//! Routes that answer with one profile, or with the lines of one of its functions.

use std::time::Duration;

use axum::extract::State;
use axum::response::Response;
use profiler_export::{self as export, Focus, Format, HotLines, Subject};
use profiler_model::{HiddenFrames, Profile};
use profiler_store::{self as store, Covering, Effort, Query, Range, Snapshot};
use tokio::time::{Instant, sleep_until, timeout};

use super::context::App;
use super::usage::covered;
use crate::server::http::answer::{Answer, TEXT};
use crate::server::http::error::{ApiError, Result};
use crate::server::http::params::Params;
use crate::server::http::source::{Reader, Source};

const DEFAULT_SECONDS: u64 = 30;
const MAX_SECONDS: u64 = 600;
/// How long a recording waits for the pipeline at each end.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(10);

/// A profile, with how it was selected.
pub struct Selected {
    pub profile: Profile,
    filters: String,
    pub recorded_seconds: Option<f64>,
    pub is_widened: bool,
}

impl Selected {
    /// What a call tree needs.
    pub fn read(history: &Snapshot, query: &Query, effort: Effort) -> std::result::Result<Self, store::Error> {
        Ok(Self::of(history.profile_by_program(query, effort)?, query))
    }

    pub fn of(found: Covering<Profile>, query: &Query) -> Self {
        let Covering { answer: profile, recorded_seconds, is_widened, .. } = found;
        Self { profile, filters: query.selector.to_string(), recorded_seconds: Some(recorded_seconds), is_widened }
    }

    /// A profile that is not from history's windows.
    pub fn new(profile: Profile, filters: String) -> Self {
        Self { profile, filters, recorded_seconds: None, is_widened: false }
    }

    pub fn view(self, hidden: HiddenFrames) -> Self {
        Self { profile: self.profile.without(hidden), ..self }
    }

    pub fn subject(&self) -> Subject<'_> {
        Subject { profile: &self.profile, filters: &self.filters, recorded_seconds: self.recorded_seconds }
    }

    pub fn range(&self) -> Range {
        Range { from: self.profile.start, to: self.profile.end }
    }
}

/// How a profile is to be written.
pub struct Download {
    format: Format,
    hidden: HiddenFrames,
    focus: Focus,
    /// Of the format `text`.
    rows: usize,
}

impl Download {
    pub fn take(params: &mut Params) -> Result<Self> {
        let format = params.take("format", str::parse)?.unwrap_or(Format::Pprof);
        Ok(Self { format, hidden: params.hidden_frames()?, focus: params.focus()?, rows: params.limit()? })
    }

    /// Whether the format needs the time of each sample.
    pub fn needs_times(&self) -> bool {
        self.format.needs_times()
    }

    pub fn answer(self, selected: Selected) -> Result<Answer> {
        if self.needs_times() && !selected.profile.has_all_times() {
            let has_none = selected.profile.timed().is_empty();
            return Err(if has_none { store::Error::NoSampleTimes } else { store::Error::TooManySamples }.into());
        }
        let (Self { format, hidden, focus, rows }, range) = (self, selected.range());
        let name = format!("profile-{}.{}", range.to.strftime("%Y%m%dT%H%M%SZ"), format.extension());
        let is_unexplained = selected.recorded_seconds == Some(0.0) && format != Format::Text;
        let (is_widened, selected) = (selected.is_widened, selected.view(hidden));
        let (detail, warnings) = (selected.profile.detail, selected.profile.warnings());
        Ok(Answer::new(format.media_type(), move |out| {
            export::write_view(selected.subject(), &focus, format, rows, out)
        })
        .with_header("content-disposition", format!("inline; filename=\"{name}\""))
        .with_warnings(is_unexplained.then(|| format!("The profile is empty: {} in its time.", export::NOT_SAMPLING)))
        .with_warnings(warnings)
        .with_detail(detail)
        .covering(range)
        .widened(is_widened))
    }
}

/// `/debug/pprof/profile`
pub async fn record(State(context): App, mut params: Params) -> Result<Response> {
    let seconds = params.number("seconds", 1..=MAX_SECONDS)?.unwrap_or(DEFAULT_SECONDS);
    let (download, selector) = (Download::take(&mut params)?, params.selector("")?);
    let profile_type = context.profile_type(&mut params)?;
    params.finish()?;
    let Source::Daemon(history, live) = context.source.clone() else {
        return Err(ApiError::not_found("these are saved files, so nothing is recorded; use /api/v1/profile"));
    };
    let permit = context.limits.recording()?;

    // A cut at each end keeps out what was sampled before and after.
    let end = Instant::now() + Duration::from_secs(seconds);
    drop(timeout(FLUSH_TIMEOUT, live.flush(profile_type)).await);
    let filters = selector.to_string();
    let tap = history.tap(profile_type, &selector, download.needs_times())?;
    sleep_until(end).await;
    drop(timeout(FLUSH_TIMEOUT, live.flush(profile_type)).await);
    permit.run(move || download.answer(Selected::new(tap.take()?, filters))).await
}

/// `/api/v1/profile`
pub async fn profile(State(context): App, mut params: Params) -> Result<Response> {
    let (download, effort, query) = (Download::take(&mut params)?, params.effort(Effort::Thorough)?, params.query()?);
    let profile_type = context.profile_type(&mut params)?;
    params.finish()?;
    let until = query.range.to;
    let answer = move |reader: &Reader| {
        let found = reader.read(|history| {
            if download.needs_times() { history.timed_profile(&query) } else { history.profile_with(&query, effort) }
        });
        download.answer(Selected::of(found?, &query))
    };
    context.query(profile_type, until, answer).await
}

/// `/api/v1/lines`
pub async fn lines(State(context): App, mut params: Params) -> Result<Response> {
    let as_text = params.choice("format", &[("json", false), ("text", true)])?.unwrap_or(false);
    let (function, file) = (params.take("function", str::parse::<String>)?, params.take("file", str::parse::<String>)?);
    let (limit, effort, query) = (params.limit()?, params.effort(Effort::Thorough)?, params.query()?);
    let profile_type = context.profile_type(&mut params)?;
    params.finish()?;
    let function = function.ok_or_else(|| ApiError::bad_request("give `function` a function's name".into()))?;
    let until = query.range.to;
    let answer = move |reader: &Reader| {
        let found = reader.read(|history| history.profile_with(&query, effort))?;
        let subject = Subject { recorded_seconds: Some(found.recorded_seconds), ..Subject::from(&found.answer) };
        let lines = HotLines::of(subject, &function, file.as_deref(), limit);
        let detail = found.answer.detail;
        if as_text {
            return Ok(Answer::new(TEXT, move |out| lines.write_text(out))
                .with_warnings(found.answer.warnings())
                .with_detail(detail)
                .covering(found.range)
                .widened(found.is_widened));
        }
        Ok(covered(found, |_, _| lines).with_detail(detail))
    };
    context.query(profile_type, until, answer).await
}
