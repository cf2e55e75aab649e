//! Where the server's answers come from.

use std::sync::Arc;
use std::time::Duration;

use profiler_model::{ProfileType, ThreadDump};
use profiler_store::{Archive, Cancel, Error, History, Snapshot, Status};
use tokio::sync::oneshot;

use super::error::ApiError;
use crate::pipeline::DumpError;

/// What the server needs from the running pipeline.
pub trait Live: Send + Sync {
    /// Cuts a slice now, and resolves once the store has been given all time of this type.
    fn flush(&self, profile_type: ProfileType) -> oneshot::Receiver<()>;
    /// Takes the stacks of all of a process's threads.
    fn dump_threads(&self, pid: u32) -> oneshot::Receiver<Result<ThreadDump, DumpError>>;
    /// Why samples no longer reach profiles, if a thread has died or sampling has stalled for `max_stall`.
    fn fault(&self, max_stall: Duration) -> Option<String>;
}

/// A daemon's history and pipeline, or saved files.
#[derive(Clone)]
pub enum Source {
    /// Samples keep coming.
    Daemon(History, Arc<dyn Live>),
    /// Nothing changes.
    Files(Arc<Archive>),
}

/// A source, as one request has it.
pub(super) struct Reader {
    pub source: Source,
    pub profile_type: ProfileType,
    /// It is set when the request's client has gone.
    pub cancel: Cancel,
}

impl Reader {
    /// Runs `query` on a snapshot. It blocks.
    pub fn read<T>(&self, query: impl Fn(&Snapshot) -> Result<T, Error>) -> Result<T, Error> {
        match &self.source {
            Source::Daemon(history, _) => history.read(self.profile_type, &self.cancel, query),
            Source::Files(archive) => archive.read(self.profile_type, &self.cancel, query),
        }
    }
}

impl Source {
    pub(super) fn status(&self) -> Result<Status, Error> {
        match self {
            Self::Daemon(history, _) => history.status(),
            Self::Files(archive) => Ok(Status { fault: None, retention: Duration::ZERO, period: archive.period() }),
        }
    }

    /// The profile types that it has.
    pub(super) fn types(&self) -> Vec<ProfileType> {
        match self {
            Self::Daemon(history, _) => history.types(),
            Self::Files(archive) => archive.types().to_vec(),
        }
    }

    /// Fails unless it has this type.
    pub(super) fn require(&self, wanted: ProfileType) -> Result<(), ApiError> {
        let (types, name) = (self.types(), wanted.name);
        if types.contains(&wanted) {
            return Ok(());
        }
        let others = types.iter().map(|it| it.name).collect::<Vec<_>>().join(", ");
        Err(ApiError::bad_request(match self {
            Self::Daemon(..) => {
                format!("the type {name} is not being collected, only {others}; see `profilerd run --types`")
            }
            Self::Files(_) => format!(
                "these files have no samples of the type {name}, only {others}; a data directory has history.db for cpu \
                 and off-cpu/history.db for off-cpu, and wall takes both"
            ),
        }))
    }

    pub(super) fn live(&self) -> Option<&dyn Live> {
        match self {
            Self::Daemon(_, live) => Some(&**live),
            Self::Files(_) => None,
        }
    }

    /// The time that the files cover, if it is files.
    pub(super) fn extent(&self) -> Option<profiler_store::Range> {
        match self {
            Self::Daemon(..) => None,
            Self::Files(archive) => Some(archive.extent()),
        }
    }
}
