//! `profilerd replay`: the benchmark of the pipeline's throughput, from unwinding to the store. `profilerd fixture`
//! records samples for the tests to replay.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use profiler_model::ProfileType;
use profiler_store::{self as store, History, Store};

use super::args::Sampling;
use super::sampling;
use crate::pipeline;

pub fn replay(directory: PathBuf, flags: &Sampling) -> Result<()> {
    let options = sampling::options(flags, None)?;
    let (profile_type, period) = (ProfileType::CPU, sampling::period_nanos(options.frequency));
    let retention = Duration::from_secs(3600);
    let store = Store::open(store::Options { directory, profile_type, period, retention, max_bytes: 1 << 30 })?;
    println!("{:.0}", pipeline::replay(options, History::new(store.clone(), true, None))?);
    store.close();
    Ok(())
}

pub fn fixture(file: &Path, flags: &Sampling) -> Result<()> {
    let stacks = pipeline::record_fixture(sampling::options(flags, None)?, file)?;
    stacks.iter().for_each(|stack| println!("{}", stack.join(";")));
    Ok(())
}
