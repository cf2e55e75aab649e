//! Reports on processes that the OOM killer takes. Only a cgroup of the test's own runs out of memory.

use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;
use serde_json::Value;

use super::{ready, runs_through};
use crate::support::{Cgroups, Daemon, PROFILERD, PROGRAMS, Sandbox, wait_for};

const LIMIT: u64 = 64 << 20;
const ENTER: &str = r#"echo 0 >"$0/cgroup.procs" && exec "$@""#;

fn report(daemon: &Daemon, pid: u32) -> Value {
    let list = || daemon.json(&format!("/api/v1/crashes?pid={pid}"))["crashes"][0].clone();
    let listed = wait_for("the report", || Some(list()).filter(|it| !it.is_null()));
    assert_eq!((&listed["cause"], &listed["signal"]), (&"oom".into(), &"SIGKILL".into()));
    daemon.json(&format!("/api/v1/crashes/{}", listed["id"].as_str().unwrap()))
}

#[test]
fn a_victim_in_c_or_python_has_its_stack_memory_limit_and_last_seconds() {
    let (sandbox, cgroups) = (Sandbox::new(), Cgroups::with_memory_limit(LIMIT));
    let (c, script) = (sandbox.compile("waits/hog.c", &[]), format!("{PROGRAMS}/waits/hog.py"));
    let daemon = sandbox.daemon(&[]);
    for (command, outer) in [(&[&*c][..], "main"), (&["/usr/bin/python3", &script], "<module>")] {
        let hog = sandbox.spawn(sandbox.command("sh").args(["-c", ENTER, &cgroups.make("app")]).args(command));
        let pid = hog.pid();
        assert_eq!(hog.finish().status.signal(), Some(libc::SIGKILL));
        let report = report(&daemon, pid);
        let (oom, chain) = (&report["oom"], ["_start", outer, "fill"]);
        assert!(runs_through(&report["frames"], &chain), "{report:#}");
        assert!(
            runs_through(&oom["allocation"]["frames"], &[&chain[..], &["page_fault", "out_of_memory"]].concat()),
            "{oom:#}"
        );
        assert!(!oom["allocation"]["frames"][0]["name"].as_str().unwrap().contains("bpf"), "{oom:#}");
        assert!(oom["cgroup"].as_str().unwrap().starts_with(&cgroups.path()), "{oom:#}");
        assert_eq!((&oom["limit_cgroup"], &oom["limit_bytes"]), (&cgroups.path().into(), &LIMIT.into()));
        assert!((LIMIT * 8 / 10..LIMIT * 11 / 10).contains(&oom["anonymous_bytes"].as_u64().unwrap()), "{oom:#}");
        assert!(report["profile"]["stacks"].to_string().contains("warm_up"), "{report:#}");
    }
    assert_eq!(
        ["oom_kills_total", "crashes_total"].map(|it| daemon.metrics().sum(&format!("profilerd_{it}"))),
        [2.0, 0.0]
    );
}

#[test]
fn a_sleeping_victim_names_the_other_process_that_allocated_and_kill_9_leaves_nothing() {
    let (sandbox, cgroups) = (Sandbox::new(), Cgroups::with_memory_limit(LIMIT));
    let (program, cgroup) = (sandbox.compile("waits/hog.c", &[]), cgroups.make("app"));
    let daemon = sandbox.daemon(&[]);
    let [large, small] = ["45", "30"].map(|size| ready(&sandbox, &["sh", "-c", ENTER, &cgroup, &program, size]));
    let report = report(&daemon, large.pid());
    assert!(runs_through(&report["frames"], &["_start", "main", "hold"]), "{report:#}");
    let allocation = &report["oom"]["allocation"];
    assert!(allocation["pid"] == small.pid() && runs_through(&allocation["frames"], &["main", "fill"]), "{report:#}");

    small.signal(Signal::KILL);
    small.finish();
    daemon.stop().assert_success();
    let listed = sandbox.shell(&format!("{PROFILERD} crashes --file data/history.db"));
    assert!(listed.lines().count() == 3 && listed.contains(" 1  OOM "), "{listed}");
}

#[test]
fn record_prints_the_report() {
    let (sandbox, cgroups) = (Sandbox::new(), Cgroups::with_memory_limit(LIMIT));
    let program = sandbox.compile("waits/hog.c", &[]);
    let printed = sandbox.record(&[], &["sh", "-c", ENTER, &cgroups.make("app"), &program]).stderr;
    for part in
        ["was OOM-killed", "#0 fill at ", "was at its limit of 64.0 MiB", "The allocation that set it off, in hog"]
    {
        assert!(printed.contains(part), "{printed}");
    }
}
