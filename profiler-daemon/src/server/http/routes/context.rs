//! The state that every route shares.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::response::Response;
use jiff::{SignedDuration, Timestamp};
use profiler_model::ProfileType;
use profiler_store::Cancel;

use crate::server::http::access::Access;
use crate::server::http::answer::Answer;
use crate::server::http::error::{ApiError, Result};
use crate::server::http::params::Params;
use crate::server::http::source::{Reader, Source};
use crate::server::http::work::{Limits, Permit};

/// A query goes on without the newest samples if naming them takes longer than this.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);
/// A range that ended longer ago than this needs no flush. Sweeps of waits may be 43 s apart.
const RECENT: SignedDuration = SignedDuration::from_secs(60);

pub struct Context {
    pub source: Source,
    pub access: Access,
    pub limits: Limits,
}

pub type App = State<Arc<Context>>;

impl FromRequestParts<Arc<Context>> for Params {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, context: &Arc<Context>) -> Result<Self> {
        let params = Self::parse(parts.uri.query().unwrap_or_default(), Timestamp::now())?;
        Ok(context.source.extent().into_iter().fold(params, Self::about_files))
    }
}

impl Context {
    /// Takes `type`, which the source must have.
    pub fn profile_type(&self, params: &mut Params) -> Result<ProfileType> {
        let profile_type = params.take("type", str::parse)?.unwrap_or(ProfileType::CPU);
        self.source.require(profile_type).map(|()| profile_type)
    }

    /// Runs a query in its turn, once the store has every sample of the type up to `until`.
    pub async fn query(
        &self,
        profile_type: ProfileType,
        until: Timestamp,
        query: impl FnOnce(&Reader) -> Result<Answer> + Send + 'static,
    ) -> Result<Response> {
        let permit = self.limits.query().await?;
        if let Some(live) = self.source.live().filter(|_| Timestamp::now().duration_since(until) < RECENT) {
            self.limits.pace_flush().await;
            drop(tokio::time::timeout(FLUSH_TIMEOUT, live.flush(profile_type)).await);
        }
        let source = self.source.clone();
        until_dropped(permit, move |cancel| query(&Reader { source, profile_type, cancel })).await
    }
}

/// Runs a query, and cancels it if this future is dropped, as hyper does when the client closes the connection.
async fn until_dropped(
    permit: Permit,
    query: impl FnOnce(Cancel) -> Result<Answer> + Send + 'static,
) -> Result<Response> {
    let cancel = Cancel::default();
    let _on_drop = CancelOnDrop(cancel.clone());
    permit.run(move || query(cancel)).await
}

struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.set();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_is_cancelled_with_its_request() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let limits = Limits::new();
        let (started, running) = tokio::sync::oneshot::channel();
        let (ended, result) = std::sync::mpsc::channel();
        let query = move |cancel: Cancel| {
            started.send(()).unwrap();
            while cancel.check().is_ok() {
                std::thread::yield_now();
            }
            ended.send(()).unwrap();
            Ok(Answer::json(()))
        };
        runtime.block_on(async {
            tokio::select! {
                _ = until_dropped(limits.query().await.unwrap(), query) => panic!("it ended by itself"),
                _ = running => assert!(result.try_recv().is_err()),
            }
        });
        result.recv_timeout(Duration::from_secs(120)).unwrap();
    }
}
