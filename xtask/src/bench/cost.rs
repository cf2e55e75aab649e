//! What a named sample costs, beside `perf record --call-graph dwarf` and `perf script` in the same run.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::daemon::Daemon;
use super::meter::{MIB, Meter, PROFILER, WORKLOAD};
use super::spread::Spread;
use crate::shell::Checked;

/// The last two have stacks of the same depth, one in C and one mostly in Python.
pub const WORKLOADS: [&str; 7] = ["redis", "python", "python-json", "rustc", "storm", "c-chain", "python-chain"];
const RATES: [u32; 2] = [99, 997];
/// The outermost frames of whole stacks, as perf names them. It often stops at the caller of `main`, which loses nothing.
const ROOTS: [&str; 6] = ["_start", "_dl_start_user", "__libc_start_call_main", "clone", "clone3", "start_thread"];

#[derive(Clone, Copy)]
struct Run {
    /// CPU seconds of the profiler's processes and eBPF programs, from its launch until all samples are named.
    cpu: f64,
    ebpf: f64,
    peak_memory: f64,
    samples: f64,
    complete: f64,
    /// The workload's wall time.
    seconds: f64,
    /// CPU seconds for each sample when the workload runs again, so that most of its addresses are known.
    again: Option<f64>,
}

fn timed(name: &str) -> String {
    format!("date +%s.%N >times; sh workload {name}; date +%s.%N >>times")
}

fn seconds(meter: &Meter) -> Result<f64> {
    let times: Vec<f64> = fs::read_to_string(meter.path("times"))?.lines().map(str::parse).collect::<Result<_, _>>()?;
    Ok(times.last().unwrap_or(&f64::NAN) - times.first().unwrap_or(&f64::NAN))
}

fn under_profilerd(meter: &Meter, profilerd: &Path, name: &str, rate: u32) -> Result<Run> {
    let before = meter.cpu()?;
    let daemon = Daemon::start(meter, profilerd, &format!("--frequency {rate}"))?;
    let peak_memory = meter.watch(&mut meter.script(WORKLOAD, &timed(name)))?;
    let ((samples, complete), ebpf, peak_memory) = (daemon.samples()?, meter.ebpf(), peak_memory.max(meter.memory()));
    let (cpu, seconds, mut again) = (meter.cpu()? - before + ebpf, seconds(meter)?, None);
    if rate == RATES[1] {
        meter.script(WORKLOAD, &timed(name)).run()?;
        let further = daemon.samples()?.0 - samples;
        again = Some((meter.cpu()? - before + meter.ebpf() - cpu) / further);
    }
    daemon.stop()?;
    Ok(Run { cpu, ebpf, peak_memory, samples, complete, seconds, again })
}

/// perf is spared inlined frames and source lines, and the copying that it does in the interrupt is not counted.
fn under_perf(meter: &Meter, name: &str, rate: u32) -> Result<Run> {
    let script = format!(
        "perf record -q -N -B -e cpu-clock -F {rate} --call-graph dwarf,8192 -- sh -ec '{}; {}'
         perf script --no-inline -F comm,ip,sym >stacks 2>/dev/null; rm perf.data",
        meter.enter(WORKLOAD),
        timed(name),
    );
    let before = meter.cpu()?;
    let peak_memory = meter.watch(&mut meter.script(PROFILER, &script))?;
    let stacks = String::from_utf8_lossy(&fs::read(meter.path("stacks"))?).into_owned();
    let roots = || stacks.split("\n\n").filter_map(|sample| sample.split_whitespace().last());
    let complete = roots().filter(|root| ROOTS.iter().any(|name| root.ends_with(name))).count() as f64;
    let (cpu, samples) = (meter.cpu()? - before, roots().count() as f64);
    Ok(Run { cpu, ebpf: 0.0, peak_memory, samples, complete, seconds: seconds(meter)?, again: None })
}

/// Prints a profiler's row, and returns the medians of its three costs. Without caches, a run again costs what further samples do.
fn report(name: &str, profiler: &str, rounds: &[[Run; 2]], alone: &[f64]) -> [f64; 3] {
    let each =
        |figure: &dyn Fn(Run, Run) -> f64| rounds.iter().map(|&[slow, fast]| figure(slow, fast)).collect::<Spread>();
    let further =
        |cost: fn(Run) -> f64| each(&|slow, fast| 1e6 * (cost(fast) - cost(slow)) / (fast.samples - slow.samples));
    let slowdown = |rate: usize| -> Spread {
        rounds.iter().zip(alone).map(|(runs, alone)| 100.0 * (runs[rate].seconds / alone - 1.0)).collect()
    };
    let (marginal, whole) = (further(|run| run.cpu), each(&|_, fast| 1e6 * fast.cpu / fast.samples));
    let again: Option<Spread> = rounds.iter().map(|[_, fast]| Some(1e6 * fast.again?)).collect();
    let again_text = again.as_ref().map(Spread::to_string).unwrap_or_default();
    println!(
        "| {name} | {profiler} | {marginal} | {:.1} | {again_text} | {whole} | {:.1}% | {:.0} | {} | {} |",
        further(|run| run.ebpf).median,
        each(&|_, fast| 100.0 * fast.complete / fast.samples).median,
        each(&|_, fast| fast.peak_memory / MIB).greatest,
        slowdown(0),
        slowdown(1),
    );
    [marginal.median, again.map_or(marginal.median, |again| again.median), whole.median]
}

pub fn run(profilerd: &Path, workloads: &[String], rounds: usize) -> Result<()> {
    let meter = Meter::new()?;
    meter.script(WORKLOAD, "sh workload prepare-c").run()?;
    println!(
        "| Workload | Profiler | µs a further sample | Of that, eBPF | µs a sample, run again | µs a sample in all | Complete | Peak MiB \
         | % slower, 99 Hz | % slower, 997 Hz |\n{}|",
        "| --- ".repeat(10)
    );
    for name in workloads {
        let (mut alone, mut ours, mut perfs) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..rounds {
            meter.watch(&mut meter.script(WORKLOAD, &timed(name)))?;
            alone.push(seconds(&meter)?);
            let pair =
                |rate| anyhow::Ok((under_profilerd(&meter, profilerd, name, rate)?, under_perf(&meter, name, rate)?));
            let (slow, fast) = (pair(RATES[0])?, pair(RATES[1])?);
            ours.push([slow.0, fast.0]);
            perfs.push([slow.1, fast.1]);
        }
        let (ours, perfs) = (report(name, "profilerd", &ours, &alone), report(name, "perf", &perfs, &alone));
        let [further, again, whole] = [0, 1, 2].map(|cost| ours[cost] / perfs[cost]);
        println!("| {name} | **ratio** | **{further:.2}** | | **{again:.2}** | **{whole:.2}** | | | | |");
    }
    Ok(())
}
