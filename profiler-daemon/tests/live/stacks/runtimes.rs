//! Go, and real JIT runtimes.

use crate::support::{PROGRAMS, Sandbox, Stack, tool};

fn has_part(stack: &Stack, part: &str) -> bool {
    stack.frames.iter().any(|frame| frame.contains(part))
}

/// Asserts on the stacks that have the last part, and that the others are not damaged.
#[track_caller]
fn assert_through(sandbox: &Sandbox, script: &str, share: f64, parts: &[&str]) {
    let recording = sandbox.record(&["--frequency", "1999"], &["sh", "-ec", &format!("echo $$ >pid; exec {script}")]);
    sandbox.shell("rm -f /tmp/perf-$(cat pid).map");
    assert!(recording.status.success());
    recording
        .stacks
        .expect_matching(|stack| has_part(stack, parts.last().unwrap()))
        .assert_share(share, |stack| stack.runs_through(parts));
}

#[test]
fn go_stacks_cross_the_system_stack_signal_handlers_and_c() {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("go build -o app {PROGRAMS}/stacks/switching.go"));
    assert_through(&sandbox, "./app allocate", 0.97, &["runtime.main", "main.allocate", "runtime.mallocgc"]);
    assert_through(&sandbox, "./app signal", 0.97, &["main.main", "main.signalSelf", "__restore_rt"]);
    assert_through(&sandbox, "./app c", 0.99, &["runtime.main", "main.useC", "burn_in_c", "c_leaf"]);
    assert_through(&sandbox, "./app grow", 0.9, &["main.grow", "runtime.morestack", "runtime.copystack"]);
    assert_through(&sandbox, "./app callback", 0.5, &["main.throughC", "call_go", "main.callBack"]);
}

/// Before 1.21, Go changes stacks in functions that have no frame.
fn check_old_go(root: &str) {
    let sandbox = Sandbox::new();
    let settings = "env -u GOROOT GOENV=off GOFLAGS= CGO_ENABLED=1 CC=gcc";
    sandbox.shell(&format!("{settings} {root}/bin/go build -ldflags=-w -o app {PROGRAMS}/stacks/switching.go"));
    assert_through(&sandbox, "./app c", 0.99, &["runtime.main", "main.useC", "runtime.asmcgocall", "c_leaf"]);
    sandbox.shell("strip app");
    let stacks = sandbox.record(&["--frequency", "999"], &["./app", "allocate"]).stacks.of("app");
    stacks.assert_share(0.97, |stack| !stack.is_truncated());
    stacks.with("runtime.mallocgc").assert_share(0.97, |stack| {
        stack.frames[0] == "runtime.goexit" && stack.has(&["runtime.main", "main.main", "main.allocate"])
    });
    stacks.with("runtime.systemstack").assert_share(0.97, |stack| !stack.is_truncated());
}

#[test]
fn go_1_19_crosses_the_system_stack() {
    check_old_go("/usr/lib/go-1.19");
}

#[test]
#[ignore = "needs conda-forge's old releases of Go"]
fn go_before_1_18_has_roots_and_names_when_stripped() {
    ["go112", "go115", "go116", "go117"].into_iter().for_each(|release| check_old_go(&tool(release, "go")));
}

const JAVASCRIPT: &str = "function leaf(n) { let s = 0; for (let i = 0; i < n; i++) s += Math.sqrt(i); return s }
function outer() { let s = 0; while (process.cpuUsage().user < 7e5) s += leaf(1e5); return s }
outer()";

#[test]
fn node_is_named_with_its_flag_and_asks_for_it_otherwise() {
    let sandbox = Sandbox::new();
    sandbox.write("app.js", JAVASCRIPT);
    let flags = "--perf-basic-prof --interpreted-frames-native-stack";
    assert_through(
        &sandbox,
        &format!("node {flags} --no-turbo-inlining app.js"),
        0.95,
        &["node::Start", "outer", "leaf"],
    );
    // V8's builtins have no tables, and the callees of the one that compiles pop their arguments.
    let start = sandbox.record(&["--frequency", "4999"], &["sh", "-c", "node -e 0; node -e 0; node -e 0"]).stacks;
    start.with("Builtins_CompileLazy").assert_share(0.99, |stack| stack.frames[1] != "Builtins_CompileLazy");
    start.of("node").assert_share(0.97, |stack| !stack.is_truncated());
    assert!(sandbox.record(&[], &["node", "app.js"]).stderr.contains(flags));
}
