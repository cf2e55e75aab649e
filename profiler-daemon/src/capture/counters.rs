//! The account of samples: each one that the kernel takes is either kept or lost.

use std::sync::LazyLock;

use profiler_common::Counters;
use profiler_model::Outcome;
use profiler_support::metrics;
use prometheus::{Counter, IntCounter, IntCounterVec};

/// Why a sample is in no profile.
#[derive(Clone, Copy, Debug)]
pub enum Loss {
    /// The daemon had fallen behind the kernel.
    RingFull,
    /// Symbolization had fallen behind sampling.
    QueueFull,
    /// It was taken before its pod was known to be excluded.
    Excluded,
    /// The daemon was over its memory budget.
    Memory,
    /// It is a further piece of a wait whose stack was lost.
    NoStack,
    /// The kernel had no room to keep track of its thread's waits.
    TooManyThreads,
}

/// The last two are only of waits.
const WAIT_LOSSES: [&str; 6] = ["ring-full", "queue-full", "excluded", "memory", "no-stack", "too-many-threads"];
const LOSSES: &[&str] = WAIT_LOSSES.split_at(Loss::NoStack as usize).0;

static TAKEN: LazyLock<IntCounter> =
    LazyLock::new(|| metrics::counter("samples_taken_total", "Samples of selected tasks, counted in the kernel."));
static KEPT: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let outcomes = Outcome::ALL.map(Outcome::as_str);
    metrics::counters("samples_total", "Samples that reached a profile.", "outcome", &outcomes)
});
static LOST: LazyLock<IntCounterVec> =
    LazyLock::new(|| metrics::counters("samples_lost_total", "Samples that reached no profile.", "reason", LOSSES));
static CRASHES_LOST: LazyLock<IntCounter> =
    LazyLock::new(|| metrics::counter("crashes_lost_total", "Crashes for which there was no room in their ring."));
static EBPF_SECONDS: LazyLock<Counter> =
    LazyLock::new(|| metrics::real_counter("ebpf_seconds_total", "Time that the sampler has spent taking samples."));
static WAITS_LOST: LazyLock<IntCounterVec> = LazyLock::new(|| {
    metrics::counters("off_cpu_samples_lost_total", "Pieces of waits that reached no profile.", "reason", &WAIT_LOSSES)
});
static SWITCHES: LazyLock<IntCounter> =
    LazyLock::new(|| metrics::counter("context_switches_total", "Context switches that the hook for waits has seen."));
static WAIT_SECONDS: LazyLock<Counter> = LazyLock::new(|| {
    metrics::real_counter("off_cpu_ebpf_seconds_total", "An estimate of the time that this hook has run.")
});

/// What sampling has done so far.
#[derive(Clone, Copy, Default)]
pub struct Activity {
    /// The sums over all CPUs, as of their last reading.
    pub kernel: Counters,
    /// Stacks of waits that have been read.
    pub wait_samples: u64,
    /// Pieces of waits that came without one.
    pub further_pieces: u64,
}

/// The account so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    /// Counted in the kernel.
    pub taken: u64,
    /// In no profile.
    pub lost: u64,
    /// Pieces of waits that are in none.
    pub waits_lost: u64,
}

/// The account so far. The first call registers the metrics.
pub fn totals() -> Totals {
    LazyLock::force(&KEPT);
    let sum =
        |family: &IntCounterVec, reasons: &[&str]| reasons.iter().map(|it| family.with_label_values(&[it]).get()).sum();
    Totals { taken: TAKEN.get(), lost: sum(&LOST, LOSSES), waits_lost: sum(&WAITS_LOST, &WAIT_LOSSES) }
}

/// Books samples that reached a profile.
pub fn count_kept(outcome: Outcome, samples: u64) {
    KEPT.with_label_values(&[outcome.as_str()]).inc_by(samples);
}

/// Books samples that will reach none.
pub fn count_lost(reason: Loss, samples: u64) {
    LOST.with_label_values(&[LOSSES[reason as usize]]).inc_by(samples);
}

/// Books pieces of waits that will reach none.
pub fn count_lost_waits(reason: Loss, pieces: u64) {
    WAITS_LOST.with_label_values(&[WAIT_LOSSES[reason as usize]]).inc_by(pieces);
}

/// Books what the kernel has counted between two readings.
pub(super) fn count_kernel(before: Counters, after: Counters) {
    let fresh = |count: fn(Counters) -> u64| count(after).saturating_sub(count(before));
    TAKEN.inc_by(fresh(|it| it.taken));
    count_lost(Loss::RingFull, fresh(|it| it.lost));
    // The sampler does not log this itself. With aya-log's code in it, Linux 7's verifier takes three passes over it.
    if after.lost.checked_ilog2() > before.lost.checked_ilog2() {
        tracing::warn!("the ring is full: {} samples have been lost so far", after.lost);
    }
    EBPF_SECONDS.inc_by(fresh(|it| it.nanos) as f64 / 1e9);
    CRASHES_LOST.inc_by(fresh(|it| it.crashes_lost));
    SWITCHES.inc_by(fresh(|it| it.switches));
    WAIT_SECONDS.inc_by(fresh(|it| it.hook_nanos + it.wait_nanos) as f64 / 1e9);
    count_lost_waits(Loss::RingFull, fresh(|it| it.waits_lost));
    count_lost_waits(Loss::TooManyThreads, fresh(|it| it.waits_untracked));
}
