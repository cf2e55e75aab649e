//! Each format, read back.

use std::io::Read;
use std::sync::Arc;

use profiler_model::examples::{HEAP, PERIOD, crash, process, profile, seen, slice, timed};
use profiler_model::{CrashFrame, FrameKind, Location, ProcessInfo};
use prost::Message;
use serde_json::{Value, json};

use super::*;
use crate::folded_text as folded;

fn bytes(profile: &Profile, format: Format) -> Vec<u8> {
    let mut out = Vec::new();
    write(profile, format, &mut out).unwrap();
    out
}

fn text(profile: &Profile, format: Format) -> String {
    String::from_utf8(bytes(profile, format)).unwrap()
}

fn mixed() -> Profile {
    let (first, second) = (process(1, "app"), process(2, "app"));
    profile(vec![
        seen(&first, "main;work+helper;k:sys_read", 3),
        seen(&second, "main;work+helper;k:sys_read", 2),
        seen(&first, "main;vm:eval;py:step;j:kernel", 4),
        seen(&first, "[truncated: budget];work", 1),
    ])
}

#[test]
fn folded_stacks_merge_processes_of_one_name_and_mark_kinds() {
    let expected =
        "app;[truncated: budget];work 1\napp;main;eval;step;kernel_[j] 4\napp;main;work;helper_[i];sys_read_[k] 5\n";
    assert_eq!(folded(&mixed()), expected);
    assert_eq!(
        folded(&mixed().without(profiler_model::HiddenFrames { interpreter: true, inlined: false })),
        expected.replace("eval;", "")
    );
}

#[test]
fn untrusted_names_stay_text() {
    let mut hostile = seen(&process(1, "# <script>"), "main", 7);
    hostile.stack = [Location::named(FrameKind::Native, "a;b\n\x1b[2J</text> 12").into()].into();
    let profile = profile(vec![hostile]);
    assert_eq!(folded(&profile), "# <script>;a:b??[2J</text> 12 7\n");
    assert!(!text(&profile, Format::Text).contains('\x1b'));
    let svg = text(&profile, Format::Svg);
    assert!(svg.contains("# &lt;script&gt; (7 samples"), "{svg}");
    assert!(svg.contains("a:b??[2J&lt;/text&gt; 12 (7 samples"));
}

#[test]
fn pprof_has_sequential_ids_inlined_lines_and_labels() {
    let mut raw = Vec::new();
    flate2::read::GzDecoder::new(&bytes(&mixed(), Format::Pprof)[..]).read_to_end(&mut raw).unwrap();
    let decoded = pprof::proto::Profile::decode(&raw[..]).unwrap();
    let string = |number: u64| decoded.string_table[number as usize].as_str();
    let types: Vec<_> = decoded.sample_type.iter().map(|value| (string(value.kind), string(value.unit))).collect();
    assert_eq!(types, [("samples", "count"), ("cpu", "nanoseconds")]);
    assert_eq!((string(0), decoded.period, decoded.duration_nanos), ("", PERIOD, 1_000_000_000));
    assert!(decoded.location.iter().zip(1..).all(|(location, id)| location.id == id));
    assert!(decoded.function.iter().zip(1..).all(|(function, id)| function.id == id));
    assert_eq!(string(decoded.mapping[0].build_id), "abc123");

    let sample = decoded.sample.iter().find(|sample| sample.value == [2, 2 * PERIOD]).unwrap();
    let lines = sample.location_id.iter().flat_map(|&id| &decoded.location[id as usize - 1].line);
    let names: Vec<_> = lines.map(|line| string(decoded.function[line.function_id as usize - 1].name)).collect();
    assert_eq!(names, ["sys_read", "helper", "work", "main"]);
    assert!(sample.label.iter().any(|label| (string(label.key), label.number) == ("pid", 2)));
    assert!(sample.label.iter().any(|label| (string(label.key), string(label.text)) == ("unit", "app.service")));
}

