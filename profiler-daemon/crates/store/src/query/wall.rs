//! The time in which wall time is known: that in which waits were sampled.
//!
//! CPU time from outside it would pass for all that its threads did. It is left out: sample by sample where a window still
//! has those, and otherwise in proportion.

use profiler_model::Count;

use crate::db::catalog::Header;

/// The two stores end their open windows some milliseconds apart, so a window that is covered this well is whole.
const WHOLE: f64 = 0.98;

/// The windows of off-CPU time, by their starts.
pub struct Sampled(Vec<Header>);

impl Sampled {
    pub fn new<'a>(windows: impl Iterator<Item = &'a Header>) -> Self {
        let mut windows: Vec<Header> = windows.copied().collect();
        windows.sort_unstable_by_key(|window| window.start);
        Self(windows)
    }

    fn overlapping(&self, from: i64, to: i64) -> impl Iterator<Item = &Header> {
        let before = self.0.partition_point(|window| window.start < to);
        self.0[..before].iter().rev().take_while(move |window| window.end > from)
    }

    pub fn has(&self, time: i64) -> bool {
        self.overlapping(time, time + 1).next().is_some()
    }

    /// The share of a window or a summary of CPU time that lies in it.
    pub fn share_of(&self, cpu: &Header) -> f64 {
        let covered = self.overlapping(cpu.start, cpu.end).map(|window| {
            let overlap = window.end.min(cpu.end) - window.start.max(cpu.start);
            overlap as f64 * window.recorded as f64 / (window.end - window.start).max(1) as f64
        });
        Some(covered.sum::<f64>() / cpu.recorded.max(1) as f64).filter(|&share| share < WHOLE).unwrap_or(1.0)
    }
}

/// That share of a count's value.
pub fn scaled(count: Count, share: f64) -> Count {
    if share < 1.0 { Count { value: (count.value as f64 * share) as u64, ..count } } else { count }
}
