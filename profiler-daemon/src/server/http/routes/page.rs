//! The web page's files, which are part of the binary.

use axum::extract::Path;
use axum::http::header;
use axum::response::{IntoResponse, Response};

use crate::server::http::error::{ApiError, Result};

/// The page may load its own files and ask its own daemon. No string can become markup or script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! assets {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../../../web/page/", $name)))),*]
    };
}

const ASSETS: &[(&str, &str)] = assets![
    "api.js",
    "base.css",
    "chart.js",
    "colours.js",
    "crash-stack.js",
    "crashes.js",
    "dom.js",
    "downloads.js",
    "filters.js",
    "flame.js",
    "format.js",
    "functions.js",
    "header.js",
    "icon.svg",
    "lines.js",
    "main.js",
    "narrow.css",
    "panels.css",
    "profile.js",
    "source.js",
    "state.js",
    "table.js",
    "threads.js",
    "timeline.js",
    "token.js",
    "tree.js",
    "types.js",
    "usage.js"
];

/// `/`
pub async fn index() -> Response {
    let headers = [(header::CONTENT_TYPE, "text/html; charset=utf-8"), (header::CONTENT_SECURITY_POLICY, POLICY)];
    (headers, include_str!("../../../../web/page/index.html")).into_response()
}

/// `/static/{name}`
pub async fn asset(Path(name): Path<String>) -> Result<Response> {
    let (_, content) =
        ASSETS.iter().find(|(known, _)| *known == name).ok_or_else(|| ApiError::not_found("no such file"))?;
    let media_type = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        _ => "image/svg+xml",
    };
    Ok(([(header::CONTENT_TYPE, media_type)], *content).into_response())
}
