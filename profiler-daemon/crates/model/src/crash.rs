//! The report on a process that died of a fault, or that the OOM killer took.

use std::sync::Arc;

use jiff::Timestamp;

use super::location::Location;
use super::outcome::Outcome;
use super::process::ProcessInfo;

/// One step of a crash's stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CrashFrame {
    /// A frame, or a marker such as `[truncated: reason]`.
    At(Arc<Location>),
    /// The `cycle` frames before this one occur `times` more times.
    Repeat {
        /// The length of the cycle, in [`CrashFrame::At`] steps.
        cycle: u32,
        /// How many further turns were folded.
        times: u32,
    },
}

/// Where a process was when it took the signal that led to its death.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CrashReport {
    /// When the signal was delivered.
    pub time: Timestamp,
    /// The signal's name, such as `SIGSEGV`.
    pub signal: String,
    /// The name of its `si_code`, such as `SEGV_MAPERR`.
    pub code: String,
    /// For a fault, the address: `libfoo.so+0x1a2b`, `sp-0x8`, a kind of memory, or a number that tells no layout.
    pub fault_address: Option<String>,
    /// The process.
    pub process: Arc<ProcessInfo>,
    /// The thread that took the signal.
    pub tid: u32,
    /// That thread's name.
    pub thread: String,
    /// The verdict on the stack.
    pub outcome: Outcome,
    /// Innermost first.
    pub frames: Vec<CrashFrame>,
    /// The rest of the story, if it was the OOM killer's signal.
    pub oom: Option<Box<OomKill>>,
}

impl CrashReport {
    /// `fault` or `oom`.
    pub fn cause(&self) -> &'static str {
        if self.oom.is_some() { "oom" } else { "fault" }
    }
}

/// A victim's memory at the instant of the kill, and what ran out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OomKill {
    /// Its resident memory that no file backs.
    pub anonymous_bytes: u64,
    /// That of files.
    pub file_bytes: u64,
    /// That of shared memory and tmpfs.
    pub shared_bytes: u64,
    /// The path of its memory cgroup, from the root of the hierarchy.
    pub cgroup: String,
    /// The limit that was reached. Without one, it was the memory of the host or of a NUMA node.
    pub limit: Option<MemoryLimit>,
    /// The allocation that set the killer off, unless that was in a process which is not profiled.
    pub allocation: Option<Allocation>,
}

/// A memory cgroup's limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryLimit {
    /// The victim's cgroup, or an ancestor.
    pub cgroup: String,
    /// The limit.
    pub bytes: u64,
}

/// A thread that asked for memory when there was none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    /// Its process, which need not be the victim.
    pub pid: u32,
    /// That one's name.
    pub comm: String,
    /// The thread.
    pub tid: u32,
    /// Its name.
    pub thread: String,
    /// Innermost first, from the kernel's.
    pub frames: Vec<CrashFrame>,
}
