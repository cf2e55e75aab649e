//! The daemon in the first PID namespace, with no selection.

use super::host;
use crate::support::{Daemon, PROFILERD, Process, Sandbox, wait_until};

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
