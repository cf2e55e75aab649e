//! Whatever stops a start gets one line, with the cause and the cure.

use std::fs;
use std::net::TcpListener;
use std::path::Path;

use crate::support::{PROFILERD, Sandbox};

/// Runs a shell script in which `$0` is profilerd.
#[track_caller]
fn assert_refused(sandbox: &Sandbox, script: &str, cause: &str, cure: &str) {
    let finished = sandbox.run(sandbox.daemon_command("sh").args(["-ec", script, PROFILERD]));
    assert!(matches!(finished.status.code(), Some(1 | 2)), "{finished:#?}");
    let [line] = finished.stderr.lines().collect::<Vec<_>>()[..] else { panic!("not one line: {finished:#?}") };
    assert!(line.contains(cause) && line.contains(cure), "{line}");
    for trace in ["ran", "profile.svg"] {
        assert!(!Path::new(&sandbox.path(trace)).exists(), "{script} left {trace}");
    }
}

#[test]
fn missing_privilege() {
    let sandbox = Sandbox::new();
    for subcommand in ["run", "record -- touch ran"] {
        let script = format!("setpriv --bounding-set=-all --inh-caps=-all $0 {subcommand}");
        assert_refused(&sandbox, &script, "CAP_BPF, CAP_PERFMON", "sudo");
    }
}

#[test]
fn a_user_namespace() {
    assert_refused(&Sandbox::new(), "unshare --map-root-user $0 run", "user namespace", "host's root");
}

#[test]
fn an_old_kernel() {
    assert_refused(&Sandbox::new(), "setarch --uname-2.6 $0 run", "is too old", "5.15");
}

#[test]
fn no_btf() {
    let script = "mount -t tmpfs none /sys/kernel/btf; $0 run";
    assert_refused(&Sandbox::new(), script, "no BTF", "CONFIG_DEBUG_INFO_BTF");
}

#[test]
fn another_namespaces_proc() {
    assert_refused(&Sandbox::new(), "unshare --pid --fork $0 run", "/proc", "--mount-proc");
}

#[test]
fn a_port_in_use() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    assert_refused(&Sandbox::new(), &format!("$0 run --listen {address}"), &address, "--listen");
}

#[test]
fn an_unknown_pid_or_cgroup() {
    let sandbox = Sandbox::new();
    assert_refused(&sandbox, "$0 record --pid 4194305 -- touch ran", "no process has PID 4194305", "ps");
    assert_refused(&sandbox, "$0 run --cgroup /etc", "/etc is not a cgroup", "/sys/fs/cgroup");
}

#[test]
fn an_unwritable_output() {
    let sandbox = Sandbox::new();
    assert_refused(&sandbox, "$0 record -o nowhere/p.svg -- touch ran", "nowhere/p.svg", "--output");
    assert_refused(&sandbox, "$0 record -o p.png -- touch ran", "p.png", "--format");
}

#[test]
fn a_mistake_in_the_settings() {
    let sandbox = Sandbox::new();
    for (text, cause, cure) in [
        ("\nfrequncy = 49", "line 2: unknown key `frequncy`", "`frequency`"),
        ("frequency = 0", "line 1: `frequency`", "1..=20000"),
        ("retention = \"a week\"", "`retention`", "7d"),
        ("log_level = \"loud\"", "`log_level`", "warn"),
        ("tls_cert = \"cert.pem\"", "--tls-key", "both"),
        ("token = \"\"", "--token", "openssl rand"),
        ("exclude_namespace = [\"vault\"]", "pods", "--kubernetes-node"),
    ] {
        sandbox.write("settings.toml", text);
        assert_refused(&sandbox, "$0 run --config settings.toml", cause, cure);
    }
    fs::remove_file(sandbox.path("settings.toml")).unwrap();
    assert_refused(&sandbox, "$0 run --config settings.toml", "settings.toml", "--config");
}
