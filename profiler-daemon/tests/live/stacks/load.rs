//! The account of samples, and the daemon's state, under load.

use std::time::Instant;

use rustix::process::Signal;

use super::{assert_whole, build, build_chain, is_whole};
use crate::support::{Cgroups, Daemon, Sandbox, arch, wait_for, wait_until};

#[test]
fn every_sample_is_kept_or_counted_as_lost_when_the_daemon_is_stopped() {
    let sandbox = Sandbox::new();
    let (frames, lives) = (build(&sandbox, "frames", &[]), build(&sandbox, "lives", &[]));
    // `shallow` starts before the stop. Other tests fill the same side-band rings, and nothing can tell the mappings of
    // a process that both starts and ends while its records are lost.
    let script = format!("export MS=1500; ./shallow gated & read go <start; : >gate; {frames} down 2000; wait");
    sandbox.shell(&format!("mkfifo start gate; cp {lives} shallow"));
    let cgroups = Cgroups::new();
    let cgroup = cgroups.make("load");
    let daemon = sandbox.daemon(&["--frequency", "1999", "--cgroup", &cgroup]);
    let load = sandbox.spawn(sandbox.command("sh").args(["-c", &format!("echo 0 >{cgroup}/cgroup.procs; {script}")]));
    wait_until("the shallow process", || load.stdout().contains("ready"));
    daemon.stacks("");

    daemon.process.signal(Signal::STOP);
    sandbox.write("start", "go\n");
    load.finish().assert_success();
    daemon.process.signal(Signal::CONT);

    let (taken, lost) = wait_for("the queues to empty", || {
        // A query has the kernel's counters read. Until then the metrics are those from before the stop.
        daemon.stacks("");
        let metrics = daemon.metrics();
        let [taken, kept, lost] =
            ["taken_total", "total", "lost_total"].map(|name| metrics.sum(&format!("profilerd_samples_{name}")));
        (taken > 0.0 && taken == kept + lost).then_some((taken, lost))
    });
    assert!(lost > 0.0, "the ring did not overflow");
    let stacks = daemon.stacks("");
    assert_eq!(stacks.samples() as f64, taken - lost);
    // The deep stacks gave way first.
    assert_whole(&stacks.of("shallow"), &["main", "outer", "leaf"]);
    assert!(stacks.of("frames").with("[truncated: budget]").samples() > 0);
    assert!(daemon.process.stderr().contains("the ring is full"), "the loss is not in the log");
}

fn recorded_seconds(daemon: &Daemon) -> f64 {
    daemon.json("/api/v1/timeline?from=-1h")["recorded_seconds"].as_f64().unwrap()
}

#[test]
fn the_time_in_which_a_stopped_daemon_lost_all_samples_does_not_count_as_recorded() {
    let sandbox = Sandbox::new();
    let frames = build(&sandbox, "frames", &[]);
    let began = Instant::now();
    let daemon = sandbox.daemon(&["--frequency", "4999", "--cpu-budget", "100%"]);
    daemon.process.signal(Signal::STOP);
    sandbox.shell(&format!("MS=5000 {frames} down 2000"));
    daemon.process.signal(Signal::CONT);
    let recorded = recorded_seconds(&daemon);
    assert!(recorded < began.elapsed().as_secs_f64() - 2.5, "{recorded} s of {:?}", began.elapsed());
}

#[test]
fn samples_that_are_read_late_count_in_the_window_of_their_own_time() {
    let sandbox = Sandbox::new();
    let chain = build_chain(&sandbox, "early", &[]);
    let daemon = sandbox.daemon(&[]);
    daemon.process.signal(Signal::STOP);
    sandbox.shell(&chain);
    let window = || jiff::Timestamp::now().as_second() / 10;
    let last = window();
    wait_until("the next window", || window() > last);
    daemon.process.signal(Signal::CONT);
    let later = jiff::Timestamp::from_second((last + 1) * 10).unwrap();
    assert!(daemon.stacks("comm=early").samples() > 0);
    assert_eq!(daemon.stacks(&format!("comm=early&from={later}")).samples(), 0);
}

#[test]
fn stacks_whose_ids_collide_keep_their_own_frames() {
    let sandbox = Sandbox::new();
    let frames = build(&sandbox, "frames", &["-fno-omit-frame-pointer"]);
    let stacks =
        sandbox.record(&["--frequency", "4999"], &["env", "MS=600", &frames, "branches"]).stacks.expect_with("getppid");
    // A map is in use until it has given out 512 of its 2,048 ids. The chance that none of 512 stacks collide is e^-64.
    assert!(stacks.0.len() > 512 || crate::support::in_guest(), "only {} distinct stacks", stacks.0.len());
    let turns = |frames: &[String]| frames.iter().filter(|frame| matches!(frame.as_str(), "zero" | "one")).count();
    stacks.assert_share(0.99, |stack| is_whole(stack, &["main", "branches", "one"]) && turns(&stack.frames) == 17);
    assert!(stacks.with(arch::SYSTEM_CALL).samples() > 0);
    assert_eq!(stacks.with(&format!("{}clock_gettime", arch::SYSTEM_CALL_PREFIX)).samples(), 0);
}

#[test]
fn processes_that_have_gone_leave_nothing_behind() {
    let sandbox = Sandbox::new();
    let lives = build(&sandbox, "lives", &[]);
    let daemon = sandbox.daemon(&[]);
    sandbox.run(sandbox.command(&lives).args(["spawn", "1000", "true"])).assert_success();
    assert!(daemon.stacks("comm=true").samples() > 0);
    wait_until("the processes to be forgotten", || {
        let metrics = daemon.metrics();
        (1.0..=3.0).contains(&metrics.sum("profilerd_processes")) && metrics.sum("profilerd_waiting_bytes") == 0.0
    });
}

#[test]
fn mappings_are_read_again_after_their_records_were_lost() {
    let sandbox = Sandbox::new();
    let (lives, after) = (build(&sandbox, "lives", &[]), build_chain(&sandbox, "after", &["-no-pie"]));
    let daemon = sandbox.daemon(&[]);
    daemon.process.signal(Signal::STOP);
    // Each fills the side-band ring of the CPU that it is on, and the exec that follows goes unrecorded.
    let script = format!("MS=1 {lives} many-mappings; exec {after} 1000000");
    let running = sandbox.spawn(sandbox.command("taskset").args(["-c", "0", "sh", "-c", &script]));
    wait_until("the exec", || {
        std::fs::read_to_string(format!("/proc/{}/comm", running.outer_pid())).unwrap() == "after\n"
    });
    daemon.process.signal(Signal::CONT);
    assert_whole(&daemon.wait_for_stacks("comm=after", "leaf"), &["main", "after_outer", "leaf"]);
    assert!(daemon.metrics().sum("profilerd_sideband_losses_total") > 0.0);
}
