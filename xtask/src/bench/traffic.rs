//! The bytes that a node pushes for each window.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::shell::{self, Checked};
use crate::tools;

const PACKAGES: &[&str] = &["g++", "iproute2", "openssl"];

pub fn run(profilerd: &Path) -> Result<()> {
    tools::apt(PACKAGES)?;
    let scratch = tempfile::tempdir()?;
    let mut unshare = Command::new("unshare");
    unshare.args(["--pid", "--net", "--fork", "--mount-proc", "--kill-child", "python3"]);
    unshare.arg(shell::workspace().join("profiler-daemon/tests/programs/bench/traffic.py"));
    unshare.arg(profilerd).current_dir(&scratch).run()
}
