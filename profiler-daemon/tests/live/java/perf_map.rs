//! A JVM whose version is not known, which has only its perf map to name its code.

use std::ops::Range;

use super::{DEBIAN, Jdk};
use crate::support::{Folded, PROFILERD, Sandbox, wait_until};

/// Overwrites the version that the JVM shows to debuggers.
fn give_future_version(sandbox: &Sandbox, pid: u32) {
    sandbox.shell(&format!(
        "set -- $(grep -m1 libjvm /proc/{pid}/maps)
        offset=$(nm -C $6 | awk '/Abstract_VM_Version::_vm_major_version/ {{ print $1 }}')
        printf c | dd of=/proc/{pid}/mem seek=$((0x${{1%-*}} + 0x$offset)) oflag=seek_bytes conv=notrunc"
    ));
}

/// The flags make the JVM compile early and free dead code at once. OpenJDK 20 has dropped the sweeper, and its flag.
const RECOMPILING: [&str; 8] = [
    "-XX:+PreserveFramePointer",
    "-XX:-Inline",
    "-XX:-TieredCompilation",
    "-Xbatch",
    "-XX:CompileThreshold=500",
    "-XX:+UseSerialGC",
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-XX:SweeperThreshold=0",
];

#[test]
fn an_unknown_version_gets_a_hint_and_its_old_map_names_no_code_that_has_replaced_what_it_lists() {
    let Jdk { sandbox, .. } = Jdk::new(DEBIAN, "Recompile");
    let jdk = format!("{DEBIAN}/bin");
    let jvm = sandbox.spawn(sandbox.command(&format!("{jdk}/java")).args(RECOMPILING).arg("Recompile"));
    let (pid, map) = (jvm.pid(), format!("/tmp/perf-{}.map", jvm.pid()));
    let write_map = || sandbox.shell(&format!("{jdk}/jcmd {pid} Compiler.perfmap >/dev/null; cat {map}"));
    let record = || {
        let stacks = Folded::parse(&sandbox.shell(&format!("{PROFILERD} record -p {pid} -d 2s --frequency 499 -o -")));
        stacks.filter(|stack| stack.has_part("JavaMain"))
    };
    wait_until("the old code", || jvm.stdout().contains("Old is compiled"));
    give_future_version(&sandbox, pid);
    let unnamed =
        sandbox.run(sandbox.command(PROFILERD).args(["record", "-p", &pid.to_string(), "-d", "1s", "-o", "-"]));
    assert!(unnamed.stderr.contains("can't read this version of the JVM") && unnamed.stdout.contains("[jit]"));
    let old_map = write_map();
    record().assert_share(0.95, |stack| stack.has_part("Recompile$Old") || stack.has_part("Recompile$Kept"));

    sandbox.write("Old.stop", "");
    wait_until("the new code", || jvm.stdout().contains("New is compiled"));
    let stale = record();
    let new_map = write_map();
    let fresh = record();
    sandbox.shell(&format!("rm {map}"));

    let ranges = |map: &str, class: &str| -> Vec<Range<u64>> {
        let number = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap();
        let lines = map.lines().filter(|line| line.contains(class)).map(|line| line.split(' ').collect::<Vec<_>>());
        lines.map(|fields| number(fields[0])..number(fields[0]) + number(fields[1])).collect()
    };
    let (old, new) = (ranges(&old_map, "Recompile$Old"), ranges(&new_map, "Recompile$New"));
    assert!(new.iter().any(|new| old.iter().any(|old| old.contains(&new.start))), "no address was reused");
    stale.assert_share(1.0, |stack| !stack.has_part("Recompile$Old"));
    stale.assert_share(0.1, |stack| stack.has_part("long Recompile$Kept.spin(long, int[])"));
    fresh.assert_share(0.95, |stack| stack.has_part("Recompile$New") || stack.has_part("Recompile$Kept"));
}
