//! The metrics, their manual, and the files that query them.

use std::collections::BTreeSet;
use std::fs;

use crate::labels::daemon_with_silent_api_server;
use crate::support::{DEPLOY, Sandbox, wait_until};

/// Each metric's name and type, as docs/metrics.md lists them.
fn documented() -> BTreeSet<(String, String)> {
    let manual = fs::read_to_string(format!("{DEPLOY}/../docs/metrics.md")).unwrap();
    let row = |line: &str| {
        let (name, rest) = line.strip_prefix("| `")?.split_once("` | ")?;
        Some((name.to_owned(), rest.split(' ').next()?.to_owned()))
    };
    manual.lines().filter_map(row).filter(|(name, _)| name.starts_with("profilerd_")).collect()
}

#[test]
fn the_manual_lists_exactly_what_is_served_and_promtool_accepts_it() {
    let sandbox = Sandbox::new();
    let collector = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let push = format!("--push-otlp=http://{}", collector.local_addr().unwrap());
    let (daemon, _server) = daemon_with_silent_api_server(&sandbox, &[&push, "--push-proxy=none", "--types=wall"]);
    let _spin = sandbox.spawn(&mut sandbox.command(&sandbox.compile("spin.c", &[])));
    daemon.wait_for_stacks("comm=spin", "leaf");

    let metrics = daemon.metrics();
    let types = metrics.0.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '));
    let served: BTreeSet<_> = types.map(|(name, kind)| (name.to_owned(), kind.to_owned())).collect();
    let documented = documented();
    let (unlisted, absent): (Vec<_>, Vec<_>) =
        (served.difference(&documented).collect(), documented.difference(&served).collect());
    assert!(unlisted.is_empty() && absent.is_empty(), "not in docs/metrics.md: {unlisted:?}\nnot served: {absent:?}");

    sandbox.write("metrics.txt", &metrics.0);
    sandbox.shell("promtool check metrics <metrics.txt");
    assert!(metrics.sum(r#"profilerd_process_resident_memory_bytes{process="daemon"}"#) > 1e6);
    wait_until("CPU time to be counted", || daemon.metrics().sum("profilerd_process_cpu_seconds_total") > 0.0);
}

#[test]
fn alerts_and_the_dashboard_use_only_metrics_that_exist() {
    let names: BTreeSet<String> = documented().into_iter().map(|(name, _)| name).collect();
    for file in ["prometheus/alerts.yml", "grafana/profilerd.json"] {
        let text = fs::read_to_string(format!("{DEPLOY}/{file}")).unwrap();
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        for word in words.filter(|word| word.starts_with("profilerd_")) {
            assert!(names.contains(word), "{file} uses {word}");
        }
    }
}
