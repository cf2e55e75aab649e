//! Runs `profilerd record`.

use std::process::ExitStatus;

use super::{Folded, PROFILERD, PROGRAMS, Sandbox};

/// What one recording gave.
pub struct Recording {
    pub stacks: Folded,
    pub status: ExitStatus,
    pub stderr: String,
}

impl Recording {
    /// Asserts that the report which it has printed has these functions, innermost first.
    #[track_caller]
    pub fn assert_report(&self, cause: &str, chain: &[&str]) {
        let mut frames = self.stderr.lines().filter(|line| line.trim_start().starts_with('#'));
        let has_chain = chain.iter().all(|link| frames.any(|frame| frame.contains(link)));
        assert!(self.stderr.contains(cause) && has_chain, "{cause} and {chain:?} are not in\n{}", self.stderr);
    }
}

impl Sandbox {
    /// Asserts that each function's hottest line in a profile's file is the one that `source` marks with its name.
    #[track_caller]
    pub fn assert_marked_lines(&self, profile: &str, source: &str, prefix: &str, functions: &[&str]) {
        let text = std::fs::read_to_string(format!("{PROGRAMS}/{source}")).unwrap();
        let file = source.rsplit('/').next().unwrap();
        for function in functions {
            let line = text.lines().position(|line| line.ends_with(&format!("// line: {function}"))).unwrap() + 1;
            let listed = self.shell(&format!("{PROFILERD} query --file {profile} --lines {prefix}{function}"));
            let hottest = listed.lines().find(|row| row.contains(&format!("{file}:"))).unwrap_or_default();
            assert!(hottest.contains(&format!("{file}:{line}")), "{listed}");
        }
    }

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

    /// The stacks of an interpreter's second run. Its first has no frames until it is detected, for as long as the scheduler
    /// keeps the profiler waiting. So the script `tour` runs briefly before it, under another name.
    #[track_caller]
    pub fn record_second_run(&self, flags: &[&str], tour: &str, command: &[&str]) -> Folded {
        let script = r#"ln -sf "$(command -v "$1")" first-run; ./first-run "$0" brief; exec "$@""#;
        self.record(flags, &[&["sh", "-ec", script, tour], command].concat()).stacks.filter(|it| it.comm != "first-run")
    }
}
