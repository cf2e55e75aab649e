//! `profilerd threads`: what a process's threads are doing now, from a daemon or from a pipeline of its own.

use std::io;

use anyhow::{Context, Result};
use profiler_model::{CrashReport, Slice};

use super::args::{Sampling, Threads};
use super::client::unless_closed;
use super::{record, sampling};
use crate::host::{self, selection};
use crate::pipeline::{Pipeline, Sink};
use crate::server::http;

/// A thread that is on a CPU gets its stack from a sample.
const FREQUENCY: u32 = 997;

struct Discard;

impl Sink for Discard {
    fn slice(&mut self, _: Slice) {}

    fn crash(&mut self, _: CrashReport) {}
}

pub fn threads(Threads { request, kernel }: Threads) -> Result<()> {
    if request.has_daemon() {
        return request.ask();
    }
    host::raise_descriptor_limit();
    let pid = vec![selection::live_process(request.pid)?];
    let flags = Sampling { frequency: Some(FREQUENCY), pid, no_crashes: true, kernel, ..Sampling::default() };
    let mut options = sampling::options(&flags, record::cache_root())?;
    (options.one_shot, options.sample_times) = (true, false);
    let pipeline = Pipeline::start(options, Discard)?;
    let dump = pipeline.handle().dump_threads(flags.pid[0]).blocking_recv();
    pipeline.stop();
    let dump = dump.context("sampling has ended")??.without(request.frames.hidden());
    unless_closed(http::write_threads(&dump, !request.json, &mut io::stdout().lock()))
}
