//! `profilerd threads`, and its route.

use serde_json::Value;

use super::{deadlocks, ready, runs_through};
use crate::support::{PROFILERD, Process, Sandbox};

fn count(dump: &Value, state: &str, chain: &[&str]) -> usize {
    let threads = dump["threads"].as_array().unwrap().iter();
    threads.filter(|thread| thread["state"] == state && runs_through(&thread["frames"], chain)).count()
}

/// How often each thread but the first has left a CPU. A signal or a stop would add to that.
fn switches(process: &Process) -> Vec<String> {
    let threads = std::fs::read_dir(format!("/proc/{}/task", process.outer_pid())).unwrap().flatten().skip(1);
    let status = threads.map(|thread| std::fs::read_to_string(thread.path().join("status")).unwrap());
    status.map(|text| text.lines().filter(|line| line.contains("ctxt_switches")).collect()).collect()
}

#[test]
fn old_deadlocks_in_c_and_python_show_with_a_daemon_or_without_and_no_thread_is_woken() {
    let sandbox = Sandbox::new();
    let processes = deadlocks(&sandbox, "4");
    let daemon = sandbox.daemon(&[]);
    let before = processes.each_ref().map(switches);
    for source in ["--no-daemon".to_owned(), format!("--server={}", daemon.url)] {
        let threads = |process: &Process, flags| {
            sandbox.shell(&format!("{PROFILERD} threads -p {} {source} {flags}", process.pid()))
        };
        for process in &processes {
            let dump: Value = serde_json::from_str(&threads(process, "--json")).unwrap();
            for function in ["deposit", "withdraw"] {
                assert_eq!(count(&dump, "sleeping", &[function, "take_both", "futex"]), 1, "{dump:#}");
            }
        }
        let text = threads(&processes[0], "");
        assert!(text.contains(": 7 threads, ") && text.contains("\n4 threads sleeping: "), "{text}");
        assert_eq!(text.matches(" idle at ").count(), 1, "{text}");
        assert!(threads(&processes[1], "--interpreter=hide").contains("deadlock.py:11"));
    }
    assert_eq!(processes.each_ref().map(switches), before);
}

#[test]
fn ten_thousand_threads_and_one_that_runs_get_a_whole_answer() {
    let sandbox = Sandbox::new();
    let process = ready(&sandbox, &[&sandbox.compile("waits/waits.c", &[]), "deadlock-and-spin", "10000"]);
    let daemon = sandbox.daemon(&["--types=wall"]);
    let dump = daemon.json(&format!("/api/v1/threads?pid={}", process.pid()));
    assert_eq!(dump["threads"].as_array().unwrap().len(), 10_003);
    let of_any_state =
        |chain| ["running", "runnable", "sleeping"].map(|state| count(&dump, state, chain)).iter().sum::<usize>();
    assert_eq!((of_any_state(&["start_thread", "idle"]), of_any_state(&["_start", "main", "spin"])), (10_000, 1));
    assert_eq!(count(&dump, "sleeping", &["spin"]), 0);

    let wall = daemon.next_stacks("type=wall&comm=waits", "idle");
    wall.expect_with("idle").assert_share(1.0, |stack| stack.runs_through(&["start_thread", "idle"]));
    assert_eq!(daemon.metrics().sum("profilerd_off_cpu_samples_lost_total"), 0.0);
    assert!(daemon.metrics().sum(r#"profilerd_process_resident_memory_bytes{process="daemon"}"#) < 150e6);
}

#[test]
fn a_pid_that_is_gone_a_thread_or_not_selected_is_refused_by_its_cause() {
    let sandbox = Sandbox::new();
    let [c, python] = deadlocks(&sandbox, "0");
    let daemon = sandbox.daemon(&["--pid", &python.pid().to_string()]);
    let gone = sandbox.shell("echo $$").trim().parse().unwrap();
    for (pid, cause) in
        [(gone, "no process has PID"), (c.pid() + 1, "is a thread of process"), (c.pid(), "is not selected")]
    {
        let (status, body) = daemon.request(&format!("/api/v1/threads?pid={pid}"));
        assert!(status == 404 && String::from_utf8_lossy(&body).contains(cause), "{pid}: {status}");
        let arguments = ["threads", "--server", &daemon.url, "-p", &pid.to_string()];
        assert!(sandbox.run(sandbox.command(PROFILERD).args(arguments)).stderr.contains(cause));
    }
    assert_eq!(daemon.request("/api/v1/threads").0, 400);
}
