//! `profilerd threads`: what a process's threads are doing now.

use std::io;

use anyhow::{Context, Result};
use clap::Args;
use profiler_model::{CrashReport, Slice};

use super::connection::Connection;
use super::{print, unless_closed};
use crate::cli::args::{Kernel, Sampling};
use crate::cli::frames::Frames;
use crate::cli::{record, sampling};
use crate::host::{self, selection};
use crate::pipeline::{Pipeline, Sink};
use crate::server::http;

/// A thread that is on a CPU gets its stack from a sample.
const FREQUENCY: u32 = 997;

#[derive(Args)]
pub struct Threads {
    /// The process
    #[arg(id = "flag_only_pid", short = 'p', long = "pid", value_name = "PID")]
    pid: u32,
    /// Print JSON, with every thread on its own
    #[arg(long)]
    json: bool,
    /// Ask no daemon, even if one runs. That takes root, as it does when none runs
    #[arg(long, conflicts_with = "flag_only_file")]
    no_daemon: bool,
    #[command(flatten)]
    frames: Frames,
    #[command(flatten)]
    kernel: Kernel,
    #[command(flatten)]
    connection: Connection,
}

struct Discard;

impl Sink for Discard {
    fn slice(&mut self, _: Slice) {}

    fn crash(&mut self, _: CrashReport) {}
}

pub fn threads(arguments: Threads) -> Result<()> {
    let Threads { pid, json, no_daemon, frames, kernel, connection } = arguments;
    if !no_daemon && !connection.finds_no_daemon() {
        let own = [("pid", pid.to_string()), ("format", if json { "json" } else { "text" }.into())];
        let all = own.into_iter().chain(frames.parameters().into_iter().filter_map(|(name, it)| Some((name, it?))));
        return print(connection.get("threads", all.map(|(name, value)| (name.to_owned(), value)).collect())?);
    }
    host::raise_descriptor_limit();
    let pid = vec![selection::live_process(pid)?];
    let flags = Sampling { frequency: Some(FREQUENCY), pid, no_crashes: true, kernel, ..Sampling::default() };
    let mut options = sampling::options(&flags, record::cache_root())?;
    (options.one_shot, options.sample_times) = (true, false);
    let pipeline = Pipeline::start(options, Discard)?;
    let dump = pipeline.handle().dump_threads(flags.pid[0]).blocking_recv();
    pipeline.stop();
    let dump = dump.context("sampling has ended")??.without(frames.hidden());
    unless_closed(http::write_threads(&dump, !json, &mut io::stdout().lock()))
}
