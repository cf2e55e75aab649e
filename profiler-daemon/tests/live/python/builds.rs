//! The places in which an interpreter can be.

use super::{DEBIAN, embed, script};
use crate::support::Sandbox;

const CALLBACK: &str = "
import host
def inner(): sum(range(100_000))
def outer(): host.call(inner)
while True: outer()";

const ARCHIVE: &str = "/usr/lib/python3.11/config-3.11-x86_64-linux-gnu/libpython3.11.a";

#[test]
fn a_program_that_loads_the_library_keeps_its_own_frames() {
    let sandbox = Sandbox::new();
    let (program, daemon) = (embed(&sandbox, &["-lpython3.11"]), sandbox.daemon(&[]));
    let _running = sandbox.spawn(sandbox.command(&program).arg(CALLBACK));
    let stacks = daemon.wait_for_stacks("comm=embed&interpreter=hide", "inner");
    stacks.assert_chain(&["main", "<module>", "outer", "host_call", "inner"]);
}

#[test]
fn a_static_program_needs_no_symbol() {
    let sandbox = Sandbox::new();
    let program = embed(&sandbox, &["-static", "-s", ARCHIVE, "-lexpat", "-lz", "-lm"]);
    let daemon = sandbox.daemon(&[]);
    let _running = sandbox.spawn(sandbox.command(&program).arg(CALLBACK));
    daemon.wait_for_stacks("comm=embed", "inner").with("inner").assert_share(0.99, |stack| {
        let at = |name: &str| stack.frames.iter().position(|frame| frame == name);
        stack.has(&["<module>", "outer"]) && at("inner") > at("outer").map(|outer| outer + 1) && !stack.is_truncated()
    });
}

#[test]
fn a_copy_in_a_container_needs_neither_its_name_nor_its_sections() {
    let sandbox = Sandbox::new();
    let mut copy = std::fs::read(DEBIAN).unwrap();
    // These are `e_shoff`, and `e_shnum` with `e_shstrndx`.
    copy[40..48].fill(0);
    copy[60..64].fill(0);
    let (copy, daemon) = (sandbox.write("copy", copy), sandbox.daemon(&[]));
    let inside = r#"mount -t tmpfs none /mnt; install "$0" /mnt/app; PYTHONHOME=/usr /mnt/app "$1" 1000"#;
    let mut container = sandbox.command("unshare");
    container.args(["--mount", "--pid", "--fork", "--kill-child", "sh", "-ec", inside, &copy, &script("shares.py")]);
    let _running = sandbox.spawn(&mut container);
    daemon.wait_for_stacks("comm=app", "large").assert_chain(&["<module>", "large"]);
}

#[test]
fn another_program_in_the_same_process_gets_no_python_frames() {
    let sandbox = Sandbox::new();
    let (spin, daemon) = (sandbox.compile("spin.c", &[]), sandbox.daemon(&[]));
    let code = "import os, sys\nwhile not os.path.exists('go'): sum(range(9999))\nos.execv(sys.argv[1], ['spin'])";
    let _running = sandbox.spawn(sandbox.command(DEBIAN).args(["-c", code, &spin]));
    daemon.wait_for_stacks("comm=python3", "<module>");
    sandbox.write("go", "");
    let stacks = daemon.wait_for_stacks("comm=spin", "leaf");
    stacks.assert_chain(&["main", "outer", "middle", "leaf"]);
    assert_eq!(stacks.with("<module>").samples(), 0);
}
