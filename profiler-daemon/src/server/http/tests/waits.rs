//! Off-CPU and wall time in every kind of answer.

use profiler_export::import;
use profiler_model::examples::{process, timed, waiting};

use super::*;

/// Thread 1 works for 1 s of each window, and waits for the rest but 1 s of it. Thread 2 sleeps all along, and so does
/// thread 3, which has a name of its own.
pub(super) fn write_waits(daemon: &Daemon, start: i64) {
    let (app, from) = (process(1, "app"), start * 1_000);
    daemon.add_window(start, vec![timed(&app, "main;work", 1, (from..from + 1_000).step_by(10))]);
    let stacks = vec![
        waiting(&app, "main;query;k:futex_wait;[sleeping]", 1, from + 1_000..from + 9_000),
        waiting(&app, "main;work;[runnable]", 1, from + 9_000..from + 10_000),
        waiting(&app, "pool;k:futex_wait;[sleeping]", 2, from..from + 10_000),
        StackCount { thread: "timer".into(), ..waiting(&app, "timer;[sleeping]", 3, from..from + 10_000) },
    ];
    daemon.off_cpu.add_slice(Slice {
        profile_type: ProfileType::OFF_CPU,
        start: at(start),
        end: at(start + 10),
        stacks,
    });
}

fn daemon() -> Daemon {
    let daemon = Daemon::start();
    [0, 10].into_iter().for_each(|start| write_waits(&daemon, start));
    daemon
}

const BUSY: &str =
    "app;main;query;futex_wait_[k];[sleeping] 16000000\napp;main;work 2000000\napp;main;work;[runnable] 2000000\n";

#[test]
fn wall_time_is_the_sum_in_microseconds_and_cpu_stays_the_default() {
    let daemon = daemon();
    assert_eq!(daemon.text("/api/v1/profile?from=@0&to=@20&format=folded"), "app;main;work 200\n");
    assert_eq!(daemon.text("/api/v1/profile?from=@0&to=@20&format=folded&type=wall&tid=1"), BUSY);
    for (name, field, seconds) in [("off-cpu", "off_cpu_seconds", 58.0), ("wall", "wall_seconds", 60.0)] {
        let answer = daemon.json(&format!("/api/v1/processes?from=@0&to=@20&type={name}"));
        assert_eq!((&answer["total"][field], &answer["recorded_seconds"]), (&seconds.into(), &20.0.into()));
    }
    let lines = daemon.json("/api/v1/lines?from=@0&to=@20&type=wall&function=work");
    assert_eq!((&lines["self_seconds"], &lines["total_seconds"]), (&2.0.into(), &4.0.into()));
    assert!(daemon.get("/api/v1/profile?type=heap").1.contains("unknown profile type"));
}

#[test]
fn an_exact_range_and_a_fine_timeline_cut_a_wait() {
    let daemon = daemon();
    let folded = daemon.text("/api/v1/profile?from=@8&to=@13&exact=true&format=folded&type=off-cpu&tid=1");
    assert_eq!(folded, "app;main;query;futex_wait_[k];[sleeping] 3000000\napp;main;work;[runnable] 1000000\n");
    let timeline = daemon.json("/api/v1/timeline?from=@8&to=@13&exact=true&step=1&type=wall");
    let points = timeline["points"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(points.map(|it| (it["wall_seconds"].as_f64(), it["recorded_seconds"].as_f64()))),
        [(Some(3.0), Some(1.0)); 5]
    );
}

#[test]
fn threads_that_never_ran_are_hidden_by_id_while_that_is_known_and_then_by_name() {
    let daemon = daemon();
    let hiding = "from=@0&to=@20&type=wall&idle=hide";
    assert_eq!(daemon.text(&format!("/api/v1/profile?{hiding}&format=folded")), BUSY);
    let flame = daemon.json(&format!("/api/v1/flamegraph?{hiding}"));
    assert_eq!(flame["warnings"][0], "2 idle threads are hidden, which never ran in this range.");

    // The time between two runs ages what the earlier one wrote.
    let daemon = daemon.restart();
    write_waits(&daemon, 3_600);
    let groups = daemon.json(&format!("/api/v1/groups?{hiding}&group_by=thread"));
    assert_eq!((&groups["idle_threads"], &groups["total"]["wall_seconds"]), (&1.into(), &40.0.into()));
}

#[test]
fn cpu_time_from_when_waits_were_not_sampled_is_no_wall_time() {
    let (daemon, app) = (daemon(), process(1, "app"));
    for start in [20, 30] {
        daemon.add_window(start, vec![timed(&app, "main;spin", 1, (start * 1_000..(start + 10) * 1_000).step_by(10))]);
    }
    daemon.off_cpu.add_slice(Slice { profile_type: ProfileType::OFF_CPU, start: at(20), end: at(22), stacks: vec![] });
    let check = |daemon: &Daemon| {
        let answer = daemon.json("/api/v1/processes?from=@0&to=@40&type=wall");
        assert_eq!((&answer["total"]["wall_seconds"], &answer["recorded_seconds"]), (&62.0.into(), &22.0.into()));
        assert!(daemon.text("/api/v1/profile?from=@0&to=@40&type=wall&format=folded").contains(
            "main;spin 2000000
"
        ));
    };
    check(&daemon);
    // The same once the single samples have aged out.
    let daemon = daemon.restart();
    write_waits(&daemon, 3_600);
    check(&daemon);
}

#[test]
fn a_saved_wall_profile_opens_as_one_with_both_of_its_parts() {
    let daemon = daemon();
    for format in ["pprof", "folded"] {
        let path = format!("/api/v1/profile?from=@0&to=@20&type=wall&tid=1&format={format}");
        let bytes = daemon.response(&path).body_mut().read_to_vec().unwrap();
        let saved = profiler_store::Saved::profile(&import::read(&bytes, "app", at(20)).unwrap().profile).unwrap();
        let files =
            Daemon::start().serving(Source::Files(Arc::new(profiler_store::Archive::new(vec![saved]).unwrap())));
        assert_eq!(files.text("/api/v1/profile?type=wall&format=folded"), BUSY, "{format}");
        assert_eq!(files.json("/api/v1/processes")["total"]["cpu_seconds"], 2.0, "{format}");
    }
}

#[test]
fn the_other_formats_and_comparisons_weigh_waits_by_their_time() {
    let daemon = daemon();
    let ask = |format| daemon.text(&format!("/api/v1/profile?from=@0&to=@20&type=wall&tid=1&format={format}"));
    assert!(ask("text").contains("20.00 s of wall time in 20.0 s"));
    assert!(ask("svg").contains("query (16,000,000 µs, 80.00%)"));
    assert!(ask("speedscope").contains(r#""endValue":20000000000"#));
    let samples = &serde_json::from_str::<Value>(&ask("firefox")).unwrap()["threads"][0]["samples"];
    let sum = |column: &str| samples[column].as_array().unwrap().iter().map(|it| it.as_f64().unwrap()).sum::<f64>();
    assert_eq!((sum("weight"), sum("threadCPUDelta")), (20_000.0, 2e9));
    let difference = daemon.json("/api/v1/diff?from=@0&to=@20&type=off-cpu&thread=timer&base_thread=app");
    assert_eq!((&difference["off_cpu_seconds"], &difference["base"]["off_cpu_seconds"]), (&20.0.into(), &38.0.into()));
}
