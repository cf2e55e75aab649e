//! What requests hold, and how large they get.

use std::collections::BTreeSet;

use profiler_model::examples::{PERIOD, process, profile, seen};
use profiler_model::{ProcessInfo, Profile, ProfileType, StackCount, label};
use proptest::prelude::*;

use super::*;
use crate::server::push::batch::{MAX_BYTES, MAX_ROWS, Window};
use crate::server::push::labels::MAX_STATIC_LABELS;
use crate::server::push::pyroscope::MAX_DEPTH;

fn requests(protocol: Protocol, profile: &Profile, origin: &Origin) -> Vec<Vec<Decoded>> {
    Window::new(profile, &protocol, origin).requests().map(|request| decode(protocol, &request.body)).collect()
}

fn profiles(protocol: Protocol, stacks: Vec<StackCount>) -> Vec<Decoded> {
    requests(protocol, &profile(stacks), &origin(&[])).into_iter().flatten().collect()
}

fn sums(profiles: &[Decoded]) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    for ((_, stack, count), nanos) in profiles.iter().flat_map(|profile| profile.samples.iter().zip(&profile.nanos)) {
        assert_eq!(*nanos, count * PERIOD);
        *sums.entry(stack.clone()).or_default() += count;
    }
    sums
}

fn text(labels: &Labels) -> String {
    Vec::from_iter(labels.iter().map(|(name, value)| format!("{name}={value}"))).join(" ")
}

fn in_pod(pid: u32, pod: &str) -> Arc<ProcessInfo> {
    let labels = [
        (label::NAMESPACE, "shop"),
        (label::POD, pod),
        (label::POD_UID, "uid"),
        (label::CONTAINER, "app"),
        (label::CONTAINER_ID, "c0ffee"),
        (label::WORKLOAD, "web"),
        (label::WORKLOAD_KIND, "Deployment"),
    ];
    let labels = labels.into_iter().map(|(key, value)| (key, value.to_owned())).collect();
    Arc::new(ProcessInfo { labels, ..(*process(pid, "node")).clone() })
}

#[test]
fn the_service_is_the_workload_else_the_unit_else_the_program() {
    let bare = |pid, comm, exe: &str| {
        Arc::new(ProcessInfo { exe: exe.into(), labels: BTreeMap::new(), ..(*process(pid, comm)).clone() })
    };
    let all = [
        in_pod(1, "web-a"),
        process(2, "redis"),
        bare(3, "a", "/opt/tool"),
        bare(4, "kworker/3:1", ""),
        bare(5, "", ""),
    ];
    for (protocol, name) in BOTH.into_iter().zip(["service_name", "service.name"]) {
        let profiles = profiles(protocol, all.iter().map(|process| seen(process, "main", 1)).collect());
        let services: Vec<&str> = profiles.iter().map(|profile| profile.labels[name].as_str()).collect();
        assert_eq!(services, ["kworker", "redis.service", "tool", "unknown", "web"]);
    }
}

#[test]
fn a_series_has_the_labels_that_its_samples_share_and_they_have_the_rest() {
    let pods = [in_pod(1, "web-a"), in_pod(2, "web-a"), in_pod(3, "web-b")];
    let window = profile(pods.iter().map(|process| seen(process, "main;outer+inner", 2)).collect());
    let requests = requests(Protocol::Pyroscope, &window, &origin(&["cloud.region=north"]));
    let [series] = &requests[0][..] else { panic!("{requests:?}") };
    assert_eq!(
        text(&series.labels),
        "__name__=process_cpu cloud_region=north comm=node container=app host=node-1 namespace=shop service_name=web"
    );
    let samples = series.samples.iter().map(|(labels, stack, count)| format!("{} {stack} {count}", text(labels)));
    assert_eq!(Vec::from_iter(samples), ["pod=web-a main;outer;inner 4", "pod=web-b main;outer;inner 2"]);
}

#[test]
fn a_resource_has_opentelemetrys_names() {
    let arch = std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
    let profiles = profiles(Protocol::Otlp, vec![seen(&in_pod(7, "web-a"), "main", 1)]);
    assert_eq!(
        text(&profiles[0].labels),
        format!(
            "container.id=c0ffee host.arch={arch} host.name=node-1 k8s.container.name=app k8s.deployment.name=web \
         k8s.namespace.name=shop k8s.node.name=node-1 k8s.pod.name=web-a k8s.pod.uid=uid os.type=linux \
         process.executable.name=node process.executable.path=/usr/bin/node process.pid=7 process.title=node \
         service.name=web"
        )
    );
    assert_eq!(text(&profiles[0].samples[0].0), "thread.name=node");
}

