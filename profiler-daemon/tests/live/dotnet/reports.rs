//! .NET frames in crash reports, OOM reports, thread dumps and wall time.

use serde_json::Value;

use super::Sdk;
use crate::support::{Cgroups, PROFILERD, wait_until};
use crate::waits::runs_through;

/// Asserts that a printed report has these functions, innermost first.
#[track_caller]
fn assert_printed(report: &str, chain: &[&str]) {
    let mut frames = report.lines().filter(|line| line.trim_start().starts_with('#'));
    assert!(chain.iter().all(|link| frames.any(|frame| frame.contains(link))), "{chain:?} is not in\n{report}");
}

fn check_deadlock(sdk: &Sdk) {
    let (program, chain) = (sdk.start("", "1 Deadlock"), ["start_thread", "Demo.Shapes.TakeBoth", "pthread_cond"]);
    wait_until("the deadlock", || program.stdout().contains("ready"));
    let dump = sdk.sandbox.shell(&format!("{PROFILERD} threads -p {} --no-daemon --json", program.pid()));
    let dump: Value = serde_json::from_str(&dump).unwrap();
    let threads = dump["threads"].as_array().unwrap();
    assert_eq!(threads.iter().filter(|thread| runs_through(&thread["frames"], &chain)).count(), 2, "{dump:#}");

    let wall = sdk.sandbox.daemon(&["--types=wall"]).next_stacks("type=wall", chain[1]);
    wall.expect_with(chain[1]).assert_share(1.0, |stack| stack.runs_through(&chain));
}

fn check_oom(sdk: &Sdk) {
    let cgroups = Cgroups::with_memory_limit(256 << 20);
    // The report has the stack of the thread that crosses the limit, which must not be a background collector.
    let command = sdk.command("DOTNET_GCHeapHardLimit=0x80000000 DOTNET_gcConcurrent=0", "1 Hog");
    let script = format!("echo 0 >{}/cgroup.procs; exec {command}", cgroups.make("app"));
    let report = sdk.sandbox.record(&[], &["sh", "-ec", &script]).stderr;
    assert!(report.contains("was OOM-killed"), "{report}");
    assert_printed(&report, &["Demo.Shapes.Hog", "Demo.Shapes.Main", "coreclr_execute_assembly"]);
}

pub fn reports_dumps_and_wall_time_have_managed_frames(environment: &str) {
    let sdk = Sdk::with_shapes(environment);
    check_deadlock(&sdk);
    check_oom(&sdk);
    let report = sdk.record(&[], "", "0.5 Null Crash").stderr;
    assert!(report.contains("SIGSEGV"), "{report}");
    assert_printed(
        &report,
        &["fault_in_c", "Demo.Shapes.Crash at ./Shapes.cs:", "Demo.Shapes.Main", "coreclr_execute"],
    );
}
