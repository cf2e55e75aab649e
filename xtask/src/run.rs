//! `cargo xtask run`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};

use crate::arch::Arch;
use crate::shell;

pub fn run(arguments: &[OsString]) -> Result<()> {
    let mut command = shell::as_root(Arch::HOST.build_release()?);
    let names_subcommand = arguments.first().is_some_and(|first| !first.as_encoded_bytes().starts_with(b"-"));
    if !names_subcommand {
        command.arg("run");
    }
    // Becoming the daemon leaves signals and the exit status to it. It says where to look once it is listening.
    Err(command.args(arguments).exec()).with_context(|| format!("cannot run {}", command.get_program().display()))
}