#[test]
fn a_static_label_replaces_our_own_of_that_name() {
    let window = profile(vec![seen(&process(1, "a"), "main", 1), seen(&process(2, "b"), "main", 1)]);
    let origin = origin(&["service.name=all", "host=rack-4", "host.name=rack-4"]);
    let series = requests(Protocol::Pyroscope, &window, &origin).remove(0);
    assert_eq!((series.len(), &*series[0].labels["service_name"], &*series[0].labels["host"]), (1, "all", "rack-4"));
    let resource = requests(Protocol::Otlp, &window, &origin).remove(0).remove(0).labels;
    assert_eq!([&resource["service.name"], &resource["host.name"]], ["all", "rack-4"]);
}

#[test]
fn static_labels_never_take_a_series_past_pyroscopes_30() {
    let mut process = ProcessInfo::clone(&in_pod(7, "web-a"));
    process.labels.insert(label::UNIT, "crio-c0ffee.scope".into());
    let window = profile(vec![seen(&Arc::new(process), "main", 1)]);
    for count in 0..=MAX_STATIC_LABELS {
        let statics = Vec::from_iter((0..count).map(|number| format!("static{number}=x")));
        let origin = origin(&Vec::from_iter(statics.iter().map(String::as_str)));
        for (protocol, added_by_pyroscope) in [(Protocol::Pyroscope, 1), (Protocol::Otlp, 5)] {
            let Decoded { labels, samples, .. } = requests(protocol, &window, &origin).remove(0).remove(0);
            assert!(labels.len() + samples[0].0.len() + added_by_pyroscope <= 30, "{labels:?}");
            assert_eq!(labels.keys().filter(|name| name.starts_with("static")).count(), count);
            if protocol == Protocol::Otlp {
                assert_eq!(labels.contains_key("os.type"), count <= otlp::ROOM_FOR_STATIC_LABELS);
                let needed = ["service.name", "host.name", "process.pid", "k8s.pod.name", "k8s.container.name"];
                assert!(needed.iter().all(|name| labels.contains_key(*name)), "{labels:?}");
            }
        }
    }
}

#[test]
fn a_static_service_name_has_opentelemetrys_spelling_over_otlp() {
    let window = profile(vec![seen(&process(1, "a"), "main", 1)]);
    let resource = requests(Protocol::Otlp, &window, &origin(&["service_name=all"])).remove(0).remove(0).labels;
    assert_eq!((&*resource["service.name"], resource.get("service_name")), ("all", None));
}

#[test]
fn samples_taken_at_a_lower_rate_keep_their_cpu_time() {
    let (steady, changing) = (process(1, "a"), process(2, "b"));
    let weighing = |process, stack, samples, value| StackCount { value, ..seen(process, stack, samples) };
    let stacks = vec![
        weighing(&steady, "main;one", 3, 60 * PERIOD),
        weighing(&steady, "main;two", 1, 20 * PERIOD),
        weighing(&changing, "main;one", 2, 2 * PERIOD),
        weighing(&changing, "main;two", 2, 21 * PERIOD),
    ];
    for protocol in BOTH {
        let profiles = profiles(protocol, stacks.clone());
        assert_eq!(profiles[0].nanos, [60 * PERIOD, 20 * PERIOD], "{protocol}");
        assert_eq!(profiles[1].nanos, [2 * PERIOD, 21 * PERIOD], "{protocol}");
        assert_eq!(Vec::from_iter(profiles[0].samples.iter().map(|(_, _, count)| *count)), [3, 1]);
    }
}

#[test]
fn off_cpu_time_is_a_type_of_its_own_and_keeps_its_nanoseconds() {
    let waited = |stack, micros| StackCount { value: 1000 * micros, ..seen(&process(1, "a"), stack, micros) };
    let stacks = vec![waited("main;poll", 1_500_001), waited("main;read", 7)];
    let mut window = profile(stacks);
    window.profile_type = ProfileType::OFF_CPU;
    let [pyroscope, otlp] = BOTH.map(|protocol| requests(protocol, &window, &origin(&[])).remove(0).remove(0));
    assert_eq!(pyroscope.labels["__name__"], "off_cpu");
    assert_eq!((pyroscope.sample_type[1].as_str(), pyroscope.nanos), ("nanoseconds", vec![1_500_001_000, 7000]));
    assert_eq!(otlp.sample_type, ["events", "nanoseconds"]);
    assert_eq!(otlp.nanos, [1_500_001_000, 7000]);
}

