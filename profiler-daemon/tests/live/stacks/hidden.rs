//! Pages that are resident, but fault when they are touched. `mprotect` hides them in the way that NUMA balancing does.

use super::build;
use crate::support::{Sandbox, Stack, in_guest, wait_for};

/// Whether a stack of `cold.c` or `cold.py` has all its frames.
pub fn is_whole_cold(stack: &Stack) -> bool {
    let downs = stack.frames.iter().filter(|frame| *frame == "down").count();
    !stack.is_truncated() && stack.has(&["work", "down"]) && downs == 24
}

#[test]
fn outer_frames_are_read_from_hidden_pages_small_and_huge() {
    let sandbox = Sandbox::new();
    let (program, daemon) = (build(&sandbox, "cold", &[]), sandbox.daemon(&["--frequency=49"]));
    // Under emulation, clearing the huge pages takes tens of samples.
    let enough = if in_guest() { 1000 } else { 100 };
    for treatment in ["hide", "hide-huge"] {
        // The kernel writes to a thread's `rseq` area, which would be among the hidden pages.
        let cold =
            sandbox.spawn(sandbox.command(&program).arg(treatment).env("GLIBC_TUNABLES", "glibc.pthread.rseq=0"));
        let own = format!("pid={}", cold.pid());
        let stacks = wait_for("samples", || Some(daemon.stacks(&own)).filter(|stacks| stacks.samples() >= enough));
        stacks.assert_share(
            1.0,
            |stack| if stack.has(&["leaf"]) { is_whole_cold(stack) } else { !stack.has(&["[gap]"]) },
        );
        stacks.expect_with("leaf");
        stacks.assert_share(0.9, is_whole_cold);
    }
}
