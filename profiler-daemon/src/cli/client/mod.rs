//! The subcommands that ask a running daemon or read saved files: `query`, `top`, `threads` and `crashes`.

mod connection;
pub mod crashes;
pub mod query;
pub mod threads;
mod times;
pub mod top;

use std::io::{self, Write};

use anyhow::{Context, Result};
use clap::Args;
use profiler_model::ProfileType;

use super::frames::Visibility;
use crate::config;

type Parameters = Vec<(String, String)>;

/// How a list is printed.
#[derive(Args)]
struct Listing {
    /// How many rows to show
    #[arg(short = 'n', long, value_name = "N", default_value = "20")]
    limit: u32,
    /// Print the daemon's answer as it is
    #[arg(long)]
    json: bool,
}

/// Which time is shown.
#[derive(Args)]
struct Measure {
    /// cpu, off-cpu, or wall for their sum
    #[arg(id = "type", long, value_name = "TYPE", default_value = "cpu", value_parser = config::profile_type)]
    profile_type: ProfileType,
    /// Whether off-CPU and wall time have the threads that never ran in the range [default: show, but hide for top]
    #[arg(long, value_name = "VIEW")]
    idle: Option<Visibility>,
}

impl Measure {
    /// The API's parameters. CPU time has none, so that a daemon of an earlier release answers too.
    fn parameters(&self, usual: Visibility) -> [(&'static str, Option<String>); 2] {
        let given = [("type", Some(self.profile_type.name.into())), ("idle", self.idle.unwrap_or(usual).parameter())];
        given.map(|(name, value)| (name, value.filter(|_| self.profile_type != ProfileType::CPU)))
    }
}

/// The range and the selectors of the HTTP API.
#[derive(Args)]
#[command(next_help_heading = "Selection (`*` matches anything; a repeated flag means or)")]
pub struct Selection {
    /// The range's start: -15m, Unix seconds or RFC 3339 [default: 5 minutes before its end; for crashes, all]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    from: Option<String>,
    /// The range's end [default: now]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    to: Option<String>,
    #[arg(long, alias = "since", hide = true, value_name = "TIME", allow_hyphen_values = true)]
    #[arg(num_args = 0..=1, default_missing_value = "15m", value_parser = times::point_to_from)]
    last: Option<String>,
    /// Don't widen the range to whole windows of 10 s. It works for the last 30 minutes
    #[arg(long)]
    exact: bool,
    /// A process's id, which survives PID reuse
    #[arg(long, value_name = "ID")]
    process: Vec<String>,
    /// A PID
    #[arg(short, long, value_delimiter = ',')]
    pid: Vec<String>,
    /// A process's name
    #[arg(long, value_name = "NAME")]
    comm: Vec<String>,
    /// An executable's path
    #[arg(long, value_name = "PATH")]
    exe: Vec<String>,
    /// A thread's name
    #[arg(long, value_name = "NAME")]
    thread: Vec<String>,
    /// A thread's id. It works for the last 30 minutes
    #[arg(long, value_delimiter = ',')]
    tid: Vec<String>,
    /// A user's name or id
    #[arg(id = "flag_only_user", long = "user", value_name = "NAME")]
    user: Vec<String>,
    /// A cgroup's path, which stands for those below it too
    #[arg(id = "flag_only_cgroup", long = "cgroup", value_name = "PATH")]
    cgroup: Vec<String>,
    /// A systemd unit
    #[arg(long, value_name = "NAME")]
    unit: Vec<String>,
    /// A container's name or id
    #[arg(long, value_name = "NAME")]
    container: Vec<String>,
    /// A Kubernetes pod's name or UID
    #[arg(long, value_name = "NAME")]
    pod: Vec<String>,
    /// A Kubernetes namespace
    #[arg(long, value_name = "NAME")]
    namespace: Vec<String>,
    /// A Deployment, DaemonSet or other workload
    #[arg(long, value_name = "NAME")]
    workload: Vec<String>,
    /// Leave out what a selector matches, such as comm=sshd. May be repeated
    #[arg(long, value_name = "SELECTOR=VALUE", value_parser = selector)]
    not: Vec<(String, String)>,
}

fn selector(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("give a selector and its value, such as unit=nginx.service")?;
    Ok((name.to_owned(), value.to_owned()))
}

impl Selection {
    /// The API's parameters, with those of `more` that have a value.
    fn parameters(&self, more: &[(&str, Option<String>)]) -> Parameters {
        let exact = self.exact.then(|| "true".to_owned());
        let own = [
            ("exact", exact.as_slice()),
            ("from", self.from.as_slice()),
            ("to", self.to.as_slice()),
            ("process", &self.process),
            ("pid", &self.pid),
            ("comm", &self.comm),
            ("exe", &self.exe),
            ("thread", &self.thread),
            ("tid", &self.tid),
            ("user", &self.user),
            ("cgroup", &self.cgroup),
            ("unit", &self.unit),
            ("container", &self.container),
            ("pod", &self.pod),
            ("namespace", &self.namespace),
            ("workload", &self.workload),
        ];
        let all = own.into_iter().chain(more.iter().map(|(name, value)| (*name, value.as_slice())));
        let given = all.flat_map(|(name, values)| values.iter().map(move |value| (name.to_owned(), value.clone())));
        given.chain(self.not.iter().map(|(name, value)| (format!("{name}!"), value.clone()))).collect()
    }
}

/// Copies to standard output.
fn print(mut source: impl io::Read) -> Result<()> {
    unless_closed(io::copy(&mut source, &mut io::stdout()).and_then(|_| io::stdout().flush()))
}

/// A reader such as `head` may leave once it has had all that it wants.
pub fn unless_closed(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context("the answer is incomplete"),
        _ => Ok(()),
    }
}
