//! The daemon in the first PID namespace, with no selection.

use super::{attempt, host};
use crate::support::{Daemon, PROFILERD, Process, Sandbox, wait_for, wait_until};

#[test]
#[ignore = "takes over the machine"]
fn a_cpu_is_sampled_whenever_it_is_online() {
    let set_online = |online: u8| host(&format!("echo {online} >/sys/devices/system/cpu/cpu1/online"));
    let sandbox = Sandbox::new();
    set_online(0);
    let daemon = Daemon::ready(Process::spawn(sandbox.daemon_command(PROFILERD).args(["run", "--frequency=99"])));
    for name in ["plugged", "replugged"] {
        let program = sandbox.compile_with("gcc", "spin.c", name, &[]);
        // The second time, it is back before the daemon can have seen it go.
        set_online(0);
        set_online(1);
        let _pinned = sandbox.spawn(sandbox.command("taskset").args(["--cpu-list", "1", &program]));
        // It may have run elsewhere until `taskset` took hold, but not under this name.
        daemon.wait_for_stacks(&format!("comm={name}"), "leaf").assert_chain(&["main", "outer", "middle", "leaf"]);
    }
    daemon.stop().assert_success();
}

#[test]
#[ignore = "takes over the machine"]
fn kernel_threads_have_kernel_stacks_and_idle_has_none() {
    let sandbox = Sandbox::new();
    host("true");
    let daemon = Daemon::ready(Process::spawn(sandbox.daemon_command(PROFILERD).args(["run", "--frequency=99"])));
    let workers = || daemon.stacks("comm=kworker*");
    wait_until("a kernel thread to be sampled", || {
        host("dd if=/dev/zero of=/var/tmp/dirty bs=1M count=8; sync; rm /var/tmp/dirty; unshare --net true");
        workers().with("worker_thread").samples() > 0
    });
    assert!(workers().0.iter().flat_map(|stack| &stack.frames).all(|frame| frame.ends_with("_[k]")), "{:?}", workers());
    assert_eq!(daemon.stacks("").with("do_idle").samples(), 0);
}

#[test]
#[ignore = "takes over the machine"]
fn when_the_host_runs_out_of_memory_the_report_names_no_limit() {
    let sandbox = Sandbox::new();
    let hog = sandbox.compile("waits/hog.c", &[]);
    let daemon = Daemon::ready(Process::spawn(sandbox.daemon_command(PROFILERD).args(["run", "--frequency=99"])));
    assert!(!attempt(&format!("echo 1000 >/proc/self/oom_score_adj; exec {hog}")).status.success());
    let id = wait_for("the report", || {
        daemon.json("/api/v1/crashes?comm=hog")["crashes"][0]["id"].as_str().map(str::to_owned)
    });
    let text = daemon.get(&format!("/api/v1/crashes/{id}?format=text"));
    assert!(text.contains("the host or a NUMA node was out of memory"), "{text}");
    // The allocator's stack follows the victim's, after an empty line.
    let victim = text.lines().take_while(|line| !line.is_empty());
    let functions: Vec<_> = victim.filter_map(|line| line.strip_prefix('#')?.split(' ').nth(1)).collect();
    assert!(functions.windows(2).any(|pair| pair == ["fill", "main"]), "{text}");
}
