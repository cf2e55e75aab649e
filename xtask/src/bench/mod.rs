//! `cargo xtask bench`: a file for each part.

mod cost;
mod history;
mod meter;

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;

use crate::shell::{self, step};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// The cost of a sample, beside perf
    Cost,
    /// Queries on a generated week, and on ten
    History,
}

#[derive(clap::Args)]
pub struct Options {
    /// The parts to run [default: all]
    parts: Vec<Part>,
    /// Measure this binary, and build none
    #[arg(long, value_name = "FILE")]
    profilerd: Option<PathBuf>,
}

pub fn bench(options: &Options) -> Result<()> {
    let profilerd = match &options.profilerd {
        Some(path) => path.canonicalize()?,
        None => shell::build_release()?,
    };
    let is_wanted = |part| options.parts.is_empty() || options.parts.contains(&part);
    if is_wanted(Part::Cost) {
        step("Cost", || cost::run(&profilerd))?;
    }
    if is_wanted(Part::History) {
        step("History", || history::run(&profilerd))?;
    }
    Ok(())
}
