//! `profilerd run` under the meter, sampling all of its namespace.

use std::fs;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::meter::{Meter, PROFILER, number_after};
use crate::shell::Checked;

pub struct Daemon<'a> {
    meter: &'a Meter,
    child: Child,
    url: String,
    /// From its launch until it samples.
    pub start_up: Duration,
}

impl<'a> Daemon<'a> {
    /// Starts it with an empty history.
    pub fn start(meter: &'a Meter, profilerd: &Path, flags: &str) -> Result<Self> {
        let _ = fs::remove_dir_all(meter.path("data"));
        let script = format!("exec '{}' run --listen 127.0.0.1:0 --data-dir data {flags}", profilerd.display());
        let launched = Instant::now();
        let mut child = meter.script(PROFILER, &script).stderr(fs::File::create(meter.path("log"))?).spawn()?;
        loop {
            let log = fs::read_to_string(meter.path("log"))?;
            if let Some((url, _)) = log.split_once("listening on ").and_then(|(_, rest)| rest.split_once('\n')) {
                return Ok(Self { meter, child, url: url.to_owned(), start_up: launched.elapsed() });
            }
            ensure!(child.try_wait()?.is_none(), "the daemon did not start:\n{log}");
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    fn get(&self, path: &str) -> Result<String> {
        Command::new("curl").args(["-sSf", "--noproxy", "*", &format!("{}{path}", self.url)]).read()
    }

    /// The samples that have been named so far, and how many of them reach their root.
    pub fn samples(&self) -> Result<(f64, f64)> {
        // Any query waits for the samples that were taken before it.
        self.get("/api/v1/processes?limit=1")?;
        let metrics = self.get("/metrics")?;
        let count = |outcome| number_after(&metrics, &format!(r#"profilerd_samples_total{{outcome="{outcome}"}}"#));
        let rooted = count("complete") + count("inferred");
        Ok((rooted + count("truncated"), rooted))
    }

    /// The rate at which the CPU budget lets it sample now.
    pub fn rate(&self) -> Result<f64> {
        self.metric("profilerd_sampling_frequency_hertz")
    }

    /// The value of a metric that has no labels.
    pub fn metric(&self, name: &str) -> Result<f64> {
        Ok(number_after(&self.get("/metrics")?, name))
    }

    /// Has it store what it holds, and end.
    pub fn stop(mut self) -> Result<()> {
        self.meter.stop(PROFILER)?;
        ensure!(self.child.wait()?.success(), "the daemon failed:\n{}", fs::read_to_string(self.meter.path("log"))?);
        Ok(())
    }
}
