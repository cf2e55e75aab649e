//! `cargo xtask bench`: a file for each part.

mod history;

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;

use crate::shell::{self, step};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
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
    if options.parts.is_empty() || options.parts.contains(&Part::History) {
        step("History", || history::run(&profilerd))?;
    }
    Ok(())
}
