//! The samples' clock, `CLOCK_MONOTONIC`.

use jiff::{SignedDuration, Timestamp};

/// Now, on the samples' clock.
pub fn monotonic_nanos() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// What the wall clock, as it is set now, would have shown at `time`.
pub fn wall_time(time: u64) -> Timestamp {
    let (now, ago) = (Timestamp::now(), monotonic_nanos().wrapping_sub(time) as i64);
    now.saturating_sub(SignedDuration::from_nanos(ago)).unwrap_or(now)
}
