//! Every subcommand and flag. `config` gives each flag its variable and its key in the file.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint, value_parser};
use profiler_export::Format;
use profiler_model::ProfileType;

use super::access::Access;
use super::client::{crashes, query, threads, top};
use super::diff::Diff;
use super::frames::Frames;
use super::push::Push;
use super::view::View;
use crate::config::{self, Budget};

/// Beyond this, the interrupts alone would take much of a CPU.
const MAX_FREQUENCY: i64 = 20_000;

/// An always-on profiler for Linux, with complete and named stacks
#[derive(Parser)]
#[command(name = "profilerd", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// A TOML file of settings. A flag beats its PROFILERD_* variable, which beats the file
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    pub config: Option<PathBuf>,
    /// How much to log on standard error [default: info for run, otherwise warn]
    #[arg(long, global = true, value_name = "LEVEL", ignore_case = true, display_order = 100)]
    pub log_level: Option<LogLevel>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Profile this host until stopped, and serve the profiles over HTTP
    Run(Box<Run>),
    /// Profile a command, some processes or the host, and write one file
    Record(Box<Record>),
    /// Say what this host lacks, and how to fix it
    Check(Kernel),
    /// Get a past profile from the daemon, or what changed between two
    Query(Box<query::Query>),
    /// Show which processes used the CPU, or waited, in a past range
    Top(Box<top::Top>),
    /// Show the state and the stack of every thread of a process, without stopping it
    Threads(Box<Threads>),
    /// List the crashes that the daemon has seen, or show one
    Crashes(Box<crashes::Crashes>),
    /// Serve the web page over saved files: history.db, pprof or folded stacks
    View(Box<View>),
    /// List what grew and shrank between two saved profiles, and fail on a slowdown
    Diff(Box<Diff>),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the seccomp profile that the container needs under CRI-O
    SeccompProfile {
        /// Write it to this file instead
        file: Option<PathBuf>,
    },
    /// Write the manual pages into a directory
    #[command(hide = true)]
    Man { directory: PathBuf },
    /// Make days of history out of a recorded data directory, for the benchmark
    #[cfg(any(test, feature = "bench"))]
    #[command(hide = true)]
    Synthesize { recording: PathBuf, directory: PathBuf, cores: u16, hours: u16, days: Vec<u16> },
    /// Record some samples of one process into a fixture, and print their stacks
    #[cfg(any(test, feature = "bench"))]
    #[command(hide = true)]
    Fixture {
        file: PathBuf,
        #[command(flatten)]
        sampling: Sampling,
    },
    /// Record samples in memory, and print how many a second of CPU time replays, for the benchmark
    #[cfg(any(test, feature = "bench"))]
    #[command(hide = true)]
    Replay {
        directory: PathBuf,
        #[command(flatten)]
        sampling: Sampling,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

#[derive(Args)]
pub struct Run {
    /// Where to serve HTTP
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7460", value_parser = config::listen_address)]
    pub listen: SocketAddr,
    /// Where to keep history, the generated token and downloaded debug files
    #[arg(long, value_name = "DIR", default_value = "/var/lib/profilerd", value_hint = ValueHint::DirPath)]
    pub data_dir: PathBuf,
    /// How long to keep history
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = config::duration)]
    pub retention: Duration,
    /// How much disk the history of CPU time may take. The oldest goes first
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = config::size)]
    pub retention_size: u64,
    /// How much more the history of off-CPU time may take [default: a quarter of --retention-size]
    #[arg(long, value_name = "SIZE", value_parser = config::size)]
    pub off_cpu_retention_size: Option<u64>,
    /// What to collect: cpu, off-cpu, or wall for both
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "cpu", value_parser = config::profile_type)]
    pub types: Vec<ProfileType>,
    #[command(flatten)]
    pub access: Access,
    #[command(flatten)]
    pub kubernetes: Kubernetes,
    #[command(flatten)]
    pub push: Push,
    #[command(flatten)]
    pub sampling: Sampling,
}

#[derive(Args)]
pub struct Threads {
    #[command(flatten)]
    pub request: threads::DumpRequest,
    #[command(flatten, next_help_heading = "Without a daemon")]
    pub kernel: Kernel,
}

