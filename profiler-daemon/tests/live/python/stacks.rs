//! The order and the names of frames.

use std::time::{Duration, Instant};

use super::{DEBIAN, failures, once_detected, script, start};
use crate::support::{Daemon, Folded, Sandbox, Stack, arch, in_guest, wait_for, wait_until};

const UNDETECTED: &str = "[truncated: interpreter-undetected]";

/// What `shapes.py` must show without the interpreter's frames. The last link of each occurs nowhere else.
const CHAINS: [&[&str]; 10] = [
    &["sorts", "key"],
    &["<module>", "main", "consumes", "delegates", "generates"],
    &["main", "throws", "relays", "catches"],
    &["awaits", "awaited"],
    &["main", "constructs", "Model.__init__"],
    &["main", "𠮷", "計算", "größe"],
    &["Thread._bootstrap_inner", "Thread.run", "in_thread", "compresses"],
    &["BaseProcess.run", "in_worker"],
    &["<module>", "main", "in_fork"],
    &["recurses", "deep"],
];

pub fn check_shapes(python: &str) {
    let sandbox = Sandbox::new();
    // An emulated daemon can't read the deep stacks at the usual rate, and walks are cut short while the ring is filling.
    let daemon = sandbox.daemon(if in_guest() { &["--frequency=99"] } else { &[] });
    let shapes = start(&sandbox, python, "shapes.py");
    let undetected = daemon.wait_for_stacks("comm=python*", "<module>").with(UNDETECTED).samples();
    let hidden = wait_for("samples of every shape", || {
        let stacks = daemon.stacks("comm=python*&interpreter=hide");
        let mut marks = CHAINS.iter().filter_map(|chain| chain.last()).chain(&["too_deep"]);
        marks.all(|mark| stacks.with(mark).samples() >= 30).then_some(stacks)
    });
    drop(shapes);

    assert_eq!(hidden.with(UNDETECTED).samples(), undetected, "the interpreter was lost after it had been found");
    let hidden = hidden.filter(|stack| !stack.has(&[UNDETECTED]));
    let count = |frames: &[String], name: &str| frames.iter().filter(|frame| *frame == name).count();
    // The stack is too deep on the way down to `too_deep` as well, and on the way back.
    let (cut, whole) = (hidden.with("too_deep"), hidden.filter(|stack| count(&stack.frames, "recurses") <= 4000));
    CHAINS.iter().for_each(|chain| whole.assert_chain(chain));
    whole.with("deep").assert_share(1.0, |stack| count(&stack.frames, "recurses") == 900);
    cut.assert_share(1.0, |stack| {
        stack.has(&["[truncated: interpreter-depth]", "recurses"]) && count(&stack.frames, "recurses") > 4000
    });
    assert_eq!(hidden.filter(|stack| stack.frames.iter().any(|frame| frame.starts_with("_PyEval"))).samples(), 0);

    // Each run stands in place of its loop, with the C functions that made the call before it.
    let all = daemon.stacks("comm=python*");
    all.with("key").with("spin").assert_share(0.99, |stack| {
        let at = |name: &str| stack.frames.iter().position(|frame| frame == name);
        at("sorts").is_some_and(|sorts| at("key") > Some(sorts + 2))
            && stack.has(&["key", "spin"])
            && !stack.frames.iter().any(|frame| frame.starts_with("_PyEval_EvalFrameDefault"))
    });
    all.with("deep").assert_share(0.99, |stack| stack.frames[0] == "_start" && stack.has(&["<module>", "main"]));
    // After a fork, a page is unmapped for the instant in which the kernel copies it.
    let unnamed = all.with("[python]").filter(|stack| !stack.has(&[arch::PAGE_FAULT]));
    assert_eq!(unnamed.samples(), 0, "{unnamed:?}");
}

#[test]
fn every_way_into_a_frame_gives_the_true_stack() {
    check_shapes(DEBIAN);
}

