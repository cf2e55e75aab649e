//! What off-CPU time costs the programs that switch most, beside `perf record -e sched:sched_switch`, and what sleeping
//! threads cost the daemon.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::daemon::Daemon;
use super::meter::{Meter, PROFILER, WORKLOAD};
use super::spread::Spread;
use super::standing::readings;
use crate::shell::Checked;

/// Each prints the time that it took.
const WORKLOADS: [&str; 3] = ["ping-pong-one-cpu", "ping-pong-two-cpus", "redis-unpipelined"];
/// A slowdown of a few percent takes many short turns to see, since the machine's own speed varies by more.
const TURNS_PER_ROUND: usize = 7;
const SLEEPERS: usize = 10_000;
/// So many sleepers are swept once in this many windows, so the cost is a mean over whole cycles.
const WINDOWS_PER_SWEEP: usize = 4;

fn time(meter: &Meter, cgroup: &str, script: &str) -> Result<f64> {
    meter.script(cgroup, script).run()?;
    Ok(fs::read_to_string(meter.path("time"))?.trim().parse()?)
}

/// The percent by which each of profilerd and perf slows a workload, in one turn. The first is of off-CPU time alone.
fn turn(meter: &Meter, profilerd: &Path, name: &str) -> Result<[f64; 2]> {
    let workload = format!("sh workload {name} >time");
    let under = |types| {
        let daemon = Daemon::start(meter, profilerd, &format!("--types {types} --off-cpu-budget off"))?;
        let taken = time(meter, WORKLOAD, &workload)?;
        daemon.stop().map(|()| taken)
    };
    // perf takes the tracepoint's id from tracefs, which is mounted in the meter's namespace only.
    let perf = format!(
        "mountpoint -q /sys/kernel/tracing || mount -t tracefs tracefs /sys/kernel/tracing
         perf record -q -N -B -e sched:sched_switch --call-graph dwarf -o /dev/null -- sh -ec '{}; {workload}'",
        meter.enter(WORKLOAD)
    );
    let (without, with) = (under("cpu")?, under("cpu,off-cpu")?);
    let (alone, under_perf) = (time(meter, WORKLOAD, &workload)?, time(meter, PROFILER, &perf)?);
    Ok([with / without, under_perf / alone].map(|ratio| 100.0 * (ratio - 1.0)))
}

/// The percent of a core and the MiB that the daemon takes.
fn standing(meter: &Meter, profilerd: &Path, flags: &str, rounds: usize) -> Result<[f64; 2]> {
    let daemon = Daemon::start(meter, profilerd, flags)?;
    let (cpu, memory) = readings(meter, rounds * WINDOWS_PER_SWEEP)?;
    daemon.stop().map(|()| [cpu.iter().sum::<f64>() / cpu.len() as f64, memory.median])
}

pub fn slowdown(profilerd: &Path, rounds: usize) -> Result<()> {
    let meter = Meter::new()?;
    meter.script(WORKLOAD, "sh workload prepare-waits").run()?;
    meter.stop_timing_ebpf()?;
    println!("| Workload | % slower with off-CPU time | % slower under perf |\n| --- | --- | --- |");
    for name in WORKLOADS {
        let turns = (0..rounds * TURNS_PER_ROUND).map(|_| turn(&meter, profilerd, name)).collect::<Result<Vec<_>>>()?;
        let [ours, perfs] = [0, 1].map(|column| turns.iter().map(|turn| turn[column]).collect::<Spread>());
        println!("| {name} | {ours:.1} | {perfs:.0} |");
    }
    Ok(())
}

pub fn sleepers(profilerd: &Path, rounds: usize) -> Result<()> {
    let meter = Meter::new()?;
    meter.script(WORKLOAD, "sh workload prepare-waits").run()?;
    let mut sleepers = meter.script(WORKLOAD, &format!("exec ./waits deadlock {SLEEPERS}")).spawn()?;
    let (without, with) =
        (standing(&meter, profilerd, "", rounds)?, standing(&meter, profilerd, "--types wall", rounds)?);
    println!("| {SLEEPERS} sleeping threads | % of one core | MiB |\n| --- | --- | --- |");
    for (title, [cpu, memory]) in [("CPU time only", without), ("With off-CPU time", with)] {
        println!("| {title} | {cpu:.3} | {memory:.0} |");
    }
    meter.stop(WORKLOAD)?;
    sleepers.wait()?;
    Ok(())
}
