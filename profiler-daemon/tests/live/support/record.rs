//! Runs `profilerd record`.

use std::process::ExitStatus;

use super::{Folded, PROFILERD, Sandbox};

/// What one recording gave.
pub struct Recording {
    pub stacks: Folded,
    pub status: ExitStatus,
    pub stderr: String,
}

impl Sandbox {
    /// Records `command` at 499 Hz, unless `flags` give a frequency. It may end in any way.
    #[track_caller]
    pub fn record(&self, flags: &[&str], command: &[&str]) -> Recording {
        let output = self.path("recording.folded");
        let _ = std::fs::remove_file(&output);
        let mut record = self.command(PROFILERD);
        record.env("PROFILERD_FREQUENCY", "499").args(["record", "--output", &output]).args(flags);
        let finished = self.run(record.arg("--").args(command));
        let Ok(text) = std::fs::read_to_string(&output) else { panic!("no profile: {finished:#?}") };
        // The harness shows this only if the test fails.
        eprintln!("{}", finished.stderr);
        Recording { stacks: Folded::parse(&text), status: finished.status, stderr: finished.stderr }
    }
}