pub fn check_subinterpreters(python: &str) {
    let sandbox = Sandbox::new();
    let daemon = sandbox.daemon(&[]);
    let _running = start(&sandbox, python, "subinterpreters.py");
    let stacks = once_detected(&daemon, "comm=python*", "inner");
    let calls = |stack: &Stack| -> Vec<String> {
        let is_call = |frame: &&String| ["<module>", "outer", "middle", "inner", "stays"].contains(&frame.as_str());
        stack.frames.iter().filter(is_call).cloned().collect()
    };
    let (thread, main) = (stacks.with("start_thread"), stacks.filter(|stack| !stack.has(&["start_thread"])));
    thread.assert_share(1.0, |stack| {
        !stack.is_truncated() && calls(stack) == ["outer", "<module>", "middle", "<module>", "inner"]
    });
    main.assert_share(1.0, |stack| !stack.is_truncated() && calls(stack) == ["<module>", "stays"]);
}

#[test]
fn a_thread_has_its_frames_in_every_interpreter_and_none_of_another_thread() {
    check_subinterpreters(DEBIAN);
}

/// The samples in the code that `churn.py` drops, which must all have the name that goes with their caller.
fn churned(daemon: &Daemon) -> Folded {
    let digit = |frame: &str, before: &str| frame.split_once(before)?.1.chars().next();
    let stacks = daemon.stacks("comm=python*&interpreter=hide");
    let stacks = stacks.filter(|stack| stack.frames.iter().any(|frame| frame.contains("brief_")));
    let wrong = stacks.filter(|stack| {
        let is_right =
            |pair: &[String]| digit(&pair[0], "caller_").is_some_and(|it| Some(it) == digit(&pair[1], "brief_"));
        !stack.frames.windows(2).any(is_right)
    });
    assert_eq!(wrong.samples(), 0, "{wrong:?}");
    assert_eq!(daemon.metrics().sum(&failures("unnamed")), 0.0);
    stacks
}

pub fn check_churn(python: &str) {
    let sandbox = Sandbox::new();
    let daemon = sandbox.daemon(&[]);
    let _churn = start(&sandbox, python, "churn.py");
    wait_until("samples of dropped code", || churned(&daemon).samples() >= 500);
    daemon.next_stacks("comm=python*", "churn").assert_share(0.99, |stack| !stack.is_damaged());
}

#[test]
fn freed_code_lends_no_name() {
    check_churn(DEBIAN);
}

#[test]
#[ignore = "runs for two and a half minutes"]
fn memory_stays_level_while_code_and_threads_come_and_go() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.daemon(&[]);
    let _churn = start(&sandbox, DEBIAN, "churn.py");
    let began = Instant::now();
    let memory_at = |seconds| {
        std::thread::sleep(Duration::from_secs(seconds).saturating_sub(began.elapsed()));
        daemon.metrics().sum(r#"profilerd_process_resident_memory_bytes{process="daemon"}"#)
    };
    // The cache of code is full once it has aged twice.
    let (before, after) = (memory_at(90), memory_at(150));
    let (samples, codes) = (churned(&daemon).samples(), r#"profilerd_cache_evictions_total{cache="python-code"}"#);
    eprintln!("{samples} samples of dropped code; memory went from {before} to {after}");
    assert!(samples > 1000 && daemon.metrics().sum(codes) > 1000.0);
    assert!(after < before + 4e6);
}

#[test]
fn a_second_run_and_a_fork_have_frames_from_their_first_sample() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.daemon(&[]);
    let first = start(&sandbox, DEBIAN, "churn.py");
    daemon.wait_for_stacks("comm=python3", "churn");
    drop(first);
    daemon.stacks("");
    let undetected = daemon.metrics().sum(&failures("undetected"));

    let brief = "import os\ndef brief(): sum(range(300_000))\nos.fork()\nbrief()";
    wait_until("samples of brief scripts", || {
        (0..5).for_each(|_| drop(sandbox.run(sandbox.command(DEBIAN).args(["-Sc", brief])).assert_success()));
        daemon.stacks("").with("brief").samples() >= 20
    });
    assert_eq!(daemon.metrics().sum(&failures("undetected")), undetected);
}

#[test]
fn record_can_leave_the_interpreter_out() {
    let stacks = Sandbox::new().record(&["--interpreter", "hide"], &[DEBIAN, &script("shares.py"), "1"]).stacks;
    stacks.filter(|stack| !stack.has(&[UNDETECTED])).assert_chain(&["<module>", "large"]);
    assert!(stacks.0.iter().flat_map(|stack| &stack.frames).all(|frame| !frame.starts_with("Py")), "{stacks:?}");
}
