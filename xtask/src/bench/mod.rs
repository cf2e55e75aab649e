//! `cargo xtask bench`: a file for each part.

mod cost;
mod daemon;
mod history;
mod hosts;
mod meter;
mod runtimes;
mod spread;
mod standing;
mod traffic;
mod waits;

use std::env;
use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;

use crate::shell::{self, Checked, step};
use crate::tools;

const PACKAGES: &[&str] =
    &["curl", "gcc", "linux-perf", "nodejs", "openjdk-17-jdk-headless", "python3", "redis-server", "redis-tools"];

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// The cost of a sample, beside perf
    Cost,
    /// The daemon's start, its idle and busy state, and the pipeline's throughput
    Standing,
    /// Many copies of one library, and many distinct binaries
    Hosts,
    /// What language runtimes cost, beside native code
    Runtimes,
    /// What a sample of Ruby, PHP and Perl costs, beside one of Python
    Interpreters,
    /// What off-CPU time costs programs, beside perf
    Waits,
    /// What many sleeping threads cost the daemon
    Sleepers,
    /// The size, accuracy and speed of a generated week
    History,
    /// What a node pushes
    Traffic,
}

#[derive(clap::Args)]
pub struct Options {
    /// The parts to run [default: all]
    parts: Vec<Part>,
    /// The workloads of `cost`
    #[arg(long, value_delimiter = ',', value_parser = cost::WORKLOADS, default_values = cost::WORKLOADS)]
    workload: Vec<String>,
    /// The runtimes of `runtimes`
    #[arg(long, value_delimiter = ',', value_parser = runtimes::RUNTIMES, default_values = runtimes::RUNTIMES)]
    runtime: Vec<String>,
    /// How many services of each runtime run at once, or 0 for none
    #[arg(long, value_delimiter = ',', default_values = ["1", "50"])]
    processes: Vec<usize>,
    /// How often `cost`, `standing`, `runtimes`, `interpreters`, `waits`, `sleepers` and the copies of `hosts` repeat each measurement
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Measure this binary, and build none. `standing` and `history` need one with the feature `bench`
    #[arg(long, value_name = "FILE")]
    profilerd: Option<PathBuf>,
}

pub fn bench(options: &Options) -> Result<()> {
    tools::apt(PACKAGES)?;
    let is_wanted = |part| options.parts.is_empty() || options.parts.contains(&part);
    if is_wanted(Part::Runtimes) && options.runtime.iter().any(|name| name == "dotnet") {
        tools::conda(tools::DOTNET.0, tools::DOTNET.1)?;
    }
    let build = || shell::build_program(&["build", "--release", "--features", "profiler-daemon/bench"], "profilerd");
    let profilerd = options.profilerd.as_ref().map_or_else(build, |path| Ok(path.canonicalize()?))?;
    if !shell::is_root() {
        // The workloads need the user's own compiler.
        let keep = ["PATH", "HOME"].map(|name| format!("{name}={}", env::var(name).unwrap_or_default()));
        let mut again = shell::as_root("env");
        again.args(keep).arg(env::current_exe()?).args(env::args_os().skip(1));
        if options.profilerd.is_none() {
            again.arg("--profilerd").arg(profilerd);
        }
        return again.run();
    }
    if is_wanted(Part::Cost) {
        step("Cost", || cost::run(&profilerd, &options.workload, options.rounds.into()))?;
    }
    if is_wanted(Part::Standing) {
        step("Standing", || standing::run(&profilerd, options.rounds.into()))?;
    }
    if is_wanted(Part::Hosts) {
        step("Hosts", || hosts::run(&profilerd, options.rounds.into()))?;
    }
    if is_wanted(Part::Runtimes) {
        step("Runtimes", || runtimes::run(&profilerd, &options.runtime, &options.processes, options.rounds.into()))?;
    }
    if is_wanted(Part::Interpreters) {
        step("Interpreters", || runtimes::interpreters(&profilerd, options.rounds.into()))?;
    }
    if is_wanted(Part::Waits) {
        step("Waits", || waits::slowdown(&profilerd, options.rounds.into()))?;
    }
    if is_wanted(Part::Sleepers) {
        step("Sleepers", || waits::sleepers(&profilerd, options.rounds.into()))?;
    }
    if is_wanted(Part::History) {
        step("History", || history::run(&profilerd))?;
    }
    if is_wanted(Part::Traffic) {
        step("Traffic", || traffic::run(&profilerd))?;
    }
    Ok(())
}
