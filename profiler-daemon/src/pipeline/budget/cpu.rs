//! Chooses the sampling rate from what sampling has cost.
//!
//! Unspent budget is saved up, so a passing cost, such as a large binary's names, changes nothing. Once the savings
//! are gone the rate falls in proportion to the excess, and it rises again in the same way.

use std::sync::LazyLock;

use profiler_support::metrics;
use prometheus::{Gauge, IntCounter};

/// The savings, and the debt, are at most this many seconds' budget.
const SAVED_SECONDS: f64 = 30.0;
/// The share of the budget that is aimed at. The greatest debt lowers it by [`REPAYMENT`].
const AIM: f64 = 0.9;
const REPAYMENT: f64 = 0.4;
/// The least and the greatest factor of one step.
const STEP: (f64, f64) = (0.2, 2.0);
/// A smaller change is not worth restarting every CPU's timer.
const LEAST_CHANGE: f64 = 0.1;
/// Below this rate the daemon's fixed costs are all that is left, so it goes no lower whatever the budget.
const MIN_HERTZ: f64 = 5.0;

static TIMERS: LazyLock<Sampler> = LazyLock::new(|| Sampler {
    subject: "sampling",
    min_hertz: MIN_HERTZ,
    rate: metrics::real_gauge("sampling_frequency_hertz", "Samples a second on each busy CPU, after the CPU budget."),
    throttled: metrics::counter("cpu_throttled_seconds_total", "Time for which the CPU budget has held the rate down."),
});

/// What a budget holds down.
pub struct Sampler {
    /// Its name in the log.
    pub subject: &'static str,
    pub min_hertz: f64,
    pub rate: Gauge,
    pub throttled: IntCounter,
}

/// The controller.
pub struct CpuBudget {
    sampler: &'static Sampler,
    /// A share of all the host's CPUs.
    share: Option<f64>,
    full_rate: f64,
    rate: f64,
    /// In seconds' worth of budget. Below 0 it is a debt.
    savings: f64,
    /// Whether the log's last word is that the rate is held down. Near the budget, the rate dips every few seconds.
    is_reported: bool,
}

impl CpuBudget {
    pub fn new(share: Option<f64>, frequency: u32) -> Self {
        Self::of(&TIMERS, share, frequency)
    }

    pub(super) fn of(sampler: &'static Sampler, share: Option<f64>, frequency: u32) -> Self {
        let rate = frequency.into();
        sampler.rate.set(rate);
        Self { sampler, share, full_rate: rate, rate, savings: SAVED_SECONDS, is_reported: false }
    }

    pub(super) fn rate(&self) -> f64 {
        self.rate
    }

    /// Books `seconds` in which the daemon took the share `used` of the host. It returns the rate, if that changes.
    pub fn spend(&mut self, used: f64, seconds: f64) -> Option<f64> {
        let load = used / self.share?;
        if self.rate < self.full_rate {
            self.sampler.throttled.inc_by(seconds.round() as u64);
        }
        self.savings = (self.savings + (1.0 - load) * seconds).clamp(-SAVED_SECONDS, SAVED_SECONDS);
        if self.savings >= SAVED_SECONDS / 2.0 && self.rate == self.full_rate && std::mem::take(&mut self.is_reported) {
            tracing::info!("within the CPU budget again, and {} at {} Hz", self.sampler.subject, self.rate);
        }
        let aim = AIM + REPAYMENT * self.savings.min(0.0) / SAVED_SECONDS;
        let least = if self.savings > 0.0 { 1.0 } else { STEP.0 };
        let floor = self.sampler.min_hertz.min(self.full_rate);
        let rate = (self.rate * (aim / load.max(f64::MIN_POSITIVE)).clamp(least, STEP.1)).clamp(floor, self.full_rate);
        let is_worthwhile = (rate / self.rate - 1.0).abs() >= LEAST_CHANGE || rate == self.full_rate;
        if !is_worthwhile || rate == self.rate {
            return None;
        }
        if !std::mem::replace(&mut self.is_reported, true) {
            let subject = self.sampler.subject;
            tracing::info!("over the CPU budget, so {subject} slows down; samples are weighted to make up for it");
        }
        self.rate = rate;
        self.sampler.rate.set(rate);
        Some(rate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs for `seconds` on a host where the daemon takes `cost(rate)`, and returns the mean that it took.
    fn run(budget: &mut CpuBudget, seconds: u32, cost: impl Fn(f64) -> f64) -> f64 {
        let second = |_| {
            let used = cost(budget.rate);
            budget.spend(used, 1.0);
            used
        };
        (0..seconds).map(second).sum::<f64>() / f64::from(seconds)
    }

    #[test]
    fn the_rate_settles_within_the_budget_and_comes_back() {
        let mut budget = CpuBudget::new(Some(0.01), 999);
        let busy = |rate| 0.001 + rate * 1e-4;
        run(&mut budget, 10, busy);
        assert!((0.007..=0.01).contains(&run(&mut budget, 300, busy)));
        run(&mut budget, 5, |_| 0.001);
        assert_eq!(budget.rate, 999.0);
    }

    #[test]
    fn a_passing_cost_is_paid_from_the_savings() {
        let mut budget = CpuBudget::new(Some(0.01), 99);
        assert_eq!(budget.spend(0.25, 1.0), None);
        run(&mut budget, 60, |_| 0.003);
        assert_eq!(budget.spend(0.25, 1.0), None);
    }

    #[test]
    fn a_budget_that_cannot_be_met_still_leaves_samples() {
        let mut budget = CpuBudget::new(Some(1e-6), 99);
        run(&mut budget, 10, |_| 0.001);
        assert_eq!(budget.rate, MIN_HERTZ);
    }

    #[test]
    fn without_a_budget_the_rate_stays() {
        assert_eq!(CpuBudget::new(None, 99).spend(1.0, 100.0), None);
    }
}