#[test]
fn speedscope_weighs_each_stack_by_its_cpu_time() {
    let file: Value = serde_json::from_slice(&bytes(&mixed(), Format::Speedscope)).unwrap();
    let sampled = &file["profiles"][0];
    assert_eq!(sampled["weights"], json!([PERIOD, 4 * PERIOD, 5 * PERIOD]));
    let name = |frame: &Value| &file["shared"]["frames"][frame.as_u64().unwrap() as usize]["name"];
    let names: Vec<_> = sampled["samples"][0].as_array().unwrap().iter().map(name).collect();
    assert_eq!(names, ["app", "[truncated: budget]", "work"]);
}

#[test]
fn the_table_counts_a_recursive_function_once_per_sample() {
    let app = process(1, "app");
    let table =
        text(&profile(vec![seen(&app, "main;f;g;f;f", 3), seen(&app, "[truncated: budget];f;g", 1)]), Format::Text);
    assert!(table.contains("  75.0%  100.0%         3  f\n  25.0%  100.0%         1  g\n"), "{table}");
    let totals = "4 samples, 0.04 s of CPU in 1.0 s. Stacks: 75.0% complete, 25.0% truncated, 100.0% named.\n";
    assert!(table.contains(&format!("{totals}Hint for app: Stacks are truncated (budget)")), "{table}");
}

