//! The line that shows, on a terminal, that recording goes on.

use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

pub struct Progress {
    bar: ProgressBar,
    /// A command shares the terminal. With the cursor at the start of the line, its output covers ours.
    yields_line: bool,
}

impl Progress {
    /// Draws nothing unless standard error is a terminal.
    pub fn start(limit: Option<Duration>, has_command: bool) -> Self {
        let (bar, template) = match limit {
            Some(limit) => (ProgressBar::new(limit.as_millis() as u64), "Recording {bar:24} {elapsed}, {msg}"),
            None => (ProgressBar::no_length(), "Recording {spinner} {elapsed}, {msg}"),
        };
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        Self { bar: bar.with_style(style).with_finish(ProgressFinish::AndClear), yields_line: has_command }
    }

    pub fn show(&self, elapsed: Duration, samples: u64) {
        self.bar.set_position(elapsed.as_millis() as u64);
        self.bar.set_message(format!("{} samples (Ctrl-C to finish)", HumanCount(samples)));
        if self.yields_line && !self.bar.is_hidden() {
            eprint!("\r");
        }
    }
}
