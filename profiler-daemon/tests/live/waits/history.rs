//! The daemon's off-CPU and wall time.

use rustix::process::Signal;

use super::deadlocks;
use crate::support::{Daemon, PROFILERD, Sandbox, wait_for, wait_until};

fn seconds(daemon: &Daemon, query: &str, field: &str) -> (f64, f64) {
    let answer = daemon.json(&format!("/api/v1/processes?{query}"));
    (answer["total"][field].as_f64().unwrap(), answer["recorded_seconds"].as_f64().unwrap())
}

#[test]
fn deadlocks_older_than_the_daemon_fill_every_window_and_outlast_a_restart() {
    let sandbox = Sandbox::new();
    let [c, python] = deadlocks(&sandbox, "3");
    // Totals are right to within a period, which on an emulated CPU the budget would make seconds long.
    let daemon = sandbox.daemon(&["--types=wall", "--off-cpu-budget=off"]);
    let of_python = format!("type=wall&pid={}", python.pid());
    wait_until("a whole window", || seconds(&daemon, &of_python, "wall_seconds").1 > 11.0);
    for (process, threads) in [(&c, 6.0), (&python, 3.0)] {
        let stacks = daemon.stacks(&format!("type=wall&pid={}", process.pid()));
        for function in ["deposit", "withdraw"] {
            let chain = [function, "take_both", "futex", "[sleeping]"];
            let own = stacks.expect_with(function);
            own.assert_share(1.0, |stack| stack.runs_through(&chain));
            assert!((own.samples() as f64 * threads / stacks.samples() as f64 - 1.0).abs() < 0.02, "{stacks:?}");
        }
    }
    let timeline = daemon.json(&format!("/api/v1/timeline?from=-1m&exact=true&step=1&{of_python}"));
    for point in timeline["points"].as_array().unwrap() {
        let [wall, recorded] = ["wall_seconds", "recorded_seconds"].map(|field| point[field].as_f64().unwrap());
        assert!((wall - 3.0 * recorded).abs() < 0.01, "{point}");
    }

    // Only the main thread of the C program ever runs.
    let hidden = daemon.json(&format!("/api/v1/processes?type=wall&idle=hide&pid={}&pid={}", c.pid(), python.pid()));
    assert_eq!((&hidden["idle_threads"], hidden["processes"].as_array().unwrap().len()), (&8.into(), 1));
    daemon.stacks(&format!("type=off-cpu&idle=hide&pid={}", c.pid())).assert_share(1.0, |stack| stack.has(&["tick"]));
    let top = sandbox.shell(&format!("{PROFILERD} top --server {} --type wall --pid {}", daemon.url, c.pid()));
    assert!(top.contains("THREADS") && top.contains("5 idle threads are hidden"), "{top}");

    let before = seconds(&daemon, &of_python, "wall_seconds").1;
    daemon.stop().assert_success();
    let files = "--file data/history.db --file data/off-cpu/history.db";
    assert!(sandbox.shell(&format!("{PROFILERD} query {files} --type wall -f folded")).contains("deposit;take_both"));
    let (wall, recorded) = seconds(&sandbox.daemon(&["--types=wall"]), &of_python, "wall_seconds");
    assert!(recorded > before && (wall / recorded - 3.0).abs() < 0.001, "{wall} s in {recorded} s");
}

#[test]
fn a_stopped_process_waits_and_one_that_is_not_selected_is_in_no_answer() {
    let sandbox = Sandbox::new();
    let spin = sandbox.compile("spin.c", &[]);
    let [chosen, other] = [(); 2].map(|()| sandbox.spawn(&mut sandbox.command(&spin)));
    let daemon = sandbox.daemon(&["--types=wall", "--pid", &chosen.pid().to_string()]);
    daemon.wait_for_stacks("", "leaf");
    [&chosen, &other].into_iter().for_each(|process| process.signal(Signal::STOP));
    let stopped = wait_for("a recording of the stop", || {
        Some(daemon.next_stacks("type=off-cpu", "[sleeping]")).filter(|it| it.with("[sleeping]").samples() > 900_000)
    });
    stopped.assert_share(0.99, |stack| stack.runs_through(&["_start", "main", "do_signal_stop"]));
    assert_eq!(daemon.wait_for_process("type=wall")["pid"], chosen.pid());
}

#[test]
fn a_hook_that_is_over_its_budget_is_detached_and_that_time_is_not_sampled() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("waits/waits.c", &[]);
    let daemon = sandbox.daemon(&["--types=wall", "--off-cpu-budget=0.001%"]);
    let _switching = sandbox.spawn(sandbox.command(&program).args(["ping-pong", "2000000000"]));
    wait_until("the hook to be detached", || daemon.metrics().sum("profilerd_off_cpu_detached_seconds_total") >= 3.0);
    let recorded = |profile_type| daemon.json(&format!("/api/v1/processes?from=-1s&exact=true&type={profile_type}"));
    assert_eq!(["off-cpu", "wall"].map(|it| recorded(it)["recorded_seconds"].as_f64().unwrap()), [0.0; 2]);
    assert!(recorded("cpu")["total"]["samples"].as_u64().unwrap() > 0);
    assert_eq!(daemon.metrics().sum("profilerd_sampling_frequency_hertz"), 499.0);
}

#[test]
fn a_type_that_is_unknown_or_not_collected_is_refused_by_name() {
    let sandbox = Sandbox::new();
    let refusal = |arguments: &[&str]| {
        let finished = sandbox.run(sandbox.daemon_command(PROFILERD).args(arguments));
        assert!(!finished.status.success());
        finished.stderr
    };
    assert!(refusal(&["record", "--type=heap", "true"]).contains("unknown profile type; use cpu, off-cpu or wall"));
    let pushing = ["run", "--push-types=off-cpu", "--push-otlp=http://127.0.0.1:1"];
    assert!(refusal(&pushing).contains("off-cpu is to be pushed, but is not being collected"));
    for (collected, asked) in [("cpu", "wall"), ("off-cpu", "cpu")] {
        let daemon = sandbox.daemon(&["--types", collected]);
        let message = refusal(&["top", "--server", &daemon.url, "--type", asked]);
        assert!(message.contains(&format!("{asked} is not being collected, only {collected}")), "{message}");
        daemon.stop().assert_success();
    }
}
