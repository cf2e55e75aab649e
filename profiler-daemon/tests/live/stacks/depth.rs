//! Stacks that are deep, huge or in several places. Their first samples may be cut, until there is a snapshot hint.

use super::{build, is_whole};
use crate::support::{Sandbox, Stack, in_guest};

/// Checks a case of `frames.c`, and returns the bytes that a sample of it copies.
fn hinted(arguments: &[&str], is_right: impl Fn(&Stack) -> bool) -> f64 {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "frames", &[]);
    super::hinted(&sandbox, &[&["env", "MS=1000000", &program], arguments].concat(), "leaf", is_right)
}

fn downs(stack: &Stack) -> usize {
    stack.frames.iter().filter(|frame| *frame == "down").count()
}

#[test]
fn a_frame_with_absent_pages_unwinds_from_the_first_sample() {
    let sandbox = Sandbox::new();
    let program = build(&sandbox, "frames", &[]);
    // Under emulation, one sample of hundreds of absent pages takes as long as ten periods.
    let time = if in_guest() { "MS=2000" } else { "MS=200" };
    for function in ["big", "huge"] {
        let stacks = sandbox.record(&[], &["env", time, &program, function]).stacks;
        super::assert_whole(&stacks, &["main", function, "leaf"]);
    }
}

#[test]
fn there_is_no_limit_on_frames() {
    hinted(&["down", "2000"], |stack| is_whole(stack, &["main", "down"]) && downs(stack) == 2000);
}

#[test]
fn a_stack_past_the_limit_on_bytes_says_so() {
    let sandbox = Sandbox::new();
    let stacks = sandbox
        .record(&["--frequency", "99"], &["env", "MS=500", &build(&sandbox, "frames", &[]), "down", "20000"])
        .stacks;
    // A sample on the way down can be past the limit too, without being in `leaf`.
    let deepest = stacks.expect_with("down").with("leaf");
    deepest.assert_share(1.0, |stack| stack.is_truncated() && stack.has(&["down", "leaf"]));
}

#[test]
fn once_hinted_huge_frames_are_not_copied() {
    let bytes = hinted(&["two_huge"], |stack| is_whole(stack, &["main", "two_huge", "huge", "leaf"]));
    assert!(bytes <= 32.0 * 1024.0, "{bytes} bytes a sample");
}

#[test]
fn a_link_to_another_stack_is_followed() {
    hinted(&["switches"], |stack| is_whole(stack, &["main", "switches", "on_stack", "leaf"]));
    hinted(&["thread_switches"], |stack| {
        !stack.is_truncated() && stack.has(&["thread_switches", "switches", "on_stack", "leaf"])
    });
}

#[test]
fn a_deep_fiber_ends_at_its_own_root() {
    hinted(&["fiber"], |stack| {
        !stack.is_truncated() && stack.frames.get(1).is_some_and(|frame| frame == "fiber") && downs(stack) == 1000
    });
}
