//! JavaScript frames in crash reports, OOM reports, thread dumps and wall time.

use super::{HOST, record, shapes, with_addon};
use crate::support::{Cgroups, PROFILERD, Sandbox, wait_until};

pub fn check_crash(node: &str) {
    let recording = record(&with_addon(), "99", &shapes(node, "", "1 crash"));
    recording.assert_report("SIGSEGV", &["fault", "crash at ", "main at ", "node::Start"]);
}

#[test]
fn a_fault_in_an_addon_has_its_javascript_callers() {
    check_crash(HOST);
}

#[test]
fn a_victim_of_the_oom_killer_has_its_javascript_frames() {
    let cgroups = Cgroups::with_memory_limit(256 << 20);
    let script = format!("sh -c 'echo 0 >{}/cgroup.procs; exec {}'", cgroups.make("app"), shapes(HOST, "", "1 hog"));
    record(&Sandbox::new(), "499", &script).assert_report("was OOM-killed", &["hog at ", "main at ", "node::Start"]);
}

#[test]
fn an_old_wait_shows_in_a_dump_and_in_wall_time() {
    let sandbox = Sandbox::new();
    let node = sandbox.spawn(sandbox.command("sh").args(["-c", &format!("exec {}", shapes(HOST, "", "1 wait"))]));
    wait_until("the wait", || node.stdout().contains("ready"));
    let dump = sandbox.shell(&format!("{PROFILERD} threads -p {} --no-daemon", node.pid()));
    assert!(dump.contains("wait at ") && dump.contains("shapes.js:"), "{dump}");
    let wall = sandbox.daemon(&["--types=wall"]).next_stacks("type=wall", "wait");
    wall.expect_with("wait")
        .assert_share(1.0, |stack| stack.runs_through(&["node::Start", "main", "wait", "AtomicsWait"]));
}
