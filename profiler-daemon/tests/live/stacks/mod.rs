//! Stacks of real programs whose true call chains are known.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod crashes;
mod depth;
mod fibers;
mod frames;
mod generated;
pub mod hidden;
mod lives;
mod load;
mod places;
mod programs;
mod runtimes;
mod storms;

use crate::support::{Folded, Sandbox, Stack, wait_until};

/// Builds a program of `tests/programs/stacks`.
#[track_caller]
fn build(sandbox: &Sandbox, name: &str, flags: &[&str]) -> String {
    sandbox.compile(&format!("stacks/{name}.c"), flags)
}

/// Builds `chain.c` as `name`, with `<name>_outer` between `main` and `leaf`.
#[track_caller]
fn build_chain(sandbox: &Sandbox, name: &str, flags: &[&str]) -> String {
    sandbox.compile_with("gcc", "stacks/chain.c", name, &[&[format!("-DOUTER={name}_outer").as_str()], flags].concat())
}

/// Whether the stack is whole, from a main thread's first frame, and has `chain`.
fn is_whole(stack: &Stack, chain: &[&str]) -> bool {
    stack.frames[0] == "_start" && stack.has(chain) && !stack.has(&["[gap]"])
}

/// Asserts that the stacks which have the chain's last frame are whole, and that the program's others are not damaged.
#[track_caller]
fn assert_whole(stacks: &Folded, chain: &[&str]) {
    stacks.expect_with(chain.last().unwrap()).assert_share(0.99, |stack| is_whole(stack, chain));
}

/// Runs `command` until its stacks that have `marker` have been right for a while, as they are once the kernel has a
/// snapshot hint. It returns the bytes that each sample then copies.
#[track_caller]
fn hinted(sandbox: &Sandbox, command: &[&str], marker: &str, is_right: impl Fn(&Stack) -> bool) -> f64 {
    let daemon = sandbox.daemon(&["--frequency", "199"]);
    let running = sandbox.spawn(sandbox.command(command[0]).args(&command[1..]));
    let selector = format!("pid={}", running.pid());
    wait_until("a right stack", || daemon.stacks(&selector).with(marker).filter(&is_right).samples() >= 20);
    // No stack is wrong, not even before there is a snapshot hint.
    let is_sound = |stack: &Stack| if stack.has(&[marker]) { is_right(stack) } else { !stack.is_damaged() };
    daemon.stacks(&selector).assert_share(1.0, |stack| is_sound(stack) || stack.is_truncated());

    let counts =
        || ["profilerd_snapshot_bytes_total", "profilerd_samples_taken_total"].map(|name| daemon.metrics().sum(name));
    let (before, stacks, after) = (counts(), daemon.next_stacks(&selector, marker), counts());
    stacks.expect_with(marker).assert_share(0.9, is_right);
    (after[0] - before[0]) / (after[1] - before[1])
}
