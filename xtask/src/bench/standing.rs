//! What the daemon takes with its default settings, once it has settled, and how much the pipeline can carry.

use std::path::Path;
use std::process::Stdio;
use std::thread::{available_parallelism, sleep};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::daemon::Daemon;
use super::meter::{MIB, Meter, PROFILER, WORKLOAD};
use super::spread::Spread;
use crate::shell::Checked;

/// Long enough for the hot addresses to be named, and for an idle symbolizer to end.
const SETTLING: Duration = Duration::from_secs(40);
/// Each is a whole window, so it has one write to the store.
const READING: Duration = Duration::from_secs(10);

/// The percent of one core and the MiB that the profiler takes, in `count` readings.
pub fn readings(meter: &Meter, count: usize) -> Result<(Vec<f64>, Spread)> {
    sleep(SETTLING);
    let reading = |_| {
        let (before, began) = (meter.cpu()? + meter.ebpf(), Instant::now());
        sleep(READING);
        anyhow::Ok((
            100.0 * (meter.cpu()? + meter.ebpf() - before) / began.elapsed().as_secs_f64(),
            meter.memory() / MIB,
        ))
    };
    (0..count)
        .map(reading)
        .collect::<Result<Vec<_>>>()
        .map(|all| (all.iter().map(|it| it.0).collect(), all.iter().map(|it| it.1).collect()))
}

pub fn run(profilerd: &Path, rounds: usize) -> Result<()> {
    let (meter, cores) = (Meter::new()?, available_parallelism()?.get());
    println!("| Measure | Median (least to greatest) |\n| --- | --- |");
    let start_up = |_| {
        let daemon = Daemon::start(&meter, profilerd, "")?;
        let millis = 1e3 * daemon.start_up.as_secs_f64();
        daemon.stop().map(|()| millis)
    };
    println!("| From launch to sampling, ms | {} |", (0..3 * rounds).map(start_up).collect::<Result<Spread>>()?);

    let daemon = Daemon::start(&meter, profilerd, "")?;
    let (cpu, memory) = readings(&meter, rounds)?;
    println!("| Idle: % of one core | {:.3} |\n| Idle: MiB | {memory} |", cpu.into_iter().collect::<Spread>());

    let mut busy = meter.script(WORKLOAD, &format!("sh workload busy {cores}")).stderr(Stdio::null()).spawn()?;
    let (cpu, memory) = readings(&meter, rounds)?;
    let share: Spread = cpu.into_iter().map(|percent| percent / cores as f64).collect();
    println!("| All {cores} cores busy: % of the host | {share:.2} |\n| All cores busy: MiB | {memory} |");
    daemon.stop()?;

    let replay = format!("rm -rf data; exec '{}' replay data --frequency 9999 --log-level error", profilerd.display());
    let throughput = |_| anyhow::Ok(meter.script(PROFILER, &replay).stdout(Stdio::piped()).read()?.parse::<f64>()?);
    println!("| Replayed samples a CPU second | {} |", (0..rounds).map(throughput).collect::<Result<Spread>>()?);
    meter.stop(WORKLOAD)?;
    busy.wait()?;
    Ok(())
}
