//! Threads that run on other stacks than their own: fibers, effect handlers, greenlets and Erlang's processes.

use super::{build, hinted, is_whole};
use crate::support::{PROGRAMS, Sandbox, Stack, tool, wait_until};

/// The stacks of a case of `fibers.c`, and the bytes that a sample of it copies.
fn fibers(case: &str, is_right: impl Fn(&Stack) -> bool) -> f64 {
    let sandbox = Sandbox::new();
    hinted(&sandbox, &[&build(&sandbox, "fibers", &[]), case], "leaf", is_right)
}

fn is_lone_fiber(stack: &Stack) -> bool {
    stack.frames.starts_with(&["fiber_end", "task", "leaf"].map(String::from))
}

#[test]
fn a_fiber_below_its_threads_stack_ends_at_its_own_root_and_no_more_is_copied() {
    let bytes = fibers("below_thread", is_lone_fiber);
    assert!(bytes <= 4096.0, "{bytes} bytes a sample");
}

#[test]
fn a_fiber_in_an_array_on_the_main_stack_ends_at_its_own_root() {
    fibers("in_array", is_lone_fiber);
}

#[test]
fn short_lived_fibers_lead_back_through_all_their_parents() {
    let chain = [&["main", "nest"][..], &["by_memory", "nest", "by_register", "nest"].repeat(3), &["leaf"]].concat();
    let bytes = fibers("nest", |stack| is_whole(stack, &chain));
    assert!(bytes <= 8192.0, "{bytes} bytes a sample");
}

#[test]
fn a_dead_copy_of_a_switchs_return_address_does_not_keep_cutting_its_stack() {
    fibers("remembers", |stack| is_whole(stack, &["main", "by_register", "remembers", "leaf"]));
}

#[test]
fn a_greenlet_starts_at_its_first_frame_from_its_first_sample() {
    let [tour, script] = ["tour", "greenlets"].map(|name| format!("{PROGRAMS}/python/{name}.py"));
    let stacks = Sandbox::new().record_second_run(&[], &tour, &["/usr/bin/python3", &script]);
    let has = |stack: &Stack, part: &str| stack.frames.iter().any(|frame| frame.starts_with(part));
    stacks.expect_matching(|stack| has(stack, "leaf")).assert_share(1.0, |stack| {
        stack.frames[0] == "greenlet::UserGreenlet::inner_bootstrap" && has(stack, "task") && !has(stack, "resume")
    });
}

#[test]
#[ignore = "needs OCaml 5"]
fn ocaml_stacks_cross_effect_handlers_and_calls_of_c() {
    let (sandbox, compiler) = (Sandbox::new(), tool("ocaml", "bin/ocamlopt"));
    let prefix = compiler.trim_end_matches("/bin/ocamlopt");
    let environment = format!("PATH={prefix}/bin:$PATH OCAMLLIB={prefix}/lib/ocaml");
    sandbox.shell(&format!("cp {PROGRAMS}/stacks/effects.ml . && {environment} ocamlopt -g effects.ml -o effects"));
    let parts = ["_start", "caml_program", "caml_runstack", "outer", "caml_runstack", "inner", "caml_c_call"];
    hinted(&sandbox, &[&sandbox.path("effects")], "caml_c_call", |stack| stack.runs_through(&parts));
}

#[test]
#[ignore = "needs Erlang"]
fn an_erlang_process_starts_at_normal_exit_also_while_it_is_in_c() {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("erlc {PROGRAMS}/stacks/spin.erl"));
    let daemon = sandbox.daemon(&[]);
    let command = "echo $$ >pid; exec erl -noshell +S 1 +sbwt none +JPperf map -s spin main";
    let _running = sandbox.spawn(sandbox.command("sh").args(["-c", command]));
    let is_right =
        |stack: &Stack| stack.frames[0].contains("normal_exit") && stack.runs_through(&["spin:forever", "spin:outer"]);
    wait_until("a right stack in C", || daemon.stacks("").with("MD5Update").filter(is_right).samples() > 0);
    let stacks = daemon.next_stacks("comm=beam.smp", "MD5Update");
    sandbox.shell("rm /tmp/perf-$(cat pid).map");
    // The scheduler's own generated code keeps no frame pointer, so its stacks stop there and say so.
    let is_scheduler = |stack: &Stack| stack.has(&["[truncated: no-unwind-info]", "$global::process_main"]);
    stacks.assert_share(0.97, |stack| is_right(stack) || is_scheduler(stack));
    ["$spin:leaf/2", "MD5Update"].iter().for_each(|leaf| stacks.with(leaf).assert_share(0.99, is_right));
}
