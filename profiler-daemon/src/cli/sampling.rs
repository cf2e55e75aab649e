//! Turns the sampling flags, which `run` and `record` share, into the pipeline's options.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use profiler_support::capacity::{self, Capacity};
use profiler_symbolize as symbolize;

use super::args::Sampling;
use crate::capture::{self, Selection};
use crate::host::{self, Resources, selection};
use crate::pipeline::{self, OffCpu};

/// The usual rate of always-on profilers: 1% of a CPU is one sample a second.
const DEFAULT_FREQUENCY: u32 = 99;
/// Hosts have many more threads that wait than CPUs. Totals are as exact at any rate.
const DAEMON_WAIT_FREQUENCY: u32 = 19;
const DEFAULT_CPU_BUDGET: f64 = 0.01;

/// Checks the flags and the host, and sets the capacity. Downloaded debug files go under `cache_root`.
pub fn options(flags: &Sampling, cache_root: Option<PathBuf>) -> Result<pipeline::Options> {
    let selection = Selection {
        pids: flags.pid.iter().copied().map(selection::process).collect::<Result<_>>()?,
        cgroups: flags.cgroup.iter().map(|path| selection::cgroups(path)).collect::<Result<Vec<_>>>()?.concat(),
        ..Selection::default()
    };
    for directory in &flags.debug_dir {
        ensure!(directory.is_dir(), "{} is not a directory; give --debug-dir one that exists", directory.display());
    }
    host::require(flags.kernel.allow_unsafe_kernel)?;
    capacity::set(within_budget(Resources::read().capacity(), flags));
    Ok(pipeline::Options {
        frequency: flags.frequency.unwrap_or(DEFAULT_FREQUENCY),
        cpu_budget: flags.cpu_budget.and_then(|budget| budget.0),
        off_cpu: None,
        memory_budget: flags.memory_budget.and_then(|budget| budget.0),
        selection,
        cgroup_filter: Default::default(),
        symbols: symbolize::Options {
            debuginfod_urls: flags.debuginfod.clone(),
            cache_dir: cache_root.map(|root| root.join("debuginfod")),
            debug_dirs: flags.debug_dir.clone(),
            memory_limit: Some(flags.symbolizer_memory.unwrap_or(capacity::get().symbolizer_memory())),
        },
        labeler: Arc::default(),
        crashes: !flags.no_crashes,
        one_shot: false,
        expected_runtimes: Vec::new(),
        sample_times: true,
    })
}

/// Has off-CPU time collected too, or fails if the kernel can't.
pub fn add_off_cpu(flags: &Sampling, options: &mut pipeline::Options) -> Result<()> {
    if let Some(lack) = capture::lack_for_waits() {
        bail!("off-CPU time takes {lack}");
    }
    options.off_cpu =
        Some(OffCpu { frequency: options.frequency, budget: flags.off_cpu_budget.and_then(|budget| budget.0) });
    Ok(())
}

/// Sizes do not grow past a budget that was given, since caches that are emptied again and again serve nobody.
fn within_budget(host: Capacity, flags: &Sampling) -> Capacity {
    flags.memory_budget.and_then(|budget| budget.0).map_or(host, |budget| host.with_growth_up_to(budget))
}

/// Adds the budgets that a daemon has unless it is told otherwise. An explicit rate turns that of CPU time off. The cost
/// of waits goes with the host's threads and not with the rate alone, so their budget stays.
pub fn add_default_budgets(flags: &Sampling, options: &mut pipeline::Options) {
    if flags.cpu_budget.is_none() && flags.frequency.is_none() {
        options.cpu_budget = Some(DEFAULT_CPU_BUDGET);
    }
    if let Some(off_cpu) = &mut options.off_cpu {
        off_cpu.frequency = flags.frequency.unwrap_or(DAEMON_WAIT_FREQUENCY);
        off_cpu.budget = flags.off_cpu_budget.map_or(Some(DEFAULT_CPU_BUDGET), |budget| budget.0);
    }
    if flags.memory_budget.is_none() {
        options.memory_budget = Some(default_memory_budget(capacity::get(), flags.symbolizer_memory));
    }
}

/// It makes room for a symbolizer that is allowed more than usual, as far as the memory goes.
fn default_memory_budget(capacity: Capacity, symbolizer: Option<u64>) -> u64 {
    let extra = symbolizer.unwrap_or(0).saturating_sub(capacity.symbolizer_memory());
    capacity.memory_budget().saturating_add(extra).min(capacity.daemon_memory())
}

/// Logs the flags that allow more memory than there is. They are obeyed all the same.
pub fn log_excess_memory(flags: &Sampling) {
    let capacity = capacity::get();
    let budget = flags.memory_budget.and_then(|budget| budget.0).unwrap_or(capacity.memory_budget());
    let allowed = budget.saturating_add(flags.symbolizer_memory.unwrap_or(capacity.symbolizer_memory()));
    if allowed > capacity.memory {
        let [allowed, available] = [allowed, capacity.memory].map(|bytes| bytes >> 20);
        tracing::warn!(
            "--memory-budget and --symbolizer-memory allow {allowed} MiB together, but the host and the cgroup's limit \
             leave {available} MiB, so the OOM killer may act first; lower them, or raise the limit"
        );
    }
}

/// The CPU time between two samples.
pub fn period_nanos(frequency: u32) -> u64 {
    1_000_000_000 / u64::from(frequency)
}
