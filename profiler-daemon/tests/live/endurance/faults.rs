//! A file system that hangs costs only the processes that are on it.

use rustix::process::Signal;

use super::account;
use crate::support::{Sandbox, wait_until};

#[test]
fn a_program_on_a_mount_that_never_answers_holds_up_no_other() {
    let sandbox = Sandbox::new();
    sandbox.compile("stacks/chain.c", &[]);
    sandbox.shell("mkdir source mount; cp chain source/stranded");
    let server = sandbox.spawn(sandbox.command("bindfs").args(["-f", "source", "mount"]));
    wait_until("the mount", || !sandbox.shell("ls mount").is_empty());
    let run = |program: &str| sandbox.spawn(sandbox.command("sh").args(["-c", &format!("exec {program} 1000000")]));
    let stranded = run("mount/stranded");
    wait_until("it to have run", || {
        let times = std::fs::read_to_string(format!("/proc/{}/schedstat", stranded.outer_pid())).unwrap();
        times.split(' ').next().unwrap().parse::<u64>().unwrap() > 100_000_000
    });
    server.signal(Signal::STOP);

    let daemon = sandbox.daemon(&[]);
    // Killed first, also if the test fails, since nothing that waits for it can end before.
    let server = server;
    let healthy = run("./chain");
    daemon.wait_for_stacks("comm=chain", "leaf").assert_chain(&["main", "outer", "leaf"]);
    wait_until("its samples to be given up", || daemon.stacks("comm=stranded").samples() > 100);
    // Its code can still be read in its memory, but nothing has its names.
    daemon.stacks("comm=stranded").assert_share(0.99, |stack| stack.is_truncated() || stack.frames.len() >= 5);
    assert_eq!(daemon.request("/healthz").0, 200);

    drop(healthy);
    stranded.signal(Signal::STOP);
    assert_eq!(account(&daemon).1, 0.0);
    drop(server);
}
