//! Constructors for Prometheus metrics. Each stage declares its own, and all land in the default registry.
//!
//! Names and labels are constants, so a failure here is a bug that the first test run shows.

use prometheus::core::Collector;
use prometheus::{Counter, CounterVec, Gauge, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts};

fn options(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("profilerd")
}

fn register<M: Collector + Clone + 'static>(metric: prometheus::Result<M>) -> M {
    let metric = metric.expect("the metric's name and labels are valid");
    prometheus::register(Box::new(metric.clone())).expect("the metric is declared once");
    metric
}

/// Registers the counter `profilerd_<name>`.
pub fn counter(name: &str, help: &str) -> IntCounter {
    register(IntCounter::with_opts(options(name, help)))
}

/// Registers the gauge `profilerd_<name>`.
pub fn gauge(name: &str, help: &str) -> IntGauge {
    register(IntGauge::with_opts(options(name, help)))
}

/// Registers a counter of fractions, such as seconds.
pub fn real_counter(name: &str, help: &str) -> Counter {
    register(Counter::with_opts(options(name, help)))
}

/// Registers a gauge of fractions.
pub fn real_gauge(name: &str, help: &str) -> Gauge {
    register(Gauge::with_opts(options(name, help)))
}

/// Registers a counter with one label. Each of `values` starts at 0, so that `rate` sees its first increase.
pub fn counters(name: &str, help: &str, label: &str, values: &[&str]) -> IntCounterVec {
    let family = register(IntCounterVec::new(options(name, help), &[label]));
    for value in values {
        family.with_label_values(&[value]);
    }
    family
}

/// The same, of fractions.
pub fn real_counters(name: &str, help: &str, label: &str, values: &[&str]) -> CounterVec {
    let family = register(CounterVec::new(options(name, help), &[label]));
    values.iter().for_each(|value| _ = family.with_label_values(&[value]));
    family
}

/// Registers a counter whose series the caller makes.
pub fn counter_family(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    register(IntCounterVec::new(options(name, help), labels))
}

/// Registers a gauge with one label.
pub fn gauges(name: &str, help: &str, label: &str) -> IntGaugeVec {
    register(IntGaugeVec::new(options(name, help), &[label]))
}