#[test]
fn every_format_takes_its_names_and_units_from_the_profile_type() {
    let mut heap = mixed();
    heap.profile_type = HEAP;
    let (mut pprof, mut json) = (Vec::new(), Vec::new());
    flate2::read::GzDecoder::new(&bytes(&heap, Format::Pprof)[..]).read_to_end(&mut pprof).unwrap();
    flame_json(&CallTree::difference(&heap, &heap, 0.5), 10, &mut json).unwrap();
    for (written, expected) in [
        (pprof, "inuse_space"),
        (json.clone(), r#""inuse_space_bytes":100000000.0"#),
        (json, r#""scale":1.0"#),
        (bytes(&heap, Format::Speedscope), r#""unit":"bytes""#),
        (bytes(&heap, Format::Svg), "Heap profile"),
        (bytes(&heap, Format::Text), "100.00 MB of Heap"),
    ] {
        let written = String::from_utf8_lossy(&written);
        assert!(written.contains(expected) && !written.to_lowercase().contains("cpu"), "{expected}: {written}");
    }
}

#[test]
fn an_empty_profile_is_valid_in_every_format() {
    let empty = profile(vec![]);
    assert_eq!(folded(&empty), "");
    assert!(text(&empty, Format::Svg).contains("No samples"));
    assert!(text(&empty, Format::Text).starts_with("0 samples"));
    assert!(bytes(&empty, Format::Pprof).starts_with(&[0x1f, 0x8b]));
    assert_eq!(
        serde_json::from_slice::<Value>(&bytes(&empty, Format::Speedscope)).unwrap()["profiles"][0]["endValue"],
        0
    );
}

#[test]
fn a_very_deep_stack_is_whole_in_folded_and_shows_both_ends_in_the_picture() {
    let deep = profile(vec![seen(&process(1, "app"), &format!("main;{}leaf", "down;".repeat(5_000)), 9)]);
    assert_eq!(folded(&deep).matches("down;").count(), 5_000);
    let svg = text(&deep, Format::Svg);
    assert!(["main (9 samples", "leaf (9 samples", "[deep stack"].iter().all(|part| svg.contains(part)));
    assert!(svg.matches("<title>").count() < 200);
}

#[test]
fn a_difference_scales_the_baseline_and_ranks_by_change() {
    let app = process(1, "app");
    let now = profile(vec![seen(&app, "main;steady", 100), seen(&app, "main;new", 30)]);
    let base = profile(vec![seen(&app, "main;steady", 200), seen(&app, "main;gone", 20)]);
    let tree = CallTree::difference(&now, &base, 0.5);
    let written = |format| {
        let mut out = Vec::new();
        write_difference(&tree, format, 2, &mut out).unwrap();
        String::from_utf8(out).unwrap()
    };
    assert_eq!(written(DiffFormat::Folded), "app;main;gone 10 0\napp;main;new 0 30\napp;main;steady 100 100\n");
    assert!(written(DiffFormat::Svg).contains("new (300 ms, 23.08%; +23.08%)"));
    assert!(written(DiffFormat::Text).contains("-0.10  gone"));
    let table: Value = serde_json::from_str(&written(DiffFormat::Json)).unwrap();
    assert_eq!(
        (&table["functions"][0]["name"], &table["functions"][1]["base_self_seconds"]),
        (&json!("new"), &json!(0.1))
    );
    assert_eq!(table["truncated"], true);
}

#[test]
fn a_pruned_flame_graph_keeps_its_total_and_its_widest_nodes() {
    let app = process(1, "app");
    let stacks = (1..=50).map(|width| seen(&app, &format!("main;f{width};leaf"), width));
    let mut out = Vec::new();
    flame_json(&CallTree::of(&profile(stacks.collect())), 7, &mut out).unwrap();
    let flame: Value = serde_json::from_slice(&out).unwrap();
    let own: Vec<u64> = serde_json::from_value(flame["nodes"]["self_micros"].clone()).unwrap();
    assert_eq!(own, [0, 0, (1..=48).sum::<u64>(), 0, 50, 0, 49].map(|samples| samples * 10_000));
    assert_eq!(flame["truncated"], true);
}

#[test]
fn a_crash_lists_inlined_functions_and_numbers_frames_past_a_fold() {
    let mut report = crash(&process(9, "app"), 0, "parse+peek;main");
    report.frames.insert(1, CrashFrame::Repeat { cycle: 1, times: 100 });
    let mut out = Vec::new();
    crash_text(&report, &mut out).unwrap();
    let text = String::from_utf8(out).unwrap();
    assert!(text.starts_with("app (pid 9) died of SIGSEGV (SEGV_MAPERR) at 0x0 in thread app"));
    let frames = [
        "#0 peek at app.c:7 (inlined)",
        "#1 parse at app.c:7 (libapp.so+0x100a, build ID abc123)",
        "    ... the 2 frames above repeat 100 more times",
        "#202 main at app.c:7 (libapp.so+0x1004, build ID abc123)",
    ];
    assert_eq!(text.lines().skip(2).collect::<Vec<_>>(), frames);
}

#[test]
fn firefox_gets_each_threads_samples_in_order_and_weighted_or_else_an_error() {
    let (app, mut profile) = (process(1, "app"), Profile::new(profiler_model::ProfileType::CPU, PERIOD).with_times());
    let mut slow = timed(&app, "main;work+helper", 1, [20]);
    slow.times[0].value *= 4;
    profile.add(&slice(0, vec![timed(&app, "main", 1, [30, 10]), timed(&app, "k:idle", 2, [15]), slow]));
    let file: Value = serde_json::from_slice(&bytes(&profile, Format::Firefox)).unwrap();
    let [main, other] = [0, 1].map(|thread| &file["threads"][thread]);
    let columns = ["time", "stack", "weight"].map(|column| &main["samples"][column]);
    assert_eq!(json!(columns), json!([[10.0, 20.0, 30.0], [0, 2, 0], [1, 4, 1]]));
    assert_eq!(
        json!([main["stackTable"]["prefix"], main["frameTable"]["inlineDepth"]]),
        json!([[null, 0, 1], [0, 0, 1]])
    );
    assert_eq!(json!([other["tid"], other["isMainThread"], other["samples"]["time"]]), json!([2, false, [15.0]]));
    assert!(write(&mixed(), Format::Firefox, &mut Vec::new()).is_err());
}

#[test]
fn firefox_keeps_apart_the_programs_that_have_had_one_pid() {
    let program = |id, name| Arc::new(ProcessInfo { pid: 7, ..(*process(id, name)).clone() });
    let programs = [(program(1, "env"), 20), (program(2, "app"), 30), (program(3, "sh"), 10), (process(8, "cat"), 5)];
    let mut profile = Profile::new(profiler_model::ProfileType::CPU, PERIOD).with_times();
    profile.add(&slice(0, programs.iter().map(|(program, time)| timed(program, "main", 7, [*time])).collect()));
    let file: Value = serde_json::from_slice(&bytes(&profile, Format::Firefox)).unwrap();
    let threads = file["threads"].as_array().unwrap().iter().map(|it| [&it["processName"], &it["pid"]]);
    assert_eq!(json!(Vec::from_iter(threads)), json!([["env", "7.1"], ["app", "7"], ["sh", "7.2"], ["cat", "8"]]));
}
