//! The table of routes, and what is done to every request.

mod crashes;
mod page;
mod probes;
mod profiles;
mod usage;

use std::io::{BufWriter, Write};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use jiff::{SignedDuration, Timestamp};
use prometheus::IntCounterVec;

use super::Live;
use super::access::{Access, Peer};
use super::error::{Refusal, Result};
use super::work::{Answer, Limits};
use crate::metrics;
use crate::store::{Range, Store};

/// No route reads a body, so a large one is refused before it is sent.
const MAX_BODY_BYTES: u64 = 4 << 10;
/// A query goes on without the newest samples if naming them takes longer than this.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);
/// A range that ended longer ago than this needs no flush.
const RECENT: SignedDuration = SignedDuration::from_secs(30);

static REQUESTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    metrics::counters(
        "http_requests_total",
        "HTTP requests answered, by status.",
        "code",
        &["200", "400", "401", "429", "500"],
    )
});

struct Context {
    store: Store,
    live: Arc<dyn Live>,
    access: Access,
    limits: Limits,
}

type App = State<Arc<Context>>;

impl Context {
    /// Runs a query in its turn, once the store has every sample up to `until`.
    async fn query(
        &self,
        until: Timestamp,
        query: impl FnOnce(&Store) -> Result<Answer> + Send + 'static,
    ) -> Result<Response> {
        let turn = self.limits.query().await?;
        if Timestamp::now().duration_since(until) < RECENT {
            drop(tokio::time::timeout(FLUSH_TIMEOUT, self.live.flush()).await);
        }
        let store = self.store.clone();
        turn.run(move || query(&store)).await
    }
}

pub fn router(store: Store, live: Arc<dyn Live>, access: Access) -> Router {
    LazyLock::force(&REQUESTS);
    let context = Arc::new(Context { store, live, access, limits: Limits::new() });
    Router::new()
        .route("/debug/pprof/profile", get(profiles::record))
        .route("/api/v1/profile", get(profiles::profile))
        .route("/api/v1/diff", get(profiles::difference))
        .route("/api/v1/flamegraph", get(profiles::flame_graph))
        .route("/api/v1/processes", get(usage::processes))
        .route("/api/v1/groups", get(usage::groups))
        .route("/api/v1/timeline", get(usage::timeline))
        .route("/api/v1/crashes", get(crashes::list))
        .route("/api/v1/crashes/{id}", get(crashes::report))
        .route("/api/v1/crashes/{id}/profile", get(crashes::profile))
        .route("/api/v1/crashes/{id}/flamegraph", get(crashes::flame_graph))
        .route("/api/v1/status", get(probes::status))
        // It guards the routes above it. Those below tell nothing about any process.
        .route_layer(middleware::from_fn_with_state(context.clone(), guard))
        .route("/metrics", get(probes::metrics))
        .route("/healthz", get(probes::health))
        .route("/readyz", get(probes::readiness))
        .route("/", get(page::index))
        .route("/static/{name}", get(page::asset))
        .fallback(async || not_found("no such route; the web page is at /, and the API under /api/v1"))
        .method_not_allowed_fallback(async || Refusal(StatusCode::METHOD_NOT_ALLOWED, "every route takes GET".into()))
        .layer(middleware::from_fn(every_request))
        .with_state(context)
}

fn not_found(message: &str) -> Refusal {
    Refusal(StatusCode::NOT_FOUND, message.to_owned())
}

async fn guard(
    State(context): App,
    Extension(peer): Extension<Arc<Peer>>,
    request: Request,
    next: Next,
) -> Result<Response> {
    context.access.check(&peer, request.headers()).await?;
    Ok(next.run(request).await)
}

async fn every_request(request: Request, next: Next) -> Response {
    let body_bytes = hyper::body::Body::size_hint(request.body()).upper();
    let mut response = if body_bytes.is_none_or(|bytes| bytes > MAX_BODY_BYTES) {
        Refusal(StatusCode::PAYLOAD_TOO_LARGE, "no route takes a request body".into()).into_response()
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

impl Answer {
    fn new(media_type: &'static str, body: impl Fn(&mut dyn Write) -> std::io::Result<()> + 'static) -> Self {
        let mut headers = HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static(media_type))]);
        if media_type == "image/svg+xml" {
            // A flame graph's own script may zoom and search, but it runs in no origin and can reach nothing.
            let policy = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; sandbox allow-scripts allow-modals";
            headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(policy));
        }
        Self { headers, body: Box::new(body) }
    }

    fn json(value: impl serde::Serialize + 'static) -> Self {
        Self::new(JSON, move |out| {
            let mut out = BufWriter::with_capacity(64 << 10, out);
            serde_json::to_writer(&mut out, &value)?;
            out.write_all(b"\n")?;
            out.flush()
        })
    }

    fn with_header(mut self, name: &'static str, value: String) -> Self {
        self.headers.extend(HeaderValue::try_from(value).map(|value| (HeaderName::from_static(name), value)));
        self
    }

    /// States the time that it covers, for formats that have no place for it.
    fn covering(self, range: Range) -> Self {
        self.with_header("x-profile-from", range.from.to_string()).with_header("x-profile-to", range.to.to_string())
    }
}

const JSON: &str = "application/json";
const TEXT: &str = "text/plain; charset=utf-8";
