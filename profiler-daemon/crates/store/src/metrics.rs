//! The metrics of each profile type's store.

use std::sync::LazyLock;

use profiler_model::ProfileType;
use profiler_support::metrics;
use prometheus::{IntCounter, IntGauge};

pub struct Metrics {
    pub on_disk: IntGauge,
    pub bytes: IntGauge,
    pub queue: IntGauge,
    pub windows: IntCounter,
    pub errors: IntCounter,
    pub corrupt_files: IntCounter,
    pub evicted_windows: IntCounter,
    pub thinned_windows: IntCounter,
    pub dropped_samples: IntCounter,
}

pub static DROPPED_CRASHES: LazyLock<IntCounter> = LazyLock::new(|| {
    metrics::counter("store_dropped_crashes_total", "Crash reports left out of history because the store was stalled.")
});

/// They appear at the first call.
pub fn of(profile_type: ProfileType) -> &'static Metrics {
    static CPU: LazyLock<Metrics> = LazyLock::new(|| Metrics::new("store"));
    static OFF_CPU: LazyLock<Metrics> = LazyLock::new(|| Metrics::new("off_cpu_store"));
    if profile_type == ProfileType::OFF_CPU { &OFF_CPU } else { &CPU }
}

impl Metrics {
    fn new(prefix: &str) -> Self {
        let gauge = |name, help| metrics::gauge(&format!("{prefix}_{name}"), help);
        let counter = |name, help| metrics::counter(&format!("{prefix}_{name}_total"), help);
        LazyLock::force(&DROPPED_CRASHES);
        Self {
            on_disk: gauge("on_disk", "1 while history reaches the disk, 0 while it is kept in memory."),
            bytes: gauge("size_bytes", "Size of the database that is being written."),
            queue: gauge("queue_length", "Slices and crash reports that wait for the store."),
            windows: counter("windows", "Windows written."),
            errors: counter("errors", "Failures to open or write the database."),
            corrupt_files: counter("corrupt_files", "Corrupt databases that were salvaged and set aside."),
            evicted_windows: counter(
                "evicted_windows",
                "Windows deleted before their time, to stay within the size limit.",
            ),
            thinned_windows: counter(
                "thinned_windows",
                "Windows that lost their full detail, to stay within the size limit.",
            ),
            dropped_samples: counter("dropped_samples", "Samples left out of history because the store was stalled."),
        }
    }
}
