//! `cargo xtask vm`: tests on Debian's own kernels, in QEMU guests that have no network.

mod disk;
mod kernel;
mod paths;
mod qemu;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail};

use self::kernel::Kernel;
use self::paths::{directory, script};
use self::qemu::{Accelerator, Guest};
use crate::package::{self, copy_with_libraries, fresh, write};
use crate::shell::{self, Checked, step};
use crate::tools;

/// The series that Debian 12 ships, oldest first.
const SERIES: [&str; 2] = ["6.1", "6.12"];
/// The live tests that depend most on the kernel, need no more than gcc and Python, and suit an emulated CPU.
const DEFAULT_TESTS: &[&str] = &[
    "capabilities::",
    "cli::record::a_recording_of_a_pid",
    "guest::",
    "python::faults::a_crash_has_python_frames",
    "python::stacks::every_way_into_a_frame",
    "stacks::crashes::a_fault_that_was_handled",
    "stacks::crashes::a_wild_jump",
    "stacks::crashes::an_overflow",
    "stacks::depth::a_frame_with_absent_pages",
    "stacks::hidden::",
    "waits::dumps::old_deadlocks",
    "waits::history::deadlocks",
    "waits::oom::",
];
/// It brings up a whole cluster, so it runs only when a filter names it.
const KUBELET_TEST: &str = "kubelet";

#[derive(clap::Args)]
pub struct Options {
    /// Boot only this series of kernels
    #[arg(long, value_parser = SERIES)]
    kernel: Option<String>,
    /// Only load the eBPF programs and take one profile, in a small guest, as `cargo xtask test` does
    #[arg(long)]
    smoke: bool,
    /// Test this build of profilerd. A release build makes an emulated guest much quicker
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// Boot with cgroup v1. Some of the default tests need v2, so give filters. Debian's 6.12 has no memory controller there
    #[arg(long)]
    cgroup_v1: bool,
    /// How to run the guest [default: KVM if a kernel boots under it]
    #[arg(long)]
    accel: Option<Accelerator>,
    /// Run the live tests whose names contain one of these. `kubelet` runs the DaemonSet in a one-node cluster
    filters: Vec<String>,
}

pub fn vm(options: &Options) -> Result<()> {
    let live = shell::build_program(&["test", "--no-run", "--test", "live"], "live")?;
    let binary = shell::build_program(&["test", "--no-run", "--test", "live"], "profilerd")?;
    let series = SERIES.into_iter().filter(|series| options.kernel.as_deref().is_none_or(|only| only == *series));
    let mut failed = Vec::new();
    for series in series {
        let result = step(&format!("Linux {series}"), || match options.smoke {
            true => smoke(series, options.binary.as_ref().unwrap_or(&binary), options.accel),
            false => live_tests(series, &binary, &live, options),
        });
        failed.extend(result.err().map(|error| format!("{error:#}")));
    }
    if !failed.is_empty() {
        bail!("{}", failed.join("; "));
    }
    Ok(())
}

/// The check that CI makes: the oldest tested kernel accepts every program.
pub fn smoke_oldest(binary: &Path) -> Result<()> {
    smoke(SERIES[0], binary, Some(Accelerator::Tcg))
}

fn smoke(series: &str, binary: &Path, accelerator: Option<Accelerator>) -> Result<()> {
    tools::apt(&["busybox-static", "cpio", "qemu-system-x86"])?;
    let kernel = Kernel::fetch(series)?;
    let root = fresh(directory().join("initramfs"))?;
    copy_with_libraries(binary, &root)?;
    write(&root.join("bin/busybox"), fs::read("/bin/busybox")?, 0o755)?;
    write(&root.join("init"), script("smoke")?, 0o755)?;
    let mut compile = Command::new("gcc");
    compile.args(["-O2", "-fomit-frame-pointer", "-o"]).arg(root.join("bin/spin"));
    compile.arg(shell::workspace().join("profiler-daemon/tests/programs/spin.c")).run()?;
    let pack = "find . | cpio --quiet --create --format=newc --owner=0:0 >../initramfs.cpio";
    Command::new("sh").args(["-c", pack]).current_dir(&root).run()?;

    let mut guest = Guest::new(&kernel, accelerator, 1024, "");
    guest.qemu.arg("-initrd").arg(directory().join("initramfs.cpio"));
    guest.run(Duration::from_secs(600))
}

fn live_tests(series: &str, built: &Path, live: &Path, options: &Options) -> Result<()> {
    tools::apt(&["e2fsprogs", "mmdebstrap", "qemu-system-x86"])?;
    let kernel = Kernel::fetch(series)?;
    let root = disk::debian()?;
    let binary = options.binary.as_deref().unwrap_or(built);

    // The tests know these by the paths that they had when they were compiled, so they keep them in the guest.
    let packed = package::test_packages_dir();
    let [deb, tarball, image] = package::assemble(binary, &packed)?;
    let sources = ["deploy", "docs", "profiler-daemon/tests"].map(|name| shell::workspace().join(name));
    let mut files = [&[live.into(), deb, tarball][..], &sources].concat();
    let mut filters: Vec<&str> = options.filters.iter().map(String::as_str).collect();
    if filters.is_empty() {
        filters.extend(DEFAULT_TESTS);
    }
    let names = Command::new(live).arg("--list").read()?;
    if let Some(stale) = filters.iter().find(|filter| !names.contains(**filter)) {
        bail!("no live test has `{stale}` in its name");
    }
    if filters.iter().any(|filter| filter.contains(KUBELET_TEST)) {
        let programs = tools::conda(tools::KUBERNETES.0, tools::KUBERNETES.1)?.join("bin");
        let used = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "kubelet"];
        files.extend(used.map(|name| programs.join(name)));
        files.extend(disk::container_images(&image, &packed)?);
    } else {
        filters.extend(["--skip", KUBELET_TEST]);
    }

    let extra = fresh(directory().join("extra"))?;
    write(&extra.join("etc/systemd/system/tests.service"), script("tests.service")?, 0o644)?;
    // The checkout may be under /tmp, which would be emptied at boot.
    write(&extra.join("etc/tmpfiles.d/tmp.conf"), "", 0o644)?;
    write(&extra.join(built.strip_prefix("/")?), fs::read(binary)?, 0o755)?;
    write(&extra.join("run-tests"), script("run-tests")?, 0o755)?;
    let command = [&[&*live.to_string_lossy()][..], &filters].concat().join("\n");
    write(&extra.join("test-command"), command, 0o644)?;
    kernel.install_modules(&extra)?;
    let payload = directory().join("payload.tar");
    let mut tar = Command::new("tar");
    tar.args(["--owner=root:0", "--group=root:0", "--transform=s,^/,,", "-cPf"]).arg(&payload).args(files);
    tar.arg("-C").arg(&extra).arg(".").run()?;

    let boot = "root=/dev/nvme0n1 rootwait rw init=/boot-tests systemd.unit=tests.service systemd.show_status=error";
    let boot = format!("{boot} systemd.unified_cgroup_hierarchy={}", u8::from(!options.cgroup_v1));
    let mut guest = Guest::new(&kernel, options.accel, 4096, &boot);
    disk::set_payload(&root, &payload)?;
    guest.attach_disk(&root);
    guest.run(Duration::from_secs(3600))
}
