//! The metrics of one destination. They exist only for those that are configured.

use std::sync::LazyLock;

use profiler_model::ProfileType;
use profiler_support::metrics::{counter_family, gauges};
use prometheus::{IntCounter, IntCounterVec, IntGauge, IntGaugeVec};

use super::protocol::Protocol;

const DESTINATION: &str = "destination";

static WINDOWS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter_family("push_windows_total", "Windows that have left a destination's queue.", &[DESTINATION, "outcome"])
});
static REQUESTS: LazyLock<IntCounterVec> =
    LazyLock::new(|| counter_family("push_requests_total", "Requests to a destination.", &[DESTINATION, "result"]));
static SAMPLES: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter_family("push_refused_samples_total", "Samples in the requests that were given up.", &[DESTINATION])
});
static BYTES: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter_family("push_sent_bytes_total", "Compressed bodies of the requests that were accepted.", &[DESTINATION])
});
static PENDING: LazyLock<IntGaugeVec> =
    LazyLock::new(|| gauges("push_pending_windows", "Closed windows that wait for a destination.", DESTINATION));
static LAG: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    gauges("push_lag_seconds", "From the start of the oldest window that waits to the end of the newest.", DESTINATION)
});

#[derive(Clone)]
pub struct Metrics {
    pub sent_windows: IntCounter,
    pub refused_windows: IntCounter,
    pub expired_windows: IntCounter,
    pub accepted_requests: IntCounter,
    pub refused_requests: IntCounter,
    pub failed_requests: IntCounter,
    pub refused_samples: IntCounter,
    pub sent_bytes: IntCounter,
    pub pending: IntGauge,
    pub lag: IntGauge,
}

impl Metrics {
    /// The label is the protocol, with any type but CPU time after it: `otlp/off-cpu`.
    pub fn of(protocol: Protocol, profile_type: ProfileType) -> Self {
        let of_type = format!("{protocol}/{}", profile_type.name);
        let name = if profile_type == ProfileType::CPU { protocol.as_str() } else { &of_type };
        Self {
            sent_windows: WINDOWS.with_label_values(&[name, "sent"]),
            refused_windows: WINDOWS.with_label_values(&[name, "refused"]),
            expired_windows: WINDOWS.with_label_values(&[name, "expired"]),
            accepted_requests: REQUESTS.with_label_values(&[name, "accepted"]),
            refused_requests: REQUESTS.with_label_values(&[name, "refused"]),
            failed_requests: REQUESTS.with_label_values(&[name, "failed"]),
            refused_samples: SAMPLES.with_label_values(&[name]),
            sent_bytes: BYTES.with_label_values(&[name]),
            pending: PENDING.with_label_values(&[name]),
            lag: LAG.with_label_values(&[name]),
        }
    }
}
