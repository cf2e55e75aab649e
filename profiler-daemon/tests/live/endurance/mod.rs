//! A daemon that is left on: its budgets, faults around it, and long churn.

mod budgets;
mod faults;
mod soak;

use crate::support::{Daemon, wait_for};

/// Waits until every sample that was taken is accounted for, and returns how many were taken and lost.
#[track_caller]
fn account(daemon: &Daemon) -> (f64, f64) {
    wait_for("taken = kept + lost", || {
        let metrics = daemon.metrics();
        let [taken, kept, lost] =
            ["taken_total", "total", "lost_total"].map(|name| metrics.sum(&format!("profilerd_samples_{name}")));
        (taken > 0.0 && taken == kept + lost).then_some((taken, lost))
    })
}
