//! Programs in containers, nested namespaces and unusual file systems.

use super::{assert_whole, build, build_chain};
use crate::support::{Sandbox, wait_until};

/// A command that runs `box/app` as `/app`'s neighbour in new namespaces, on a mount that only those can see.
pub fn contained(arguments: &str) -> String {
    format!(
        "unshare --mount --pid --fork sh -c 'mount -t tmpfs none inside && cp box/app inside && cd inside && exec \"$PWD/app\" {arguments}'"
    )
}

#[test]
fn a_container_s_file_is_not_taken_from_the_host_even_when_the_container_is_brief() {
    let sandbox = Sandbox::new();
    build_chain(&sandbox, "real", &[]);
    build_chain(&sandbox, "decoy", &[]);
    sandbox.shell("mkdir box inside; mv real box/app; mv decoy inside/app");
    let script = format!("for i in $(seq 25); do {}; done", contained("20"));
    let stacks = sandbox.record(&[], &["sh", "-c", &script]).stacks.of("app");
    assert_whole(&stacks, &["main", "real_outer", "leaf"]);
    assert_eq!(stacks.with("decoy_outer").samples(), 0);
}

#[test]
fn a_process_two_namespaces_down_has_the_pid_that_the_daemon_sees() {
    let sandbox = Sandbox::new();
    let nested = build_chain(&sandbox, "nested", &[]);
    let daemon = sandbox.daemon(&[]);
    let unshare = ["--pid", "--fork", "--kill-child"];
    let _running =
        sandbox.spawn(sandbox.command("unshare").args(unshare).arg("unshare").args(unshare).args([&nested, "1000000"]));
    assert_whole(&daemon.wait_for_stacks("comm=nested", "leaf"), &["main", "nested_outer", "leaf"]);
    let pid = &daemon.wait_for_process("comm=nested")["pid"];
    assert_eq!(sandbox.shell(&format!("cat /proc/{pid}/comm")), "nested\n");
}

#[test]
fn files_with_equal_inodes_or_on_an_overlay_are_told_apart() {
    let sandbox = Sandbox::new();
    for name in ["one", "two", "low"] {
        build_chain(&sandbox, name, &[]);
    }
    build(&sandbox, "lives", &[]);
    sandbox.shell(
        "mkdir a b c merged; for place in a b c; do mount -t tmpfs none $place; done; cp one a; cp two b; mv low c
         test $(stat -c %i a/one) = $(stat -c %i b/two)
         mkdir a/upper a/work; mount -t overlay none -o lowerdir=c,upperdir=a/upper,workdir=a/work merged",
    );
    let stacks = sandbox.record(&[], &["sh", "-c", "a/one 100; b/two 100; ./lives spawn 40 merged/low 5"]).stacks;
    for name in ["one", "two", "low"] {
        assert_whole(&stacks.of(name), &["main", &format!("{name}_outer"), "leaf"]);
    }
}

#[test]
fn a_mount_is_let_go_soon_after_its_last_process_though_others_use_its_files() {
    let sandbox = Sandbox::new();
    let program = build_chain(&sandbox, "mounted", &["-static"]);
    sandbox.shell("mkdir disk; mount --bind . disk");
    let daemon = sandbox.daemon(&[]);
    sandbox.shell("chroot disk /mounted");
    let _outside = sandbox.spawn(sandbox.command(&program).arg("1000000"));
    assert_whole(&daemon.wait_for_stacks("comm=mounted", "leaf"), &["main", "mounted_outer", "leaf"]);
    wait_until("the mount to be free", || sandbox.run(sandbox.command("umount").arg("disk")).status.success());
}