#[test]
fn labels_that_a_receiver_would_refuse_are_refused_at_the_start() {
    for bad in ["region", "=north", "region=", "__name__=x", "9lives=x", "a-b=x", &format!("a={}", "x".repeat(2049))] {
        assert!(bad.parse::<StaticLabel>().is_err(), "{bad}");
    }
    let with = |labels: Vec<String>| Origin::new(None, labels.iter().map(|label| label.parse().unwrap()).collect());
    assert!(with(vec!["a.b=1".into(), "a_b=2".into()]).is_err());
    assert!(with((0..17).map(|number| format!("a{number}=x")).collect()).is_err());
}

#[test]
fn a_stack_too_deep_for_pyroscope_keeps_both_ends_and_says_so() {
    let of_depth = |depth| Vec::from_iter((0..depth).map(|level| format!("f{level}"))).join(";");
    let sent = |protocol, depth| {
        profiles(protocol, vec![seen(&process(1, "a"), &of_depth(depth), 1)]).remove(0).samples.remove(0).1
    };
    assert_eq!(sent(Protocol::Pyroscope, MAX_DEPTH), of_depth(MAX_DEPTH));
    assert_eq!(sent(Protocol::Otlp, 2_000), of_depth(2_000));
    for depth in [MAX_DEPTH + 1, 2_000] {
        let stack = sent(Protocol::Pyroscope, depth);
        assert_eq!(stack.split(';').count(), MAX_DEPTH);
        assert!(stack.starts_with("f0;") && stack.ends_with(&format!(";f{}", depth - 1)));
        assert!(stack.contains(&format!(";f498;[frames omitted];f{};", depth - 500)));
    }
}

#[test]
fn a_large_window_is_split_within_the_limits_and_loses_nothing() {
    let (many, wordy) = (process(1, "many"), process(2, "wordy"));
    let short = (0..17_000).map(|number| seen(&many, &format!("a{};b{}", number / 130, number % 130), 1));
    let long = (0..300).map(|number| seen(&wordy, &format!("main;{number:x<8000}"), 2));
    let window = profile(short.chain(long).collect());
    for protocol in BOTH {
        let requests = requests(protocol, &window, &origin(&[]));
        let profiles: Vec<Decoded> = requests.into_iter().flatten().collect();
        assert!(profiles.iter().all(|profile| profile.bytes <= MAX_BYTES && profile.samples.len() <= MAX_ROWS));
        assert_eq!(BTreeSet::from_iter(profiles.iter().map(|profile| &profile.id)).len(), profiles.len());
        let sums = sums(&profiles);
        assert_eq!((sums.len(), sums.values().sum::<u64>()), (17_300, 17_600));
    }
}

proptest! {
    #![proptest_config(profiler_support::seeded(48))]

    #[test]
    fn every_stack_arrives_with_its_count(
        rows in prop::collection::vec((0..4_u32, "((k:|py:|j:)?[a-c](\\+[a-c])?;|\\[gap\\];){0,4}[a-c]", 1..9_u64), 0..30)
    ) {
        let mut expected = BTreeMap::<String, u64>::new();
        for (_, stack, count) in &rows {
            let frames = stack.split([';', '+']).map(|frame| frame.rsplit(':').next().unwrap());
            *expected.entry(Vec::from_iter(frames).join(";")).or_default() += count;
        }
        let owner = |pid: u32| process(pid, ["odd", "even"][pid as usize % 2]);
        let stacks: Vec<StackCount> = rows.iter().map(|(pid, stack, count)| seen(&owner(*pid), stack, *count)).collect();
        for protocol in BOTH {
            prop_assert_eq!(&sums(&profiles(protocol, stacks.clone())), &expected);
        }
    }

    #[test]
    fn an_error_in_a_file_of_headers_never_repeats_a_value(text in "([a-c:= #\r\n]|\\PC|hunter2){0,12}") {
        if let Err(error) = credentials::add_lines(&mut ureq::http::HeaderMap::new(), &format!("x: hunter2{text}")) {
            let error = format!("{error:#}");
            prop_assert!(!error.contains("hunter2") && !error.contains('\n'), "{}", error);
        }
    }
}
