//! Go.

use crate::support::{PROGRAMS, Sandbox, arch, tool};

/// Asserts on the stacks that have the last part, and that the others are not damaged.
#[track_caller]
fn assert_through(sandbox: &Sandbox, script: &str, share: f64, parts: &[&str]) {
    let recording = sandbox.record(&["--frequency", "1999"], &["sh", "-ec", &format!("exec {script}")]);
    assert!(recording.status.success());
    recording
        .stacks
        .expect_matching(|stack| stack.has_part(parts.last().unwrap()))
        .assert_share(share, |stack| stack.runs_through(parts));
}

#[test]
fn go_stacks_cross_the_system_stack_signal_handlers_and_c() {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("go build -o app {PROGRAMS}/stacks/switching.go"));
    assert_through(&sandbox, "./app allocate", 0.97, &["runtime.main", "main.allocate", "runtime.mallocgc"]);
    assert_through(&sandbox, "./app signal", 0.97, &["main.main", "main.signalSelf", arch::SIGNAL_RETURN]);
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
