//! `cargo xtask fuzz`: builds the targets in `profiler-daemon/fuzz` with cargo-fuzz, and runs them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::shell::{self, Checked, cargo, step};
use crate::tools;

const CARGO_FUZZ: &str = "0.13.1";
const TARGETS: [&str; 6] = ["elf", "records", "runtimes", "symbols", "text", "unwind"];
/// What builds libFuzzer and the seeds.
const PACKAGES: &[&str] = &["binutils", "dwz", "g++", "gcc", "lld", "python3", "xz-utils"];
const TRIPLE: &str = "x86_64-unknown-linux-gnu";

#[derive(clap::Args)]
pub struct Options {
    /// Run only this one
    #[arg(value_parser = TARGETS)]
    target: Option<String>,
    /// How long each runs
    #[arg(long, default_value_t = 600, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
}

pub fn fuzz(options: &Options) -> Result<()> {
    let folder = shell::target_dir().join("fuzz");
    let cargo_fuzz = step("Installing cargo-fuzz", install)?;
    step("Building the targets", || {
        // The parsers have no `unsafe` for a sanitizer to check, and without one stable Rust will do.
        let mut build = Command::new(cargo_fuzz);
        build.args(["build", "--dev", "--debug-assertions", "--sanitizer", "none", "--target", TRIPLE]);
        build.args(["--fuzz-dir", "profiler-daemon/fuzz", "--target-dir"]).arg(&folder).args(&options.target);
        build.current_dir(shell::workspace()).run()
    })?;
    let chosen = TARGETS.into_iter().filter(|target| options.target.as_ref().is_none_or(|only| only == target));
    let failed: Vec<_> = chosen
        .filter(|target| {
            let ran = step(&format!("Fuzzing {target}"), || run(&folder, target, options.seconds));
            ran.inspect_err(|error| eprintln!("{error:#}")).is_err()
        })
        .collect();
    ensure!(failed.is_empty(), "{} failed: see the inputs in {}/findings", failed.join(", "), folder.display());
    Ok(())
}

fn install() -> Result<PathBuf> {
    tools::apt(PACKAGES)?;
    let root = shell::target_dir().join("tools/cargo-fuzz");
    let mut install = cargo(&["install", "--quiet", "--locked", "--debug", "cargo-fuzz", "--version", CARGO_FUZZ]);
    install.arg("--root").arg(&root).run()?;
    Ok(root.join("bin/cargo-fuzz"))
}

/// The corpus stays from one run to the next.
fn run(folder: &Path, target: &str, seconds: u32) -> Result<()> {
    let (corpus, findings) = (folder.join("corpus").join(target), folder.join("findings"));
    [&corpus, &findings].into_iter().try_for_each(fs::create_dir_all)?;
    let mut fuzzer = Command::new(folder.join(TRIPLE).join("debug").join(target));
    fuzzer.arg(format!("-max_total_time={seconds}")).arg(format!("-artifact_prefix={}/{target}-", findings.display()));
    fuzzer.args(["-timeout=60", "-print_final_stats=1"]).arg(&corpus).env("FUZZ_SEEDS", &corpus).run()
}
