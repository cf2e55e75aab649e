//! Has the programs find the kernel's direct map, through which they read the pages that NUMA balancing hides.

use anyhow::{Context, Result, bail};
use aya::Ebpf;
use aya::programs::{RawTracePoint, RawTracePointRunOptions, TestRun};
use profiler_common::arch::DIRECT_MAP_GUESSES;

/// Runs the search, which takes about a microsecond for each guess. Without a result, hidden pages count as absent.
pub fn find(ebpf: &mut Ebpf) {
    if let Err(error) = search(ebpf) {
        tracing::warn!("cannot find the kernel's direct map ({error:#}): with NUMA balancing on, stacks will be cut");
    }
}

fn search(ebpf: &mut Ebpf) -> Result<()> {
    let program: &mut RawTracePoint = ebpf.program_mut("find_direct_map").context("no program")?.try_into()?;
    program.load()?;
    for guess in 0..DIRECT_MAP_GUESSES {
        let mut options = RawTracePointRunOptions::new();
        options.args[0] = guess;
        if program.test_run(options)?.return_value != 0 {
            return Ok(program.unload()?);
        }
    }
    bail!("the page tables have an unknown form")
}
