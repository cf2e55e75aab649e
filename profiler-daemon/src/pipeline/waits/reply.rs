//! The answer to a request for a thread dump.

use profiler_model::ThreadDump;
use tokio::sync::oneshot;

/// Why there is no dump.
#[derive(Debug, thiserror::Error)]
pub enum DumpError {
    /// The kernel has sent no thread.
    #[error("process {0} is not selected for profiling, is a kernel thread, or has just ended")]
    NotSelected(u32),
    /// The iterator can't be run.
    #[error("cannot dump threads: {0:#}")]
    Kernel(anyhow::Error),
}

/// Where a dump is sent.
pub type DumpReply = oneshot::Sender<Result<ThreadDump, DumpError>>;
