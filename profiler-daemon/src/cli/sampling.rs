//! Turns the sampling flags, which `run` and `record` share, into the pipeline's options.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::args::Sampling;
use crate::capture::Selection;
use crate::host::{self, selection};
use crate::{pipeline, symbolize};

/// Checks the flags and the host. Downloaded debug files go under `cache_root`.
pub fn options(flags: &Sampling, cache_root: Option<PathBuf>) -> Result<pipeline::Options> {
    let selection = Selection {
        pids: flags.pid.iter().copied().map(selection::process).collect::<Result<_>>()?,
        cgroups: flags.cgroup.iter().map(|path| selection::cgroup(path)).collect::<Result<_>>()?,
        spawner: None,
    };
    for directory in &flags.debug_dir {
        ensure!(directory.is_dir(), "{} is not a directory; give --debug-dir one that exists", directory.display());
    }
    host::require(flags.kernel.allow_unsafe_kernel)?;
    Ok(pipeline::Options {
        frequency: flags.frequency,
        selection,
        cgroup_filter: Default::default(),
        symbols: symbolize::Options {
            debuginfod_urls: flags.debuginfod.clone(),
            cache_dir: cache_root.map(|root| root.join("debuginfod")),
            debug_dirs: flags.debug_dir.clone(),
            memory_limit: flags.symbolizer_memory,
        },
        labeler: Arc::default(),
        crashes: !flags.no_crashes,
        one_shot: false,
    })
}

/// The CPU time between two samples.
pub fn period_nanos(frequency: u32) -> u64 {
    1_000_000_000 / u64::from(frequency)
}
