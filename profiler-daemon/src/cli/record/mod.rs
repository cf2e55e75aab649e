//! `profilerd record`: one profile, written to one file.

mod caller;
mod command;
mod output;
mod progress;
mod recording;

use std::io;
use std::path::PathBuf;
use std::process::{Child, ExitCode};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use profiler_common::MAX_COMM_PATTERNS;
use profiler_model::{Profile, ProfileType};

use self::caller::Caller;
use self::command::Launch;
use self::output::Output;
use self::progress::Progress;
use self::recording::Recording;
use super::args::Record;
use super::{logging, sampling};
use crate::host::signals::Signals;
use crate::host::{self, selection};
use crate::pipeline::{Handle, Pipeline};

/// Without a command, something has to end the recording.
const DEFAULT_DURATION: Duration = Duration::from_secs(30);
/// How often to redraw the progress line and to look for the end.
const TICK: Duration = Duration::from_millis(100);
/// Ctrl-C reaches the command too. If it ends within this time, we exit with its status.
const COMMAND_GRACE: Duration = Duration::from_secs(1);

#[derive(PartialEq)]
enum End {
    TargetsGone,
    TimeUp,
    Interrupted,
}

pub fn record(arguments: Record) -> Result<ExitCode> {
    let signals = Signals::block();
    let descriptor_limit = host::raise_descriptor_limit();
    let caller = Caller::behind_sudo()?;
    let has_pids = !arguments.sampling.pid.is_empty();
    ensure!(
        !arguments.children || has_pids || !arguments.command.is_empty(),
        "--children follows the descendants of a process; add --pid"
    );
    ensure!(arguments.comm.len() <= MAX_COMM_PATTERNS as usize, "give --comm at most {MAX_COMM_PATTERNS} patterns");
    let mut options = sampling::options(&arguments.sampling, cache_root())?;
    (options.selection.children, options.selection.comms) = (arguments.children && has_pids, arguments.comm.clone());
    if arguments.profile_type.includes(ProfileType::OFF_CPU) {
        sampling::add_off_cpu(&arguments.sampling, &mut options)?;
    }
    let output = Output::open(arguments.output.as_deref(), arguments.format, caller.as_ref())?;
    (options.one_shot, options.sample_times) = (true, output.format().needs_times());
    if !arguments.command.is_empty() {
        options.selection.spawner = Some(rustix::thread::gettid().as_raw_nonzero().get().unsigned_abs());
        options.expected_runtimes = command::interpreters_in(&arguments.command);
    }

    let frequency = options.frequency;
    let recording =
        Recording::new(Profile::new(arguments.profile_type, sampling::period_nanos(frequency)).with_times());
    let pipeline = Pipeline::start(options, recording.clone())?;
    let handle = pipeline.handle();
    host::log_limits(arguments.sampling.kernel.allow_unsafe_kernel);
    tracing::info!("sampling at {frequency} Hz");
    let launch = Launch { caller, signals, descriptor_limit, stdout_is_taken: output.is_stdout() };
    let mut child = match arguments.command.split_first().map(|(program, rest)| launch.spawn(program, rest)) {
        None => None,
        Some(Ok(child)) => Some(child),
        Some(Err(failure)) => {
            pipeline.stop();
            return Ok(logging::fail(&failure.error, failure.code));
        }
    };

    let end = wait(&arguments, child.as_mut(), &signals, &handle)?;
    pipeline.stop();

    let mut recorded = recording.finish();
    recorded.profile = recorded.profile.without(arguments.frames.hidden());
    let written = output.write(&recorded.profile);
    // The profile is safe by now, and a closed standard error is no reason to fail.
    let _ = recorded.report(handle.totals(), written.as_deref().ok(), &mut io::stderr().lock());
    written?;

    let grace = if end == End::Interrupted { COMMAND_GRACE } else { Duration::ZERO };
    child.map_or(Ok(ExitCode::SUCCESS), |child| command::exit_code(child, &signals, grace))
}

fn wait(arguments: &Record, mut child: Option<&mut Child>, signals: &Signals, handle: &Handle) -> Result<End> {
    let limit = arguments.duration.or(child.is_none().then_some(DEFAULT_DURATION));
    let selected = &arguments.sampling;
    let progress = Progress::start(limit, child.is_some());
    let started = Instant::now();
    loop {
        let gone = match &mut child {
            Some(child) => child.try_wait()?.is_some(),
            None if selected.pid.is_empty() || !selected.cgroup.is_empty() || !arguments.comm.is_empty() => false,
            None => selected.pid.iter().copied().all(selection::has_ended),
        };
        let left = limit.map_or(TICK, |limit| limit.saturating_sub(started.elapsed()));
        if gone {
            return Ok(End::TargetsGone);
        } else if left.is_zero() {
            return Ok(End::TimeUp);
        } else if signals.wait_for_stop(left.min(TICK)) {
            return Ok(End::Interrupted);
        }
        progress.show(started.elapsed(), handle.totals().taken);
    }
}

/// Where downloaded debug files are kept when there is no data directory.
pub fn cache_root() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")))?;
    Some(cache.join("profilerd"))
}
