//! Divides what the daemon costs between the budgets of CPU time and of off-CPU time.
//!
//! The eBPF programs time themselves. The daemon's threads work on both kinds of sample at once, so their time is divided
//! as the samples are.

use crate::capture::Activity;

/// A piece of a wait that comes without a stack costs about this part of a sample.
const PIECE: f64 = 1.0 / 16.0;

/// Nanoseconds of CPU time.
#[derive(Debug, PartialEq)]
pub struct Shares {
    pub cpu: f64,
    pub off_cpu: f64,
    /// The part of `off_cpu` that no lower rate would save.
    pub hook: f64,
}

impl Shares {
    /// Those between two readings, between which the daemon has spent `nanos`. That is negative after a refund.
    pub fn between(before: Activity, after: Activity, nanos: f64) -> Self {
        let fresh = |count: fn(Activity) -> u64| count(after).saturating_sub(count(before)) as f64;
        let waits = fresh(|it| it.wait_samples) + PIECE * fresh(|it| it.further_pieces);
        // What is no sample's doing stays with CPU time, whose budget has always paid for it.
        let of_waits = nanos * waits / (waits + fresh(|it| it.kernel.taken)).max(1.0);
        let hook = fresh(|it| it.kernel.hook_nanos);
        let off_cpu = of_waits + hook + fresh(|it| it.kernel.wait_nanos);
        Self { cpu: nanos - of_waits + fresh(|it| it.kernel.nanos), off_cpu, hook }
    }
}

#[cfg(test)]
mod tests {
    use profiler_common::Counters;

    use super::*;

    #[test]
    fn a_flood_of_waits_costs_the_cpu_budget_nothing() {
        let shares = |wait_samples: u64| {
            let kernel =
                Counters { taken: 100, nanos: 7, hook_nanos: 5, wait_nanos: wait_samples, ..Counters::default() };
            let after = Activity { kernel, wait_samples, further_pieces: 0 };
            Shares::between(Activity::default(), after, 20.0 * (100 + wait_samples) as f64)
        };
        assert_eq!(shares(0), Shares { cpu: 2_007.0, off_cpu: 5.0, hook: 5.0 });
        assert_eq!(shares(9_900), Shares { cpu: 2_007.0, off_cpu: 207_905.0, hook: 5.0 });
    }
}
