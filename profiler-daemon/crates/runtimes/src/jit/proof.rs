//! Decides whether what was read of a runtime held at a sample's instant.
//!
//! Code is freed and classes are unloaded, and their addresses are used again. So all that a sample needs is read once
//! more after it. What was the same before and after the sample is proven.
//!
//! What is new has only the read after the sample, and what a process that has gone has left only the one before. Other
//! code in its place would hardly have a call at just the sample's address. But a look-alike would, such as a generated
//! class's, and that is watched for: once the runtime is seen to put one in another's place, only reads that are much closer
//! to the sample than that took are believed.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::plugin::ProcessReader;

/// So many of the things of one kind that were new to a job are looked at again by the next.
pub const MAX_WATCHED: usize = 64;
/// How long a replacement is remembered.
const MEMORY_NANOS: u64 = 60_000_000_000;
/// The quickest replacement that was seen may not be the quickest there is.
const MARGIN: u64 = 4;

/// The first and the last time at which something was read, with the same result.
pub struct Seen {
    first: u64,
    last: AtomicU64,
}

impl Seen {
    pub fn new(now: u64) -> Self {
        Self { first: now, last: now.into() }
    }

    /// What has just been read by a job that began at `now`. Samples since then are not covered.
    pub fn in_job(process: &dyn ProcessReader, now: u64) -> Self {
        Self { first: process.now().max(now), last: now.into() }
    }

    /// The same, with one more read.
    pub fn extended(&self, now: u64) -> Self {
        Self { first: self.first, last: now.into() }
    }

    pub fn first(&self) -> u64 {
        self.first
    }

    pub fn last(&self) -> u64 {
        self.last.load(Relaxed)
    }

    /// Whether it was read both before `time` and after.
    pub fn spans(&self, time: u64) -> bool {
        (self.first..=self.last()).contains(&time)
    }

    pub fn again(&self, now: u64) {
        self.last.store(now, Relaxed);
    }
}

/// The quickest recent replacement by a look-alike.
#[derive(Default)]
pub struct Replacements {
    /// When it was seen, and how long it can have taken.
    quickest: Option<(u64, u64)>,
}

impl Replacements {
    /// Notes that a look-alike has taken the place of `old`.
    pub fn note(&mut self, old: &Seen, now: u64) {
        let took = now.saturating_sub(old.last());
        self.quickest = match self.quickest_at(now) {
            Some(known) if took > MARGIN.saturating_mul(known) => self.quickest,
            known => Some((now, known.map_or(took, |known| known.min(took)))),
        };
    }

    /// Notes a replacement that may have taken no time. Then only what was read around a sample is believed.
    pub fn note_instant(&mut self, now: u64) {
        self.quickest = Some((now, 0));
    }

    fn quickest_at(&self, time: u64) -> Option<u64> {
        self.quickest.filter(|(seen, _)| time.saturating_sub(*seen) < MEMORY_NANOS).map(|(_, took)| took)
    }

    /// Whether what was `seen` may be taken to have held at `time`.
    pub fn allow(&self, seen: &Seen, time: u64) -> bool {
        let unwatched = seen.first.saturating_sub(time).max(time.saturating_sub(seen.last()));
        unwatched == 0 || self.quickest_at(time).is_none_or(|took| MARGIN.saturating_mul(unwatched) < took)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_quick_replacement_only_what_was_read_around_the_sample_counts() {
        let (mut replacements, seen) = (Replacements::default(), Seen::new(1000));
        seen.again(2000);
        let allowed = |replacements: &Replacements| [500, 990, 1500, 2500].map(|time| replacements.allow(&seen, time));
        assert_eq!(allowed(&replacements), [true; 4]);
        replacements.note(&Seen::new(0), 100);
        replacements.note(&Seen::new(0), 9000);
        assert_eq!(allowed(&replacements), [false, true, true, false]);
        assert!(replacements.allow(&Seen::new(2 * MEMORY_NANOS), MEMORY_NANOS + 100));
    }
}
