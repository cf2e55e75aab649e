//! The places in which an interpreter can be.

use std::env::consts::ARCH;

use super::{DEBIAN, embed, once_detected, script};
use crate::support::{Sandbox, arch, tool};

const CALLBACK: &str = "
import host
def inner(): sum(range(100_000))
def outer(): host.call(inner)
while True: outer()";

#[test]
fn a_program_that_loads_the_library_keeps_its_own_frames() {
    let sandbox = Sandbox::new();
    let (program, daemon) = (embed(&sandbox, &["-lpython3.11"]), sandbox.daemon(&[]));
    let _running = sandbox.spawn(sandbox.command(&program).arg(CALLBACK));
    let stacks = once_detected(&daemon, "comm=embed&interpreter=hide", "inner");
    stacks.assert_chain(&["main", "<module>", "outer", "host_call", "inner"]);
}

#[test]
fn a_static_program_needs_no_symbol() {
    let sandbox = Sandbox::new();
    let archive = format!("/usr/lib/python3.11/config-3.11-{ARCH}-linux-gnu/libpython3.11.a");
    let program = embed(&sandbox, &["-static", "-s", &archive, "-lexpat", "-lz", "-lm"]);
    let daemon = sandbox.daemon(&[]);
    let _running = sandbox.spawn(sandbox.command(&program).arg(CALLBACK));
    once_detected(&daemon, "comm=embed", "inner").expect_with("inner").assert_share(0.99, |stack| {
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
    let stacks = once_detected(&daemon, "comm=app", "large");
    stacks.assert_share(0.99, |stack| stack.runs_through(&["_start", "Py_RunMain", "<module>"]));
    stacks.with("large").assert_share(0.99, |stack| stack.has(&["<module>", "large"]));
}

#[test]
#[ignore = "needs conda-forge's Python"]
fn the_interpreters_own_jit_has_python_frames_and_asks_for_no_map() {
    let code = "import time\ndef hot(): sum([i * i for i in range(99_999)])\nwhile time.process_time() < 1: hot()";
    for environment in ["python313", "python314"] {
        let python = tool(environment, "bin/python");
        let recording = Sandbox::new().record(&[], &["env", "PYTHON_JIT=1", &python, "-c", code]);
        recording.stacks.with("hot").assert_chain(&["<module>", "hot", "[jit]"]);
        assert!(!recording.stderr.contains("Hint for python"), "{}", recording.stderr);
    }
}

/// Calls the machine code in the file `loop`, from memory. Where caches need it, the kernel cleans them in `mprotect`.
const FOREIGN_JIT: &str = "
import ctypes, mmap, time
code = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE)
code.write(open('loop', 'rb').read())
address = ctypes.addressof(ctypes.c_char.from_buffer(code))
ctypes.CDLL(None).mprotect(ctypes.c_void_p(address), mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_EXEC)
end = time.process_time() + 0.3
while time.process_time() < end: ctypes.CFUNCTYPE(None)(address)()";

#[test]
fn another_jit_in_the_process_still_gets_its_hint() {
    let sandbox = Sandbox::new();
    sandbox.write("loop", arch::LONG_LOOP);
    let recording = sandbox.record(&[], &[DEBIAN, "-c", FOREIGN_JIT]);
    assert!(recording.stderr.contains("generated code has no names"), "{}", recording.stderr);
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
