//! The settings of a pipeline.

use std::sync::Arc;

use profiler_symbolize as symbolize;

use crate::capture::{CgroupFilter, Selection};
use crate::labels::Labeler;

/// How waits are sampled.
#[derive(Clone, Copy)]
pub struct OffCpu {
    /// Samples for each second of a thread's short waits. A wait as long as one period is always sampled.
    pub frequency: u32,
    /// The share of all CPUs that this may take.
    pub budget: Option<f64>,
}

/// What to sample, and how.
pub struct Options {
    /// Samples a second on each CPU.
    pub frequency: u32,
    /// The share of all CPUs that profiling may take. Over it the rate is lowered.
    pub cpu_budget: Option<f64>,
    /// Set if off-CPU time is collected.
    pub off_cpu: Option<OffCpu>,
    /// The bytes that the daemon and its symbolizer may hold.
    pub memory_budget: Option<u64>,
    /// Which tasks.
    pub selection: Selection,
    /// The first value of what [`super::Handle::set_cgroup_filter`] sets.
    pub cgroup_filter: CgroupFilter,
    /// Where names come from.
    pub symbols: symbolize::Options,
    /// Adds labels to processes, or excludes them.
    pub labeler: Arc<Labeler>,
    /// Whether to report crashes.
    pub crashes: bool,
    /// Whether all slices make one profile. Stacks can then wait until the end for a runtime to name its code.
    pub one_shot: bool,
    /// Interpreters whose walkers are loaded at the start, and not when they are first seen.
    pub expected_runtimes: Vec<u32>,
    /// Whether slices have the time and the thread of each sample.
    pub sample_times: bool,
}
