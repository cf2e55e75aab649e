//! Recorded times, against what the program itself measured.

use crate::support::{Folded, PROFILERD, Sandbox, arch};

/// What the program measured of one function, in microseconds, summed over its threads.
struct Measured {
    wall: f64,
    runnable: f64,
    running: f64,
}

fn record(profile_type: &str, case: &str) -> (Folded, impl Fn(&str) -> Measured + use<>) {
    let sandbox = Sandbox::new();
    let (program, flags) = (sandbox.compile("waits/waits.c", &[]), ["--frequency=997", "-o", "out.folded", "--type"]);
    let mut command = sandbox.command(PROFILERD);
    let printed =
        sandbox.run(command.arg("record").args(flags).args([profile_type, "--", &program, case])).assert_success();
    eprintln!("{}{}", printed.stdout, printed.stderr);
    let measured = move |name: &str| {
        let rows = printed.stdout.lines().filter_map(|line| line.strip_prefix(name));
        let column = |at| rows.clone().map(|row| row.split_whitespace().nth(at).unwrap().parse::<f64>().unwrap()).sum();
        Measured { wall: column(0), runnable: column(1), running: column(2) }
    };
    (Folded::parse(&std::fs::read_to_string(sandbox.path("out.folded")).unwrap()), measured)
}

#[track_caller]
fn assert_within(percent: f64, stacks: &Folded, micros: f64) {
    let off = 100.0 * (stacks.samples() as f64 / micros - 1.0);
    assert!(off.abs() <= percent, "{off:+.1}% off the {micros} µs that were measured:\n{stacks:?}");
}

#[test]
fn ten_thousand_short_waits_and_one_stall_both_have_their_true_size_and_state() {
    let (stacks, measured) = record("off-cpu", "stall");
    let is_state = |frame: &String| ["[sleeping]", "[uninterruptible]", "[runnable]"].contains(&frame.as_str());
    stacks.assert_share(1.0, |stack| stack.frames.last().is_some_and(is_state));
    for (function, state) in [("stall", "[sleeping]"), ("held_up", "[uninterruptible]")] {
        let (own, measured) = (stacks.expect_with(function).with(state), measured(function));
        own.assert_share(1.0, |stack| stack.runs_through(&["_start", "main", function, arch::SYSTEM_CALL]));
        assert_within(1.0, &own, measured.wall - measured.runnable - measured.running);
    }
    // The scheduler counts a part of each wake-up as the thread's own, so the truth lies between two figures.
    let Measured { wall, running, .. } = measured("chatter");
    assert_within(1.0 + 50.0 * running / (wall - running), &stacks.expect_with("chatter"), wall - running / 2.0);
}

#[test]
fn the_wall_time_of_work_and_waits_in_turn_is_the_threads_life() {
    let (stacks, measured) = record("wall", "mixed");
    assert_within(3.0, &stacks.expect_with("mixed"), measured("mixed").wall);
}

#[test]
fn runnable_time_is_what_schedstat_says() {
    let (stacks, measured) = record("wall", "crowd");
    let own = stacks.expect_with("compete");
    own.assert_chain(&["competitor", "compete"]);
    assert_within(10.0, &own.with("[runnable]"), measured("compete").runnable);
    assert_within(3.0, &own, measured("compete").wall);
}
