//! profilerd, an always-on CPU profiler for Linux. `docs/architecture.md` follows a sample through these modules.

mod binary;
mod cache;
mod export;
mod http;
mod labels;
mod metrics;
mod model;
mod runtime;
mod store;
mod symbolize;
