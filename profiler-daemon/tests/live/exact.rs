//! A stall of 300 ms in one thread, found by its time.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::support::{Folded, PROFILERD, Sandbox, tool};

/// The thread that stalled, and from when to when.
fn stall_in(output: &str) -> (u64, Timestamp, Timestamp) {
    let numbers: Vec<i64> = output.split_whitespace().map(|number| number.parse().unwrap()).collect();
    let time = |micros| Timestamp::from_microsecond(micros).unwrap();
    (numbers[0] as u64, time(numbers[1]), time(numbers[2]))
}

#[test]
fn an_exact_range_and_a_fine_timeline_show_a_stall_and_its_thread() {
    let sandbox = Sandbox::new();
    let (program, daemon) = (sandbox.compile("stacks/stall.c", &[]), sandbox.daemon(&[]));
    let (tid, from, to) = stall_in(&sandbox.shell(&program));

    let query = format!("{PROFILERD} query --server {} --comm stall --format folded", daemon.url);
    let during = Folded::parse(&sandbox.shell(&format!("{query} --exact --from {from} --to {to} 2>&1")));
    during.assert_chain(&["worker", "stall"]);
    assert_eq!(during.with("steady").samples(), 0);
    assert_eq!(during.with("stall").samples(), daemon.stacks("comm=stall").with("stall").samples());
    assert!(Folded::parse(&sandbox.shell(&format!("{query} --from {from} --to {to}"))).with("steady").samples() > 0);
    assert_eq!(Folded::parse(&sandbox.shell(&format!("{query} --tid {tid}"))).with("steady").samples(), 0);

    let timeline = daemon.json("/api/v1/timeline?comm=stall&from=-2m&step=0.1&group_by=tid");
    let groups = timeline["groups"].as_array().unwrap();
    let line = groups.iter().find(|group| group["name"].as_str() == Some(&tid.to_string())).unwrap();
    assert_eq!((groups.len(), &line["thread"], &timeline["widened"]), (2, &"stall".into(), &false.into()));
    let points = timeline["points"].as_array().unwrap().iter().zip(line["cpu_seconds"].as_array().unwrap());
    let busy = points.filter(|(_, seconds)| seconds.as_f64().unwrap() > 0.005);
    let busy: Vec<Timestamp> = busy.map(|(point, _)| point["time"].as_str().unwrap().parse().unwrap()).collect();
    assert!(busy.len() >= 3 && busy.iter().all(|&time| from - SignedDuration::from_millis(100) < time && time < to));
}

/// The times of a thread's samples that have `function`, in milliseconds since 1970.
fn times_in(profile: &Value, thread: &Value, function: &str) -> Vec<f64> {
    let cell = |table: &str, column: &str, row: u64| thread[table][column][row as usize].as_u64();
    let name = |stack| cell("funcTable", "name", cell("frameTable", "func", cell("stackTable", "frame", stack)?)?);
    let has_it = |row: &u64| {
        let mut stacks = std::iter::successors(cell("samples", "stack", *row), |&it| cell("stackTable", "prefix", it));
        stacks.any(|stack| thread["stringArray"][name(stack).unwrap() as usize] == function)
    };
    let start = profile["meta"]["startTime"].as_f64().unwrap();
    let rows = (0..thread["samples"]["length"].as_u64().unwrap()).filter(has_it);
    rows.map(|row| start + thread["samples"]["time"][row as usize].as_f64().unwrap()).collect()
}

#[test]
fn record_and_query_give_the_firefox_profiler_each_threads_samples_in_order() {
    let sandbox = Sandbox::new();
    let (program, daemon) = (sandbox.compile("stacks/stall.c", &[]), sandbox.daemon(&[]));
    let (tid, from, to) =
        stall_in(&sandbox.shell(&format!("{PROFILERD} record -o recorded.firefox.json -- {program}")));
    sandbox.shell(&format!("{PROFILERD} query --server {} --comm stall --format firefox -o queried", daemon.url));
    let [from, to] = [from, to].map(|time| time.as_microsecond() as f64 / 1e3);
    for file in ["recorded.firefox.json", "queried"] {
        let profile: Value = serde_json::from_slice(&std::fs::read(sandbox.path(file)).unwrap()).unwrap();
        let thread =
            |is_it: &dyn Fn(&Value) -> bool| profile["threads"].as_array().unwrap().iter().find(|it| is_it(it));
        let stalled = times_in(&profile, thread(&|it| it["tid"] == tid).unwrap(), "stall");
        assert!(stalled.len() >= 3 && stalled.is_sorted() && stalled.iter().all(|time| (from..to).contains(time)));
        let main = thread(&|it| it["isMainThread"] == true && it["processName"] == "stall");
        let steady = times_in(&profile, main.unwrap(), "steady");
        assert!(steady.is_sorted() && steady[0] < from && to < steady[steady.len() - 1], "{file}");
    }
}

#[test]
#[ignore = "needs the Firefox Profiler's command line"]
fn the_firefox_profiler_loads_a_recording() {
    let (sandbox, cli) = (Sandbox::new(), tool("firefox-profiler", "bin/profiler-cli"));
    let program = sandbox.compile("stacks/stall.c", &[]);
    let (tid, ..) = stall_in(&sandbox.shell(&format!("{PROFILERD} record -F 499 -f firefox -o profile -- {program}")));
    let ask = |arguments: &str| {
        let directory = cli.trim_end_matches("/profiler-cli");
        sandbox.shell(&format!("PATH={directory}:$PATH PROFILER_CLI_SESSION_DIR=$PWD/s profiler-cli {arguments}"))
    };
    ask("load profile");
    // A sample from before the exec adds a thread, so the numbers vary.
    let threads = ask("profile info");
    let listed = threads.lines().find(|line| line.contains(&format!("[tid {tid}]"))).expect(&threads);
    let tree = ask(&format!("thread samples-top-down --thread {}", listed.split_once(':').unwrap().0));
    assert!(
        tree.contains("stall!worker") && tree.contains(" stall [total: 100.0%") && !tree.contains("steady"),
        "{tree}"
    );
    ask("stop");
}
