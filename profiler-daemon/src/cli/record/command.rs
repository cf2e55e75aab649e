//! Runs the command as it would have run without us.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use profiler_common::interpreter::runtime;
use rustix::process::{Gid, Resource, Rlimit, Uid, setrlimit};
use rustix::thread::{set_thread_gid, set_thread_groups, set_thread_uid};

use super::caller::Caller;
use crate::host::signals::Signals;

/// The user, signal state and limits that profilerd inherited, which are restored for the command.
pub struct Launch {
    pub caller: Option<Caller>,
    pub signals: Signals,
    pub descriptor_limit: Rlimit,
    /// The profile goes to standard output, so the command's output goes to standard error.
    pub stdout_is_taken: bool,
}

/// Why the command did not start, and the status that a shell gives for that.
pub struct Failure {
    pub error: anyhow::Error,
    pub code: ExitCode,
}

impl Launch {
    pub fn spawn(self, program: &OsStr, arguments: &[OsString]) -> Result<Child, Failure> {
        let Self { caller, signals, descriptor_limit, stdout_is_taken } = self;
        let mut command = Command::new(program);
        command.args(arguments).envs(caller.iter().flat_map(|caller| caller.environment.clone()));
        if stdout_is_taken {
            command.stdout(io::stderr());
        }
        let identity = caller.map(|caller| {
            let groups: Vec<Gid> = caller.groups.into_iter().map(Gid::from_raw).collect();
            (Uid::from_raw(caller.uid), Gid::from_raw(caller.gid), groups)
        });
        let prepare = move || {
            setrlimit(Resource::Nofile, descriptor_limit)?;
            if let Some((uid, gid, groups)) = &identity {
                set_thread_groups(groups)?;
                set_thread_gid(*gid)?;
                set_thread_uid(*uid)?;
            }
            signals.restore();
            Ok(())
        };
        // SAFETY: `prepare` makes only system calls: it neither allocates nor takes a lock.
        unsafe { command.pre_exec(prepare) };

        command.spawn().map_err(|error| {
            let (remedy, code) = match error.kind() {
                ErrorKind::NotFound => ("give its full path, since sudo has a PATH of its own", 127),
                _ => ("it must be a program that you may execute", 126),
            };
            Failure { error: anyhow!("cannot run {}: {error}; {remedy}", program.display()), code: code.into() }
        })
    }
}

/// The command's exit status as a shell reports it, or success if it is still running after `grace`.
pub fn exit_code(mut child: Child, signals: &Signals, grace: Duration) -> Result<ExitCode> {
    let started = Instant::now();
    loop {
        if let Some(status) = child.try_wait()? {
            if status.signal().is_some() {
                // It displays as `signal: 9 (SIGKILL)`.
                let _ = writeln!(io::stderr(), "The command was killed by {}.", status.to_string().replace(": ", " "));
            }
            let code = status.code().or(status.signal().map(|signal| 128 + signal));
            return Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from));
        }
        let Some(left) = grace.checked_sub(started.elapsed()) else {
            let _ = writeln!(io::stderr(), "The command is still running, as PID {}.", child.id());
            return Ok(ExitCode::SUCCESS);
        };
        signals.wait_for_stop(left);
    }
}

/// The interpreters that a command seems to run. A short script would be over before their walkers had been loaded.
pub fn interpreters_in(command: &[OsString]) -> Vec<u32> {
    let is_named = |name: &str| command.iter().any(|word| word.to_string_lossy().contains(name));
    (0..).zip(runtime::NAMES).filter(|(_, name)| is_named(name)).map(|(runtime, _)| runtime).collect()
}
