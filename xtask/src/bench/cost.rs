//! What a named sample costs, beside `perf record --call-graph dwarf` and `perf script` in the same run.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::meter::{Meter, Usage};
use crate::shell::{self, Checked, as_root, is_root};
use crate::tools;

const PACKAGES: &[&str] = &["linux-perf", "python3", "redis-server", "redis-tools"];
const WORKLOADS: [&str; 4] = ["redis", "python", "rustc", "storm"];
const RATES: [u32; 2] = [99, 997];
const ROUNDS: usize = 3;
/// The outermost frames of whole stacks, as perf names them.
const ROOTS: [&str; 5] = ["_start", "_dl_start_user", "clone", "clone3", "start_thread"];

#[derive(Clone, Copy)]
enum Profiler {
    Profilerd,
    Perf,
}

#[derive(Clone, Copy, Default)]
struct Run {
    usage: Usage,
    samples: f64,
    complete: f64,
}

impl Profiler {
    /// perf is spared inlined frames and source lines, which profilerd works out and which would cost it far more.
    fn script(self, profilerd: &Path, rate: u32) -> String {
        match self {
            Self::Profilerd => format!(
                r#"'{}' record --frequency {rate} --format folded --output stacks -- "$@""#,
                profilerd.display()
            ),
            Self::Perf => format!(
                r#"perf record -q -N -B -e cpu-clock -F {rate} --call-graph dwarf,8192 -- "$@"
                   perf script --no-inline -F comm,ip,sym >stacks"#
            ),
        }
    }

    /// The number of samples, and of those that reach their root.
    fn count(self, stacks: &str) -> (f64, f64) {
        let judged: Vec<(f64, bool)> = match self {
            Self::Profilerd => {
                let lines = stacks.lines().filter_map(|line| line.rsplit_once(' '));
                lines.map(|(stack, count)| (count.parse().unwrap_or(0.0), !stack.contains(";[truncated"))).collect()
            }
            Self::Perf => {
                let roots = stacks.split("\n\n").filter_map(|sample| sample.split_whitespace().last());
                roots.map(|root| (1.0, ROOTS.iter().any(|name| root.ends_with(name)))).collect()
            }
        };
        (judged.iter().map(|it| it.0).sum(), judged.iter().filter(|it| it.1).map(|it| it.0).sum())
    }
}

/// The least, the median and the greatest.
fn spread(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    [values[0], values[values.len() / 2], values[values.len() - 1]]
}

fn show([least, median, greatest]: [f64; 3]) -> String {
    format!("{median:.0} ({least:.0} to {greatest:.0})")
}

pub fn run(profilerd: &Path) -> Result<()> {
    tools::apt(PACKAGES)?;
    if !is_root() {
        let keep = ["PATH", "HOME"].map(|name| format!("{name}={}", std::env::var(name).unwrap_or_default()));
        return as_root("env")
            .args(keep)
            .arg(std::env::current_exe()?)
            .args(["bench", "cost", "--profilerd"])
            .arg(profilerd)
            .run();
    }
    let (meter, scratch) = (Meter::new()?, tempfile::tempdir()?);
    println!(
        "| Workload | Profiler | µs a sample, 997 Hz | µs a further sample | Of that in eBPF | Complete | Peak MiB | Workload's CPU |"
    );
    println!("| --- | --- | --- | --- | --- | --- | --- | --- |");
    for name in WORKLOADS {
        let mut workload = Command::new("sh");
        workload.args(["-c", include_str!("workloads.sh"), "sh", name]).current_dir(&scratch);
        workload.env("PROGRAMS", shell::workspace().join("profiler-daemon/tests/programs"));
        let (mut alone, mut runs) = (Vec::new(), [[[Run::default(); RATES.len()]; ROUNDS]; 2]);
        for round in 0..ROUNDS {
            alone.push(meter.run(r#""$@""#, &mut workload)?.workload);
            for (index, rate) in RATES.into_iter().enumerate() {
                for (profiler, runs) in [Profiler::Profilerd, Profiler::Perf].into_iter().zip(&mut runs) {
                    let usage = meter.run(&profiler.script(profilerd, rate), &mut workload)?;
                    let (samples, complete) =
                        profiler.count(&String::from_utf8_lossy(&fs::read(scratch.path().join("stacks"))?));
                    runs[round][index] = Run { usage, samples, complete };
                }
            }
        }
        let alone = spread(alone.into_iter())[1];
        let each = |runs: &[[Run; 2]], figure: &dyn Fn(Run, Run) -> f64| {
            spread(runs.iter().map(|&[slow, fast]| figure(slow, fast)))
        };
        let whole = runs.each_ref().map(|runs| each(runs, &|_, fast| 1e6 * fast.usage.profiler / fast.samples));
        let further = |runs, cost: fn(Usage) -> f64| {
            each(runs, &|slow, fast| 1e6 * (cost(fast.usage) - cost(slow.usage)) / (fast.samples - slow.samples))
        };
        let marginal = runs.each_ref().map(|runs| further(runs, |usage| usage.profiler));
        for (index, (profiler, runs)) in ["profilerd", "perf"].into_iter().zip(&runs).enumerate() {
            println!(
                "| {name} | {profiler} | {} | {} | {:.1} | {:.1}% | {:.0} | {:+.1}% |",
                show(whole[index]),
                show(marginal[index]),
                further(runs, |usage| usage.ebpf)[1],
                each(runs, &|_, fast| 100.0 * fast.complete / fast.samples)[1],
                each(runs, &|_, fast| fast.usage.memory / f64::from(1 << 20))[2],
                each(runs, &|_, fast| 100.0 * (fast.usage.workload / alone - 1.0))[1],
            );
        }
        println!(
            "| {name} | ratio | {:.2} | {:.2} | | | | |",
            whole[0][1] / whole[1][1],
            marginal[0][1] / marginal[1][1]
        );
    }
    Ok(())
}
