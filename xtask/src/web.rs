//! The web page's checkers, which come from npm. The page itself needs none of them.

use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{self, Checked};

fn npm(arguments: &[&str]) -> Command {
    let mut command = Command::new("npm");
    command.current_dir(shell::workspace().join("profiler-daemon/web")).args(arguments);
    command
}

pub fn install() -> Result<()> {
    npm(&["ci", "--no-audit", "--no-fund", "--ignore-scripts"])
        .run()
        .context("the page's tests take Node.js 20 or later")
}

/// Prettier, ESLint, and TypeScript's check of the JSDoc types.
pub fn lint() -> Result<()> {
    npm(&["run", "--silent", "lint"]).run()
}