#[derive(Args)]
#[command(next_help_heading = "Kubernetes")]
pub struct Kubernetes {
    /// Watch this node's pods, to label samples with their namespace, pod, container and workload
    #[arg(long, value_name = "NAME")]
    pub kubernetes_node: Option<String>,
    /// Profile only these namespaces, and the included pods. `*` is a wildcard
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    pub include_namespace: Vec<String>,
    /// Profile only these pods, as NAME or NAMESPACE/NAME, and the included namespaces
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    pub include_pod: Vec<String>,
    /// Never profile these namespaces
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    pub exclude_namespace: Vec<String>,
    /// Never profile these pods
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    pub exclude_pod: Vec<String>,
}

#[derive(Args)]
pub struct Record {
    /// What to measure: cpu, off-cpu, or wall for their sum
    #[arg(id = "type", long, value_name = "TYPE", default_value = "cpu", value_parser = config::profile_type)]
    pub profile_type: ProfileType,
    /// Stop after this long [default: 30s, or with a command, when it ends]
    #[arg(short, long, value_name = "TIME", value_parser = config::duration)]
    pub duration: Option<Duration>,
    /// pprof, folded, svg, speedscope, firefox or text [default: by the output's extension]
    #[arg(short, long)]
    pub format: Option<Format>,
    /// Where to write the profile; `-` is standard output [default: profile.svg]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub frames: Frames,
    /// Also sample the descendants of --pid, those that it has and those that it will have
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub children: bool,
    /// Sample only the processes of this name, old and new. `*` matches anything. May be repeated
    #[arg(long, value_name = "PATTERN", value_parser = NonEmptyStringValueParser::new())]
    pub comm: Vec<String>,
    /// A command to run and profile, with all its descendants
    #[arg(trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub sampling: Sampling,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Sampling")]
pub struct Sampling {
    /// Samples a second on each busy CPU, and of each thread's short waits [default: 99, but 19 for the waits of run]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = value_parser!(u32).range(1..=MAX_FREQUENCY))]
    pub frequency: Option<u32>,
    /// Sample more slowly while profiling takes more than this share of the host's CPUs [default: 1% for run, but off
    /// with --frequency]
    #[arg(long, value_name = "PERCENT", value_parser = config::cpu_budget)]
    pub cpu_budget: Option<Budget<f64>>,
    /// The same for off-CPU time, which has a budget of its own [default: 1% for run]
    #[arg(long, value_name = "PERCENT", value_parser = config::cpu_budget)]
    pub off_cpu_budget: Option<Budget<f64>>,
    /// Empty the caches, and then drop samples, while holding more memory than this [default for run: 512MiB, fitted
    /// to the CPUs and the cgroup's limit]
    #[arg(long, value_name = "SIZE", value_parser = config::memory_budget)]
    pub memory_budget: Option<Budget<u64>>,
    /// Sample only this process. May be repeated
    #[arg(short, long, value_delimiter = ',')]
    pub pid: Vec<u32>,
    /// Sample only this cgroup and those below it. May be repeated
    #[arg(long, value_name = "PATH")]
    pub cgroup: Vec<PathBuf>,
    /// Do not report crashes
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub no_crashes: bool,
    /// Fetch missing debug files from this debuginfod server, which learns their build IDs. May be repeated
    #[arg(long, value_name = "URL", value_delimiter = ',', value_parser = config::url)]
    pub debuginfod: Vec<String>,
    /// Look for debug files here, as well as in /usr/lib/debug. May be repeated
    #[arg(long, value_name = "DIR", value_delimiter = ':', value_hint = ValueHint::DirPath)]
    pub debug_dir: Vec<PathBuf>,
    /// The most memory that the process which reads debug files may take
    #[arg(long, value_name = "SIZE", value_parser = config::size)]
    pub symbolizer_memory: Option<u64>,
    #[command(flatten)]
    pub kernel: Kernel,
}

#[derive(Args, Default)]
pub struct Kernel {
    /// Accept a kernel whose version has a bug by which profiling can lock up or crash the host
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub allow_unsafe_kernel: bool,
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_flag_is_in_the_manual() {
        let manual = include_str!("../../../docs/cli.md");
        let command = Cli::command();
        command.clone().debug_assert();
        let flags = command.get_subcommands().flat_map(clap::Command::get_arguments).chain(command.get_arguments());
        for long in flags.filter_map(clap::Arg::get_long) {
            let listed = [' ', '`'].iter().any(|end| manual.contains(&format!("--{long}{end}")));
            assert!(listed, "docs/cli.md lacks --{long}");
        }
    }
}
