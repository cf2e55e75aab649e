//! The command line: a file for each subcommand, which wires the stages together.

mod access;
mod args;
mod check;
mod client;
mod diff;
mod frames;
mod logging;
mod push;
mod record;
#[cfg(any(test, feature = "bench"))]
mod replay;
mod run;
mod sampling;
mod saved;
mod seccomp;
mod threads;
mod view;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches};
use profiler_symbolize as symbolize;

use self::args::{Cli, Command, LogLevel};
use self::logging::fail;
use crate::config;

/// What clap exits with when the arguments are wrong.
const USAGE_ERROR: u8 = 2;

/// Runs `profilerd` with this process's arguments.
pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    // The daemon's own child, which takes no settings.
    if arguments.get(1).is_some_and(|first| first == "symbolizer") {
        return symbolize::child_main();
    }
    match parse(&arguments) {
        Ok(cli) => dispatch(cli).unwrap_or_else(|error| fail(&error, ExitCode::FAILURE)),
        Err(error) => fail(&error, USAGE_ERROR.into()),
    }
}

fn parse(arguments: &[OsString]) -> Result<Cli> {
    let matches = config::layer(Cli::command(), arguments)?.get_matches_from(arguments);
    Ok(Cli::from_arg_matches(&matches)?)
}

fn dispatch(cli: Cli) -> Result<ExitCode> {
    let usual = if matches!(cli.command, Command::Run(_)) { LogLevel::Info } else { LogLevel::Warn };
    logging::start(cli.log_level.unwrap_or(usual));
    choose_tls_provider();
    match cli.command {
        Command::Run(arguments) => run::run(*arguments)?,
        Command::Record(arguments) => return record::record(*arguments),
        Command::Check(arguments) => return check::check(&arguments),
        Command::Query(arguments) => client::query::query(*arguments)?,
        Command::Top(arguments) => client::top::top(*arguments)?,
        Command::Threads(arguments) => threads::threads(*arguments)?,
        Command::Crashes(arguments) => client::crashes::crashes(*arguments)?,
        Command::View(arguments) => view::view(*arguments)?,
        // As with diff(1), 1 is for a difference and 2 for trouble.
        Command::Diff(arguments) => {
            return diff::diff(*arguments).or_else(|error| Ok(fail(&error, USAGE_ERROR.into())));
        }
        #[cfg(any(test, feature = "bench"))]
        Command::Synthesize { recording, directory, cores, hours, days } => {
            profiler_store::synthesize(&recording, &directory, cores, hours, &days)?;
        }
        #[cfg(any(test, feature = "bench"))]
        Command::Replay { directory, sampling } => replay::replay(directory, &sampling)?,
        #[cfg(any(test, feature = "bench"))]
        Command::Fixture { file, sampling } => replay::fixture(&file, &sampling)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "profilerd", &mut script);
            io::stdout().write_all(&script)?;
        }
        Command::SeccompProfile { file } => seccomp::write_profile(file.as_deref())?,
        Command::Man { directory } => clap_mangen::generate_to(Cli::command(), &directory)
            .with_context(|| format!("cannot write into {}", directory.display()))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The HTTP clients use the process's default.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but the other provider needs more to build")]
fn choose_tls_provider() {
    // It fails only if there is one already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}
