//! Spaces sweeps out where many threads sleep, since a sweep costs some microseconds for each of them.

use profiler_common::wait::{Wait, source};
use profiler_model::WINDOW;

/// For each so many waits that a sweep finds going on, one window ends without a sweep.
const WAITS_PER_SKIP: u64 = 2_500;
const MAX_SKIPS: u64 = 3;
/// A little more than a window, whose ends jitter on the samples' clock.
const SKIP_NANOS: u64 = WINDOW.as_nanos() as u64 * 11 / 10;

/// Running counts of the pieces of waits.
#[derive(Clone, Copy, Default)]
pub struct Pieces {
    swept: u64,
    ended: u64,
}

impl Pieces {
    pub fn add(&mut self, wait: &Wait) {
        *if wait.source == source::SWEEP { &mut self.swept } else { &mut self.ended } += 1;
    }
}

#[derive(Default)]
pub struct Cadence {
    /// The counts when the last sweep ended.
    at_sweep: Pieces,
    /// The waits that it found going on.
    going_on: u64,
}

impl Cadence {
    pub fn note_sweep(&mut self, pieces: Pieces) {
        (self.going_on, self.at_sweep) = (pieces.swept - self.at_sweep.swept, pieces);
    }

    /// How long after the last sweep a window may end without one. The pieces of ended waits stay in memory until the
    /// next, which is therefore not put off once they outnumber its own.
    pub fn pause(&self, pieces: Pieces) -> u64 {
        let is_cheap = pieces.ended - self.at_sweep.ended >= self.going_on;
        if is_cheap { 0 } else { (self.going_on / WAITS_PER_SKIP).min(MAX_SKIPS) * SKIP_NANOS }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_many_sleepers_with_few_ended_waits_put_a_sweep_off() {
        let skips = |going_on: u64, ended: u64| {
            let mut cadence = Cadence::default();
            cadence.note_sweep(Pieces { swept: 70_000, ended: 50_000 });
            let swept = 70_000 + going_on;
            cadence.note_sweep(Pieces { swept, ended: 90_000 });
            cadence.pause(Pieces { swept, ended: 90_000 + ended }) / SKIP_NANOS
        };
        assert_eq!([skips(2_000, 0), skips(3_000, 0), skips(100_000, 9_000), skips(10_000, 10_000)], [0, 1, 3, 0]);
    }
}
