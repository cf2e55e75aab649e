//! Known call chains, in every kind of frame.

use super::{HOST, record, shapes, with_addon};
use crate::support::{Folded, PROFILERD, PROGRAMS, Sandbox, Stack, wait_until};

const SHAPES: &str = "0.3 inlined callback closures construct native deep regexp webAssembly worker";
const TO_LEAF: [&str; 2] = ["middle", "leaf"];
pub const OWN_ENTRIES: &str = "--interpreted-frames-native-stack --no-opt";
const BITS: usize = 10;

pub fn check_shapes(node: &str, flags: &str) {
    let stacks = record(&with_addon(), "499", &shapes(node, flags, SHAPES)).stacks;
    stacks.assert_share(0.99, |stack| !stack.is_damaged());
    let leaves = stacks.with("leaf");
    let assert_shape = |shape: &str, right: &dyn Fn(&Stack) -> bool| {
        leaves.with(shape).assert_share(0.99, |stack| {
            let root = if stack.has(&["work"]) { "node::worker::Worker::Run" } else { "node::Start" };
            stack.runs_through(&[root, "<anonymous shapes.js:1>", "main", shape]) && stack.has(&TO_LEAF) && right(stack)
        });
    };
    assert_shape("inlined", &|stack| stack.has(&["main", "inlined", "middle"]));
    assert_shape("callback", &|stack| stack.runs_through(&["callback", "<anonymous shapes.js:", "middle"]));
    assert_shape("closures", &|stack| stack.has(&["closures", "fresh", "middle"]));
    assert_shape("construct", &|stack| stack.has(&["Thing", "middle"]));
    assert_shape("native", &|stack| stack.runs_through(&["native", "call_back", "napi_call_function", "middle"]));
    assert_shape("deep", &|stack| stack.frames.iter().filter(|frame| *frame == "recurse").count() == 2001);
    assert_shape("webAssembly", &|stack| {
        stack.runs_through(&["webAssembly", "run_[j]", "imported"]) && !stack.has(&["[jit]"])
    });
    leaves.with("work").assert_share(0.99, |stack| stack.has(&["work", "main", "inlined", "middle", "leaf"]));
    stacks.with("[regexp]").assert_share(0.99, |stack| stack.runs_through(&["node::Start", "main", "regexp"]));
}

pub fn check_lines(node: &str) {
    let sandbox = Sandbox::new();
    for flags in ["", "--no-opt --no-sparkplug"] {
        sandbox.shell(&format!("{PROFILERD} record -F 499 -o app.pb.gz -- {}", shapes(node, flags, "0.5 inlined")));
        sandbox.assert_marked_lines("app.pb.gz", "node/shapes.js", "", &["inlined", "middle", "leaf"]);
    }
}

/// Code is `[jit]`, and not `[javascript]`, where no object of V8's is found any more. That is no name either.
fn lacks_frames(stack: &Stack) -> bool {
    stack.is_damaged() || stack.has(&["[jit]"])
}

/// Whether the frames of a copy are those of the one whose number the path spells, as far as frames are known.
fn is_right_copy(stack: &Stack) -> bool {
    let is_copy = |frame: &&String| frame.len() == 9 && (frame.starts_with("outer") || frame.starts_with("inner"));
    let copies: Vec<_> = stack.frames.iter().filter(is_copy).cloned().collect();
    let bits: Vec<_> =
        stack.frames.iter().filter_map(|it| ["zero", "one"].iter().position(|name| name == it)).collect();
    if copies.is_empty() || bits.len() != BITS {
        return copies.is_empty() || lacks_frames(stack);
    }
    let number = bits.iter().fold(0, |number, bit| 2 * number + bit);
    let chain = [format!("outer{number:04}"), format!("inner{number:04}")];
    copies.iter().all(|frame| chain.contains(frame)) && (lacks_frames(stack) || chain.starts_with(&copies))
}

pub fn check_churn(node: &str) {
    let flags = "--expose-gc --stress-compaction --stress-flush-code --no-compilation-cache";
    // In the first, most copies are gone before they are read. In the second they live long enough to be named.
    for (arguments, least_named) in [("2 2000", 0.0), ("3 100000", 0.5)] {
        let stacks =
            record(&Sandbox::new(), "1999", &format!("{node} {flags} {PROGRAMS}/node/churn.js {arguments}")).stacks;
        let own = stacks.filter(|stack| stack.is_truncated() || stack.has(&["spell"]));
        let (named, wrong) =
            (own.filter(|it| !lacks_frames(it)).samples(), own.filter(|it| !is_right_copy(it)).samples());
        eprintln!("{node} {arguments}: {} stacks, {named} whole and named, {wrong} wrong", own.samples());
        own.assert_share(0.999, is_right_copy);
        own.assert_share(least_named, |stack| !lacks_frames(stack));
    }
}

#[test]
fn every_kind_of_frame_is_named_with_no_flag() {
    check_shapes(HOST, "");
}

#[test]
fn functions_with_their_own_copy_of_the_interpreters_entry_are_named_with_no_perf_map() {
    check_shapes(HOST, OWN_ENTRIES);
}

#[test]
#[ignore = "is long"]
fn short_calls_have_their_callers_in_each_tier() {
    let tiers = ["--no-opt --no-sparkplug", "--no-opt --sparkplug", "--no-turbo-inlining", ""];
    let commands = tiers.map(|flags| format!("{HOST} {flags} {PROGRAMS}/node/calls.js"));
    Sandbox::new().assert_short_calls(&commands, &["calls.js:1>", "first", "second", "third", "Fourth", "fifth"]);
}

#[test]
fn interpreted_and_inlined_functions_have_their_lines() {
    check_lines(HOST);
}

#[test]
fn no_name_is_stale() {
    check_churn(HOST);
}

#[test]
fn a_process_in_a_container_that_is_older_than_the_daemon_is_named_from_the_first_sample() {
    let sandbox = Sandbox::new();
    let container = ["--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c"];
    let script = format!("exec {}", shapes(HOST, "", "1000 inlined"));
    let _running = sandbox.spawn(sandbox.command("unshare").args(container).arg(script));
    let record = || Folded::parse(&sandbox.shell(&format!("{PROFILERD} record --comm '*' -d 1s -F 499 -o -")));
    wait_until("Node.js to start", || record().with("leaf").samples() > 0);
    let stacks = record().filter(|stack| stack.is_truncated() || stack.has_part("node::Start"));
    stacks.assert_share(1.0, |stack| !stack.is_damaged());
    stacks.assert_share(0.9, |stack| stack.has(&["main", "inlined", "middle", "leaf"]));
}

#[test]
fn the_builtins_that_run_as_it_starts_are_unwound() {
    let stacks =
        Sandbox::new().record(&["--frequency", "4999"], &["sh", "-c", "node -e 0; node -e 0; node -e 0"]).stacks;
    stacks.with("Builtins_CompileLazy").assert_share(0.99, |stack| stack.frames[1] != "Builtins_CompileLazy");
    stacks.of("node").assert_share(0.99, |stack| !stack.is_truncated());
}
