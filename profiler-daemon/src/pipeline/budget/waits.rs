//! The CPU budget of off-CPU time. A longer period makes sampling cheaper, but the hook costs the same at every context
//! switch. When that alone is too much, it is detached for a while.

use std::sync::LazyLock;

use profiler_support::metrics;
use prometheus::IntCounter;

use super::cpu::{CpuBudget, Sampler};
use crate::pipeline::options::OffCpu;

/// The hook is detached once it has overspent by this many seconds' budget, and for this many seconds.
const OVERDRAFT_SECONDS: f64 = 10.0;
const DETACHED_SECONDS: f64 = 60.0;

static SAMPLER: LazyLock<Sampler> = LazyLock::new(|| Sampler {
    subject: "sampling of waits",
    // Totals stay right at any rate, and only shorter waits than this period blur.
    min_hertz: 0.2,
    rate: metrics::real_gauge("off_cpu_sampling_frequency_hertz", "Samples for each second of a thread's short waits."),
    throttled: metrics::counter(
        "off_cpu_throttled_seconds_total",
        "Time for which the budget has held that rate down.",
    ),
});
static DETACHED: LazyLock<IntCounter> = LazyLock::new(|| {
    metrics::counter(
        "off_cpu_detached_seconds_total",
        "Time in which waits were not sampled, as the hook cost too much.",
    )
});

/// What the budget asks for.
#[derive(Debug, PartialEq, Eq)]
pub enum WaitOrder {
    SetPeriod(u64),
    Detach,
    Attach,
}

pub struct WaitBudget {
    share: Option<f64>,
    rate: CpuBudget,
    /// What the hook has overspent, in seconds' worth of budget.
    overdraft: f64,
    /// The seconds until it is attached again.
    detached_for: Option<f64>,
}

impl WaitBudget {
    pub fn new(OffCpu { frequency, budget: share }: OffCpu) -> Self {
        LazyLock::force(&DETACHED);
        Self { share, rate: CpuBudget::of(&SAMPLER, share, frequency), overdraft: 0.0, detached_for: None }
    }

    pub fn period(&self) -> u64 {
        (1e9 / self.rate.rate()) as u64
    }

    /// Books `seconds` in which off-CPU time took the share `used` of the host, and the hook alone the share `hook`.
    pub fn spend(&mut self, used: f64, hook: f64, seconds: f64) -> Option<WaitOrder> {
        if let Some(left) = &mut self.detached_for {
            *left -= seconds;
            DETACHED.inc_by(seconds.round() as u64);
            return self.detached_for.take_if(|left| *left <= 0.0).map(|_| WaitOrder::Attach);
        }
        self.overdraft = (self.overdraft + (hook / self.share? - 1.0) * seconds).max(0.0);
        if self.overdraft > OVERDRAFT_SECONDS {
            (self.overdraft, self.detached_for) = (0.0, Some(DETACHED_SECONDS));
            tracing::info!(
                "context switches are too frequent for the off-CPU budget, so waits are not sampled for a minute"
            );
            return Some(WaitOrder::Detach);
        }
        self.rate.spend(used, seconds).map(|_| WaitOrder::SetPeriod(self.period()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn orders(budget: &mut WaitBudget, seconds: usize, used: f64, hook: f64) -> Vec<(usize, WaitOrder)> {
        (1..=seconds).filter_map(|second| Some((second, budget.spend(used, hook, 1.0)?))).collect()
    }

    #[test]
    fn a_hook_that_is_over_budget_alone_is_detached_for_a_minute() {
        let mut budget = WaitBudget::new(OffCpu { frequency: 19, budget: Some(0.01) });
        assert_eq!(orders(&mut budget, 64, 0.04, 0.04), [(4, WaitOrder::Detach), (64, WaitOrder::Attach)]);
    }

    #[test]
    fn costly_samples_lengthen_the_period_and_never_detach_it() {
        let mut budget = WaitBudget::new(OffCpu { frequency: 19, budget: Some(0.01) });
        assert!(orders(&mut budget, 100, 0.2, 0.009).iter().all(|(_, order)| matches!(order, WaitOrder::SetPeriod(_))));
        assert!(budget.period() > 4_000_000_000);
    }
}
