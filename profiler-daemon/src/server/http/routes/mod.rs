//! The table of routes, and what is done to every request.

mod context;
mod crashes;
mod frames;
mod page;
mod probes;
mod profiles;
mod threads;
mod trees;
mod usage;

use std::sync::{Arc, LazyLock};

use axum::extract::{Request, State};
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use profiler_support::metrics;
use prometheus::IntCounterVec;
use serde_json::json;

use self::context::{App, Context};
pub use self::threads::write_threads;
use super::access::{Access, Peer};
use super::error::ApiError;
use super::source::Source;
use super::work::Limits;

/// No route reads a body, so a large one is refused before it is sent.
const MAX_BODY_BYTES: u64 = 4 << 10;
static REQUESTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    metrics::counters(
        "http_requests_total",
        "HTTP requests answered, by status.",
        "code",
        &["200", "400", "401", "429", "500"],
    )
});

/// The routes that tell of processes, with no check of access.
fn api() -> Router<Arc<Context>> {
    Router::new()
        .route("/debug/pprof/profile", get(profiles::record))
        .route("/api/v1/profile", get(profiles::profile))
        .route("/api/v1/lines", get(profiles::lines))
        .route("/api/v1/diff", get(trees::difference))
        .route("/api/v1/flamegraph", get(trees::flame_graph))
        .route("/api/v1/processes", get(usage::processes))
        .route("/api/v1/groups", get(usage::groups))
        .route("/api/v1/timeline", get(usage::timeline))
        .route("/api/v1/crashes", get(crashes::list))
        .route("/api/v1/crashes/{id}", get(crashes::report))
        .route("/api/v1/crashes/{id}/profile", get(crashes::profile))
        .route("/api/v1/crashes/{id}/flamegraph", get(crashes::flame_graph))
        .route("/api/v1/threads", get(threads::threads))
        .route("/api/v1/status", get(probes::status))
}

/// For requests from within this process.
pub fn unguarded(source: Source, access: Access) -> Router {
    api().with_state(Arc::new(Context { source, access, limits: Limits::new() }))
}

pub fn router(source: Source, access: Access) -> Router {
    LazyLock::force(&REQUESTS);
    let context = Arc::new(Context { source, access, limits: Limits::new() });
    api()
        // The routes below tell nothing about any process, and are not guarded.
        .route_layer(middleware::from_fn_with_state(context.clone(), guard))
        .route("/metrics", get(probes::metrics))
        .route("/healthz", get(probes::health))
        .route("/readyz", get(probes::readiness))
        .route("/", get(page::index))
        .route("/static/{name}", get(page::asset))
        .fallback(async || ApiError::not_found("no such route; the web page is at /, and the API under /api/v1"))
        .method_not_allowed_fallback(async || ApiError(StatusCode::METHOD_NOT_ALLOWED, "every route takes GET".into()))
        .layer(middleware::from_fn(every_request))
        .with_state(context)
}

async fn guard(State(context): App, Extension(peer): Extension<Arc<Peer>>, request: Request, next: Next) -> Response {
    match context.access.check(&peer, request.headers()).await {
        Ok(()) => next.run(request).await,
        Err(error) => error.into_response_with(json!({ "token_file": context.access.token_file() })),
    }
}

async fn every_request(request: Request, next: Next) -> Response {
    let body_bytes = hyper::body::Body::size_hint(request.body()).upper();
    let mut response = if body_bytes.is_none_or(|bytes| bytes > MAX_BODY_BYTES) {
        ApiError(StatusCode::PAYLOAD_TOO_LARGE, "no route takes a request body".into()).into_response()
    } else {
        next.run(request).await
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    REQUESTS.with_label_values(&[response.status().as_str()]).inc();
    response
}
