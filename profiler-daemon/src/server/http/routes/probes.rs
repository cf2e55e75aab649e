//! Routes about the daemon itself.

use std::time::Duration;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use profiler_model::ProfileType;
use profiler_store::Snapshot;
use prometheus::TextEncoder;
use serde_json::json;

use super::context::{App, Context};
use crate::server::http::answer::Answer;
use crate::server::http::error::{ApiError, Result};
use crate::server::http::params::Params;
use crate::server::http::source::Reader;

/// How long the sampling thread may stall before the daemon is not ready, and before it should be restarted.
const NOT_READY_AFTER: Duration = Duration::from_secs(10);
const UNHEALTHY_AFTER: Duration = Duration::from_secs(30);

/// `/metrics`
pub async fn metrics() -> Result<Response> {
    let text = TextEncoder::new().encode_to_string(&prometheus::gather());
    let text = text.map_err(|error| ApiError(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}

/// `/healthz`
pub async fn health(State(context): App) -> Result<&'static str> {
    probe(&context, UNHEALTHY_AFTER)
}

/// `/readyz`
pub async fn readiness(State(context): App) -> Result<&'static str> {
    probe(&context, NOT_READY_AFTER)
}

fn probe(context: &Context, max_stall: Duration) -> Result<&'static str> {
    let fault = context.source.live().and_then(|live| live.fault(max_stall));
    fault.map_or(Ok("ok\n"), |fault| Err(ApiError(StatusCode::SERVICE_UNAVAILABLE, fault)))
}

/// `/api/v1/status`
pub async fn status(State(context): App, params: Params) -> Result<Response> {
    params.finish()?;
    let token_file = context.access.token_file().map(str::to_owned);
    let types = context.source.types();
    let profile_type = types.first().copied().unwrap_or(ProfileType::CPU);
    let answer = move |reader: &Reader| {
        let (oldest, status) = (reader.read(Snapshot::oldest)?, reader.source.status()?);
        Ok(Answer::json(json!({
            "version": env!("CARGO_PKG_VERSION"),
            "host": rustix::system::uname().nodename().to_string_lossy(),
            "now": reader.source.extent().map_or(Timestamp::now(), |extent| extent.to),
            "offline": reader.source.extent().is_some(),
            "frequency": (1e9 / status.period.max(1) as f64).round() as u64,
            "types": types.iter().map(|it| it.name).collect::<Vec<_>>(),
            "oldest": oldest,
            "retention_seconds": status.retention.as_secs(),
            "storage_error": status.fault,
            "token_file": token_file,
        })))
    };
    context.query(profile_type, Timestamp::UNIX_EPOCH, answer).await
}
