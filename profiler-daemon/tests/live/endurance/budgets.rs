//! The budgets for CPU time and for memory.

use super::account;
use crate::support::{Daemon, PROFILERD, Sandbox, wait_until};

fn rate(daemon: &Daemon) -> f64 {
    daemon.metrics().sum("profilerd_sampling_frequency_hertz")
}

#[test]
fn over_the_cpu_budget_the_rate_falls_and_cpu_time_stays_right() {
    let sandbox = Sandbox::new();
    let chain = sandbox.compile("stacks/chain.c", &[]);
    let share = format!("{}%", 2.0 / std::thread::available_parallelism().unwrap().get() as f64);
    let daemon = sandbox.daemon(&["--frequency", "9999", "--cpu-budget", &share]);
    let running = sandbox.spawn(sandbox.command(&chain).arg("12000"));
    wait_until("the rate to fall", || rate(&daemon) < 5000.0);
    running.finish().assert_success();

    let process = daemon.wait_for_process("comm=chain");
    let (seconds, samples) = (process["cpu_seconds"].as_f64().unwrap(), process["samples"].as_f64().unwrap());
    assert!((10.0..14.0).contains(&seconds) && samples < 0.8 * 9999.0 * seconds, "{process}");
    let counted = daemon.stacks("comm=chain").samples() as f64 / 9999.0;
    assert!((counted / seconds - 1.0).abs() < 0.01, "folded counts stand for {counted} s of {seconds}");
    assert!(daemon.metrics().sum("profilerd_cpu_throttled_seconds_total") > 0.0);
}

#[test]
fn the_rate_comes_back_when_the_load_has_gone() {
    let sandbox = Sandbox::new();
    let frames = sandbox.compile("stacks/frames.c", &[]);
    let share = format!("{}%", 3.0 / std::thread::available_parallelism().unwrap().get() as f64);
    let daemon = sandbox.daemon(&["--frequency", "999", "--cpu-budget", &share]);
    let deep = sandbox.spawn(sandbox.command(&frames).args(["down", "5000"]).env("MS", "1000000"));
    wait_until("the rate to fall", || rate(&daemon) < 999.0);
    drop(deep);
    wait_until("the rate to come back", || rate(&daemon) == 999.0);
}

#[test]
fn a_bad_budget_is_refused_with_the_cure() {
    let sandbox = Sandbox::new();
    for (flag, cure) in [("--cpu-budget=200%", "such as 1%"), ("--memory-budget=1M", "at least 32MiB")] {
        let finished = sandbox.run(sandbox.daemon_command(PROFILERD).args(["run", flag]));
        assert!(finished.status.code() == Some(2) && finished.stderr.contains(cure), "{finished:?}");
    }
}

#[test]
fn over_the_memory_budget_it_evicts_then_sheds_and_then_recovers() {
    let sandbox = Sandbox::new();
    let (generated, chain) = (sandbox.compile("stacks/generated.c", &[]), sandbox.compile("stacks/chain.c", &[]));
    let daemon = sandbox.daemon(&["--memory-budget", "32MiB"]);
    let hog = sandbox.spawn(sandbox.command(&generated).arg("many-names"));
    wait_until("samples to be shed", || {
        sandbox.shell(&format!("{chain} 20"));
        daemon.metrics().sum(r#"profilerd_samples_lost_total{reason="memory"}"#) > 0.0
    });
    assert!(daemon.metrics().sum("profilerd_memory_evictions_total") > 0.0);
    assert!(daemon.process.stderr().contains("--memory-budget"));

    sandbox.shell(&format!("rm /tmp/perf-{}.map", hog.pid()));
    drop(hog);
    wait_until("the shedding to end", || daemon.metrics().sum("profilerd_memory_shedding") == 0.0);
    sandbox.shell(&format!("cp {chain} after; ./after 300"));
    daemon.wait_for_stacks("comm=after", "leaf").assert_chain(&["main", "outer", "leaf"]);
    account(&daemon);
}
