//! `profilerd run` and `profilerd check`.

use std::os::unix::net::UnixDatagram;

use crate::support::{Daemon, PROFILERD, Sandbox, wait_until};

#[test]
fn a_flag_beats_its_variable_which_beats_the_file() {
    let sandbox = Sandbox::new();
    let file = sandbox.write("windows.toml", "\u{feff}# Saved on Windows\r\nfrequency = 11\r\n");
    for (variable, flags, expected) in [("", &[][..], 11), ("22", &[], 22), ("22", &["--frequency", "33"], 33)] {
        let mut command = sandbox.daemon_command(PROFILERD);
        command.env("PROFILERD_FREQUENCY", variable).args(["run", "--config", &file]).args(flags);
        let log = Daemon::ready(sandbox.spawn(&mut command)).stop().assert_success().stderr;
        assert!(log.contains(&format!("sampling at {expected} Hz")), "{log}");
    }
}

#[test]
fn systemd_hears_of_the_start_the_sampling_thread_and_the_stop() {
    let sandbox = Sandbox::new();
    let systemd = UnixDatagram::bind(sandbox.path("notify")).unwrap();
    systemd.set_nonblocking(true).unwrap();
    let mut heard = String::new();
    let mut wait_to_hear = |message: &str| {
        wait_until(message, || {
            let mut buffer = [0; 512];
            while let Ok(length) = systemd.recv(&mut buffer) {
                heard += &String::from_utf8_lossy(&buffer[..length]);
            }
            heard.contains(message)
        });
    };
    let mut command = sandbox.daemon_command("sh");
    command.env("NOTIFY_SOCKET", sandbox.path("notify")).env("WATCHDOG_USEC", "20000000");
    let daemon = Daemon::ready(sandbox.spawn(command.args(["-c", "WATCHDOG_PID=$$ exec $0 run", PROFILERD])));
    wait_to_hear("READY=1");
    wait_to_hear("WATCHDOG=1");
    daemon.stop().assert_success();
    wait_to_hear("STOPPING=1");
}

#[test]
fn hidden_kallsyms_cost_only_kernel_names() {
    let sandbox = Sandbox::new();
    let spin = sandbox.compile("spin.c", &[]);
    sandbox.shell("mount --bind /dev/null /proc/kallsyms");
    let report = sandbox.run(sandbox.command(PROFILERD).arg("check")).assert_success().stdout;
    assert!(report.contains("kallsyms is hidden") && report.contains("every eBPF program loads"), "{report}");
    sandbox.record(&[], &[&spin, "0.2"]).stacks.assert_chain(&["main", "outer", "middle", "leaf"]);
}
