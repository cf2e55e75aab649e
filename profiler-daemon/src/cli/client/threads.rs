//! Asks a daemon for a thread dump.

use anyhow::Result;
use clap::Args;

use super::connection::Connection;
use super::print;
use crate::cli::frames::Frames;

#[derive(Args)]
pub struct DumpRequest {
    /// The process
    #[arg(id = "flag_only_pid", short = 'p', long = "pid", value_name = "PID")]
    pub pid: u32,
    /// Print JSON, with every thread on its own
    #[arg(long)]
    pub json: bool,
    /// Ask no daemon, even if one runs. That takes root, as it does when none runs
    #[arg(long, conflicts_with = "flag_only_file")]
    no_daemon: bool,
    #[command(flatten)]
    pub frames: Frames,
    #[command(flatten)]
    connection: Connection,
}

impl DumpRequest {
    pub fn has_daemon(&self) -> bool {
        !self.no_daemon && !self.connection.finds_no_daemon()
    }

    /// Prints the daemon's answer.
    pub fn ask(self) -> Result<()> {
        let own = [("pid", self.pid.to_string()), ("format", if self.json { "json" } else { "text" }.into())];
        let frames = self.frames.parameters().into_iter().filter_map(|(name, value)| Some((name, value?)));
        let all = own.into_iter().chain(frames).map(|(name, value)| (name.to_owned(), value));
        print(self.connection.get("threads", all.collect())?)
    }
}
