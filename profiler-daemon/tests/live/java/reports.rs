//! Java frames in crash reports, OOM reports, thread dumps and wall time.

use serde_json::Value;

use super::{DEBIAN, Jdk};
use crate::support::{Cgroups, PROFILERD, wait_until};
use crate::waits::runs_through;

pub fn check_crash(home: &str) {
    let report = Jdk::with_shapes(home).record(&["--frequency", "19"], "-Dseconds=1 Shapes jni crash");
    report.assert_report(
        "SIGSEGV",
        &["Java_Shapes_faultInC", "Shapes.faultInC", "Shapes.crash at Shapes.java:", "JavaMain"],
    );
}

pub fn check_deadlock(home: &str) {
    let jdk = Jdk::with_shapes(home);
    let (jvm, chain) = (jdk.start("Shapes deadlock"), ["java.lang.Thread.run", "Shapes.takeBoth", "ObjectMonitor"]);
    wait_until("the deadlock", || jvm.stdout().contains("ready"));
    let dump = jdk.sandbox.shell(&format!("{PROFILERD} threads -p {} --no-daemon --json", jvm.pid()));
    let dump: Value = serde_json::from_str(&dump).unwrap();
    let threads = dump["threads"].as_array().unwrap();
    assert_eq!(threads.iter().filter(|thread| runs_through(&thread["frames"], &chain)).count(), 2, "{dump:#}");

    let wall = jdk.sandbox.daemon(&["--types=wall"]).next_stacks("type=wall", "Shapes.takeBoth");
    wall.expect_with("Shapes.takeBoth").assert_share(1.0, |stack| stack.runs_through(&chain));
}

#[test]
fn a_fault_in_a_native_method_has_its_java_callers() {
    check_crash(DEBIAN);
}

#[test]
fn the_signals_by_which_a_jvm_finds_an_overflow_are_no_crash() {
    let recording = Jdk::with_shapes(DEBIAN).record(&["--frequency", "199"], "-Xss256k -Dseconds=1 Shapes overflow");
    assert!(recording.status.success() && !recording.stderr.contains("SIGSEGV"));
    recording.stacks.assert_chain(&["Shapes.main", "Shapes.once", "Shapes.overflow", "Shapes.recurse"]);
}

#[test]
fn an_old_deadlock_shows_in_a_dump_and_in_wall_time() {
    check_deadlock(DEBIAN);
}

#[test]
fn a_victim_of_the_oom_killer_has_its_java_frames() {
    let (jdk, cgroups) = (Jdk::with_shapes(DEBIAN), Cgroups::with_memory_limit(256 << 20));
    let java = jdk.command("-XX:-UseContainerSupport -XX:+UseSerialGC -Xms2g -Xmn1g Shapes hog").join(" ");
    let script = format!("echo 0 >{}/cgroup.procs; exec {java}", cgroups.make("app"));
    let report = jdk.sandbox.record(&[], &["sh", "-ec", &script]);
    report.assert_report("was OOM-killed", &["Shapes.hog", "Shapes.once", "Shapes.main", "JavaMain"]);
}
