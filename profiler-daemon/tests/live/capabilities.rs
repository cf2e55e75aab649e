//! The capabilities that the unit and the manifest grant are enough, and none can be spared.

use std::fs;
use std::process::Command;

use crate::support::{DEPLOY, Daemon, PROFILERD, Sandbox, arch, wait_for, wait_until};

/// The unit's capabilities, without `CAP_`.
pub fn granted() -> Vec<String> {
    let unit = fs::read_to_string(format!("{DEPLOY}/profilerd.service")).unwrap();
    let list = unit.lines().find_map(|line| line.strip_prefix("AmbientCapabilities=")).unwrap();
    assert!(unit.contains(&format!("\nCapabilityBoundingSet={list}\n")));
    list.split(' ').map(|name| name.trim_start_matches("CAP_").to_owned()).collect()
}

/// The sandbox's copy of profilerd, run by user `nobody` with all the granted capabilities but one.
fn profilerd_without(sandbox: &Sandbox, removed: &str) -> Command {
    let kept: String = granted().iter().filter(|name| *name != removed).map(|name| format!(",+{name}")).collect();
    let mut command = sandbox.command("setpriv");
    command.args(["--reuid=65534", "--regid=65534", "--clear-groups", "--no-new-privs"]);
    command.args(
        ["--inh-caps", "--ambient-caps", "--bounding-set"].map(|set| format!("{set}=-all{}", kept.to_lowercase())),
    );
    command.arg(sandbox.path("profilerd"));
    command
}

#[test]
fn the_manifest_grants_what_the_unit_does() {
    let manifest = fs::read_to_string(format!("{DEPLOY}/kubernetes/daemonset.yaml")).unwrap();
    assert!(manifest.contains(&format!("add: [{}]", granted().join(", "))) && manifest.contains("drop: [ALL]"));
}

#[test]
fn check_names_whichever_is_removed() {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("cp {PROFILERD} ."));
    sandbox.run(profilerd_without(&sandbox, "").arg("check")).assert_success();
    for name in granted() {
        let finished = sandbox.run(profilerd_without(&sandbox, &name).arg("check"));
        let missing: Vec<&str> = finished.stdout.lines().filter(|line| line.starts_with("MISSING")).collect();
        assert!(matches!(missing[..], [line] if line.ends_with(&format!("CAP_{name}"))), "{finished:#?}");
        assert_eq!(finished.status.code(), Some(1));
    }
}

#[test]
fn together_they_name_everything_and_each_is_needed() {
    let sandbox = Sandbox::new();
    sandbox.compile("spin.c", &[]);
    sandbox.shell(&format!("cp {PROFILERD} .; cp spin deleted; install -m 700 -o 1234 spin private"));
    // They give way to the daemon, which starts five times.
    let start = |arguments: &[&str]| {
        let other_user = ["setpriv", "--reuid=1234", "--regid=1234", "--clear-groups"];
        sandbox.spawn(sandbox.command("nice").args(other_user).args(arguments))
    };
    // Through the loader, `deleted` is mapped as a library is, and /proc/PID/exe does not lead to it.
    let targets = [
        start(&["./private"]),
        start(&[arch::LOADER, "./deleted"]),
        start(&["dd", "if=/dev/zero", "of=/dev/null", "bs=1M"]),
    ];
    let maps = format!("/proc/{}/maps", targets[1].outer_pid());
    wait_until("the program to be mapped", || fs::read_to_string(&maps).unwrap().contains("/deleted"));
    fs::remove_file(sandbox.path("deleted")).unwrap();

    // A process's name has at most 15 bytes.
    let loader = &arch::LOADER.rsplit('/').next().unwrap()[..15];
    // Whether another user's private program, a deleted library and the kernel have their names.
    let named_without = |removed: &str| {
        let probes = [("private", "middle"), (loader, "middle"), ("dd", "vfs_read")];
        let flags = ["run", "--listen=127.0.0.1:0", "--data-dir", &format!("without-{removed}")];
        let daemon = Daemon::ready(sandbox.spawn(profilerd_without(&sandbox, removed).args(flags)));
        let stacks = wait_for("samples of every target", || {
            Some(daemon.stacks("")).filter(|stacks| probes.iter().all(|(comm, _)| stacks.of(comm).samples() >= 10))
        });
        probes.map(|(comm, frame)| stacks.of(comm).with(frame).samples() > 0)
    };
    assert_eq!(named_without(""), [true, true, true]);
    // Newer kernels show mappings to `CAP_PERFMON`, so a file that has a path in our own root may still be found.
    assert!(!named_without("SYS_PTRACE")[1]);
    assert!(!named_without("DAC_READ_SEARCH")[0]);
    assert_eq!(named_without("CHECKPOINT_RESTORE"), [true, false, true]);
    // Only a host that is set up to show the kernel's addresses to everybody does without it.
    let sysctl = |name| fs::read_to_string(format!("/proc/sys/kernel/{name}")).unwrap().trim().parse::<i32>().unwrap();
    assert_eq!(
        named_without("SYSLOG"),
        [true, true, sysctl("kptr_restrict") == 0 && sysctl("perf_event_paranoid") <= 1]
    );
}
