//! What a language runtime costs: a sample beside a native one of the same depth, and the memory for its processes.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use super::daemon::Daemon;
use super::meter::{MIB, Meter, WORKLOAD};
use super::spread::Spread;
use crate::shell::Checked;
use crate::tools;

/// Each has a chain of 40 frames and a service in `workloads.sh`.
pub const RUNTIMES: [&str; 3] = ["java", "node", "dotnet"];
const RATES: [u32; 2] = [99, 997];
const WARM_UP: Duration = Duration::from_secs(4);
/// One window of the store.
const MEASURED: Duration = Duration::from_secs(10);
/// A service runs this long before the daemon starts, and then this long under it.
const SERVING: Duration = Duration::from_secs(45);

/// The CPU seconds of the daemon so far, and its samples.
fn reading(meter: &Meter, daemon: &Daemon<'_>) -> Result<[f64; 2]> {
    let samples = daemon.samples()?.0;
    Ok([meter.cpu()? + meter.ebpf(), samples])
}

/// The microseconds that a sample takes once its code is known.
fn sample_cost(meter: &Meter, profilerd: &Path, chain: &str, rate: u32) -> Result<f64> {
    let daemon = Daemon::start(meter, profilerd, &format!("--frequency {rate} --cpu-budget off"))?;
    meter.script(WORKLOAD, &format!("sh workload endless-{chain} &")).run()?;
    sleep(WARM_UP);
    let before = reading(meter, &daemon)?;
    sleep(MEASURED);
    let after = reading(meter, &daemon)?;
    meter.stop(WORKLOAD)?;
    daemon.stop().map(|()| 1e6 * (after[0] - before[0]) / (after[1] - before[1]))
}

/// Prints what a daemon with its default budgets takes beside `count` services, which together keep a core busy.
fn services(meter: &Meter, profilerd: &Path, runtime: &str, count: usize) -> Result<()> {
    meter.script(WORKLOAD, &format!("sh workload services-{runtime} {count}")).run()?;
    sleep(SERVING);
    let daemon = Daemon::start(meter, profilerd, "")?;
    let peak_memory = meter.watch(&mut meter.script(WORKLOAD, &format!("sleep {}", SERVING.as_secs())))?;
    let ((samples, complete), own) = (daemon.samples()?, daemon.metric("profilerd_runtime_cache_bytes")?);
    let before = reading(meter, &daemon)?[0];
    sleep(MEASURED);
    let share = (reading(meter, &daemon)?[0] - before) / MEASURED.as_secs_f64();
    println!(
        "| {runtime} | {count} | {:.0} | {:.1} | {:.2} | {:.0} | {:.1}% |",
        peak_memory / MIB,
        own / MIB,
        100.0 * share,
        daemon.rate()?,
        100.0 * complete / samples
    );
    meter.stop(WORKLOAD)?;
    daemon.stop()
}

/// Prints what a sample of each chain costs, beside one of the first.
fn sample_costs(meter: &Meter, profilerd: &Path, chains: &[&str], rounds: usize) -> Result<()> {
    println!("| Runtime | Hz | µs a sample | Ratio to {} |\n{}|", chains[0], "| --- ".repeat(4));
    for rate in RATES {
        let round = |_| chains.iter().map(|chain| sample_cost(meter, profilerd, chain, rate)).collect();
        let costs: Vec<Vec<f64>> = (0..rounds).map(round).collect::<Result<_>>()?;
        for (index, chain) in chains.iter().enumerate() {
            let own: Spread = costs.iter().map(|round| round[index]).collect();
            let ratio: Spread = costs.iter().map(|round| round[index] / round[0]).collect();
            println!("| {chain} | {rate} | {own} | {ratio:.2} |");
        }
    }
    Ok(())
}

/// The interpreters, beside CPython 3.11.
pub fn interpreters(profilerd: &Path, rounds: usize) -> Result<()> {
    tools::apt(&["php-cli", "ruby"])?;
    sample_costs(&Meter::new()?, profilerd, &["python", "ruby", "php", "perl"], rounds)
}

pub fn run(profilerd: &Path, runtimes: &[String], counts: &[usize], rounds: usize) -> Result<()> {
    let meter = Meter::new()?;
    let chains: Vec<_> = ["c"].into_iter().chain(runtimes.iter().map(String::as_str)).collect();
    chains.iter().try_for_each(|chain| meter.script(WORKLOAD, &format!("sh workload prepare-{chain}")).run())?;
    sample_costs(&meter, profilerd, &chains, rounds)?;
    println!(
        "\n| Runtime | Processes | Peak MiB | Of that, the runtime's | % of a core | Hz at the end | Complete |\n{}|",
        "| --- ".repeat(7)
    );
    for runtime in runtimes {
        counts.iter().filter(|&&count| count > 0).try_for_each(|&count| services(&meter, profilerd, runtime, count))?;
    }
    Ok(())
}
