//! Measures the pipeline at the rate of a very large host, by feeding it recorded samples again.
//!
//! The recording stays in memory, since raw stack bytes must never reach a disk. It holds a second of the replay, so no
//! sample is counted twice in one batch.

use std::sync::mpsc;

use anyhow::{Context, Result};
use profiler_common::wait::Wait;
use profiler_model::{ProfileType, Sample};
use profiler_support::clock::monotonic_nanos;
use profiler_support::footprint;

use super::scheduler::Scheduler;
use super::{Options, Pipeline, Sink};
use crate::capture::{Capture, Change, Consumer, Exec, UserFrames};

/// Samples a second: a thousand busy CPUs at the default rate.
const RATE: usize = 100_000;
const WARM_UP_SECONDS: usize = 2;
const SECONDS: usize = 10;

/// Passes everything on, and keeps the samples.
pub struct Recorder<'a>(pub &'a mut Scheduler, pub &'a mut Vec<Sample>);

impl Consumer for Recorder<'_> {
    fn change(&mut self, time: u64, pid: u32, change: Change) {
        self.0.change(time, pid, change);
    }

    fn exec(&mut self, exec: &Exec) {
        self.0.exec(exec);
    }

    fn sample(&mut self, sample: &mut Sample, user_frames: UserFrames<'_>) {
        // The scheduler takes the definitions out, and may fetch the user's frames.
        let interpreted = sample.interpreted.clone();
        self.0.sample(sample, user_frames);
        self.1.push(Sample { interpreted, ..sample.clone() });
    }

    fn further_piece(&mut self, wait: Wait) {
        self.0.further_piece(wait);
    }

    fn gap(&mut self, from: u64, until: u64) {
        self.0.gap(from, until);
    }

    fn crash(&mut self, sample: &mut Sample) {
        self.0.crash(sample);
    }
}

#[derive(Default)]
struct Player {
    tape: Vec<Sample>,
    began: Option<u64>,
    played: usize,
    /// Stands in for the copy out of the ring.
    current: Sample,
}

impl Player {
    /// Records until the tape is full, and from then on plays the samples that are due.
    fn feed(&mut self, capture: &mut Capture, scheduler: &mut Scheduler) -> u64 {
        if self.tape.len() < RATE {
            return capture.drain(&mut Recorder(scheduler, &mut self.tape));
        }
        let now = monotonic_nanos();
        let began = *self.began.get_or_insert_with(|| {
            capture.set_rate(10.0).unwrap_or_else(|error| tracing::warn!("{error:#}"));
            now
        });
        let due = ((now - began) as f64 / 1e9 * RATE as f64) as usize;
        let due = due.min(self.played + RATE / 4).min((WARM_UP_SECONDS + SECONDS) * RATE);
        for number in self.played..due {
            self.current.refill(&self.tape[number % self.tape.len()], now);
            scheduler.sample(&mut self.current, UserFrames::default());
        }
        self.played = due;
        capture.drain(scheduler)
    }
}

/// The samples that a second of CPU time takes through to `sink`, all threads and the symbolizer counted.
pub fn replay(options: Options, sink: impl Sink) -> Result<f64> {
    let (marks, marked) = mpsc::channel();
    let pipeline = Pipeline::start_with(options, sink, move |sampling| {
        let mut player = Player::default();
        sampling.run_with(|capture, scheduler| {
            let read_until = player.feed(capture, scheduler);
            let _ = marks.send((player.played, footprint::cpu_nanos()));
            read_until
        })
    })?;
    let mark = |seconds| marked.iter().find(|(played, _)| *played >= seconds * RATE).context("the replay has ended");
    let ((first, cpu_before), (last, _)) = (mark(WARM_UP_SECONDS)?, mark(WARM_UP_SECONDS + SECONDS)?);
    pipeline.handle().flush(ProfileType::CPU).blocking_recv()?;
    let cpu_seconds = (footprint::cpu_nanos() - cpu_before) as f64 / 1e9;
    pipeline.stop();
    Ok((last - first) as f64 / cpu_seconds)
}
