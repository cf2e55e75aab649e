//! The OpenTelemetry collector's own OTLP receiver reads what we push.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;

use super::{Node, wait_until_caught_up};
use crate::support::{PROGRAMS, free_port, tool, wait_until};

/// A frame as folded stacks write it.
fn folded(frame: &Value) -> String {
    let is_kernel = frame["attributes"]["profile.frame.type"] == "kernel";
    let suffix = match (is_kernel, frame["inlined"] == true) {
        (true, _) => "_[k]",
        (false, true) => "_[i]",
        (false, false) => "",
    };
    format!("{}{suffix}", frame["function"].as_str().unwrap())
}

#[test]
#[ignore = "compiles the collector's receiver, which takes minutes"]
fn the_collector_decodes_the_same_stacks_and_totals_as_the_api_serves() {
    let receiver = concat!(env!("CARGO_TARGET_TMPDIR"), "/otlp-receiver");
    let mut build = Command::new(tool("go", "bin/go"));
    build.args(["build", "-o", receiver]).env("CGO_ENABLED", "0").env_remove("GOROOT");
    assert!(build.current_dir(format!("{PROGRAMS}/otlp-receiver")).status().unwrap().success());

    let (node, address) = (Node::running("mixed.c"), format!("127.0.0.1:{}", free_port()));
    let mut collector = node.sandbox.spawn(node.sandbox.command(receiver).arg(&address));
    wait_until("the collector to listen", || {
        assert!(collector.is_running());
        collector.stderr().contains("listening")
    });
    let flags = ["--push-otlp", &format!("http://{address}"), "--push-label", "deployment.environment.name=test"];
    let daemon = node.daemon(&flags);
    let sent = r#"profilerd_push_windows_total{destination="otlp",outcome="sent"}"#;
    wait_until("two windows to be pushed", || daemon.metrics().sum(sent) >= 2.0);
    node.freeze();
    daemon.stop().assert_success();
    let daemon = node.daemon(&flags);
    wait_until_caught_up(&daemon);

    let profiles: Vec<Value> = collector.stdout().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    // On a busy machine, the exit may have cut off a request, which then came again.
    let profiles = BTreeMap::from_iter(profiles.iter().map(|profile| (profile["id"].to_string(), profile)));
    let mut pushed = BTreeMap::<Vec<String>, u64>::new();
    for profile in profiles.values() {
        let resource = &profile["resource"];
        assert_eq!(profile["type"], "samples:count:cpu:nanoseconds");
        assert_eq!(profile["period"], 1_000_000_000 / 499);
        assert!((1..=10_000_000_000).contains(&profile["duration"].as_u64().unwrap()));
        assert_eq!(resource["process.pid"], node.program.pid());
        assert_eq!(resource["process.executable.name"], "mixed");
        assert_eq!(resource["deployment.environment.name"], "test");
        for sample in profile["samples"].as_array().unwrap() {
            let frames = sample["frames"].as_array().unwrap();
            *pushed.entry(frames.iter().map(folded).collect()).or_default() += sample["values"][0].as_u64().unwrap();
            if let Some(frame) = frames.iter().find(|frame| frame["function"] == "read_zeros") {
                assert_eq!(sample["attributes"]["thread.name"], "reader");
                assert!(frame["file"].as_str().unwrap().ends_with("mixed.c") && frame["line"].as_u64().unwrap() > 0);
                assert_eq!(frame["module"], node.sandbox.path("mixed"));
                assert_eq!(frame["attributes"]["process.executable.build_id.gnu"].as_str().unwrap().len(), 40);
            }
        }
    }
    let served = daemon.stacks("from=-1h");
    served.assert_chain(&["descend", "descend", "inlined"]);
    assert!(served.with("read_zeros").samples() > 0 && served.0.iter().any(|stack| stack.frames.len() > 1500));
    println!("{} samples in {} stacks, from {} profiles", served.samples(), served.0.len(), profiles.len());
    let served = BTreeMap::from_iter(served.0.into_iter().map(|stack| (stack.frames, stack.samples)));
    assert!(pushed == served, "{:?}\n{:?}", pushed.values(), served.values());
}
