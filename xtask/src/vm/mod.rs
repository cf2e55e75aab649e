//! `cargo xtask vm`: tests on Debian's own kernels, in QEMU guests that have no network.

mod disk;
mod initramfs;
mod kernel;
mod paths;
mod qemu;
mod smoke;

use std::fs;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use self::initramfs::Initramfs;
use self::kernel::Kernel;
use self::paths::{directory, script};
use self::qemu::{Accelerator, Guest};
use crate::arch::Arch;
use crate::shell::{self, Checked, fresh, step, write};
use crate::{debian, package, tools};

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
/// What an arm64 guest runs besides: the hard frames, and a known chain in each runtime.
const ARM64_TESTS: &[&str] = &[
    "hosts::uprobes::replaced",
    "java::stacks::short_calls",
    "names::a_stripped_go_program",
    "names::code_without_symbols",
    "node::stacks::short_calls",
    "perl::frames_stand_among",
    "php::frames_stand_among",
    "ruby::frames_stand_among",
    "stacks::aarch64::",
    "stacks::frames::a_32_bit",
    "stacks::frames::a_missing_odd",
    "stacks::frames::dead_frames",
    "stacks::frames::nested_signal",
];
/// It brings up a whole cluster, so it runs only when a filter names it.
const KUBELET_TEST: &str = "kubelet";

#[derive(clap::Args)]
pub struct Options {
    /// The guest's architecture. One that is not the host's is cross-compiled and emulated
    #[arg(long, default_value_t = Arch::HOST)]
    arch: Arch,
    /// Boot only this kernel: 6.1 or 6.12, or on arm64 6.12-16k or 6.12-64k, which have pages of those sizes
    #[arg(long)]
    kernel: Option<String>,
    /// Only load the eBPF programs and take one profile, in a small guest, as `cargo xtask test` does
    #[arg(long)]
    smoke: bool,
    /// Test this build of profilerd [default: a debug build, or a release build for another architecture's live tests]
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
    let (arch, all) = (options.arch, kernel::names(options.arch));
    let names: Vec<_> = all.iter().filter(|name| options.kernel.as_ref().is_none_or(|only| only == *name)).collect();
    ensure!(!names.is_empty(), "the kernels for {arch} are {}", all.join(", "));
    let build = |name| shell::program_of(&mut arch.cargo(&["test", "--no-run", "--test", "live"])?, name);
    let (live, built) = (build("live")?, build("profilerd")?);
    let binary = match &options.binary {
        Some(path) => path.clone(),
        // Emulated, a debug build falls behind its samples.
        None if !arch.is_host() && !options.smoke => arch.build_release()?,
        None => built.clone(),
    };
    let mut failed = Vec::new();
    for name in names {
        let result = step(&format!("Linux {name} on {arch}"), || {
            let kernel = Kernel::fetch(arch, name)?;
            match options.smoke {
                true => smoke::prepare(&kernel, &binary, options.accel)?.run(smoke::LIMIT),
                false => live_tests(&kernel, &binary, &built, &live, options),
            }
        });
        failed.extend(result.err().map(|error| format!("{error:#}")));
    }
    if !failed.is_empty() {
        bail!("{}", failed.join("; "));
    }
    Ok(())
}

/// The check that CI makes: the oldest tested kernel accepts every program. The guests of the host's architecture and of
/// the other run side by side, since each keeps about one core busy.
pub fn smoke_oldest([own, other]: [&Path; 2]) -> Result<()> {
    let prepare =
        |arch, binary| smoke::prepare(&Kernel::fetch(arch, kernel::names(arch)[0])?, binary, Some(Accelerator::Tcg));
    let (own, other) = (prepare(Arch::HOST, own)?, prepare(Arch::OTHER, other)?);
    thread::scope(|scope| {
        let other = scope.spawn(move || other.run(smoke::LIMIT));
        own.run(smoke::LIMIT).and(other.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

/// Runs `live` on `binary`, which takes the place of the one that was `built` with it.
fn live_tests(kernel: &Kernel, binary: &Path, built: &Path, live: &Path, options: &Options) -> Result<()> {
    let arch = kernel.arch;
    let root = disk::debian(arch)?;

    // The tests know these by the paths that they had when they were compiled, so they keep them in the guest.
    let packed = package::test_packages_dir(arch);
    let [deb, tarball, image] = package::assemble(arch, binary, &packed)?;
    let sources = ["deploy", "docs", "profiler-daemon/tests"].map(|name| shell::workspace().join(name));
    let mut files = [&[live.into(), deb, tarball, image.clone()][..], &sources].concat();
    let mut filters: Vec<&str> = options.filters.iter().map(String::as_str).collect();
    if filters.is_empty() {
        filters.extend(DEFAULT_TESTS);
        filters.extend(if arch == Arch::Arm64 { ARM64_TESTS } else { &[] });
    }
    let names = debian::command(arch, live)?.arg("--list").read()?;
    if let Some(stale) = filters.iter().find(|filter| !names.contains(**filter)) {
        bail!("no live test has `{stale}` in its name");
    }
    if filters.iter().any(|filter| filter.contains(KUBELET_TEST)) {
        ensure!(arch.is_host(), "the kubelet's test needs a guest of the host's architecture");
        let programs = tools::conda(tools::KUBERNETES.0, tools::KUBERNETES.1)?.join("bin");
        let used = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "kubelet"];
        files.extend(used.map(|name| programs.join(name)));
        files.extend(disk::container_images(&image, &packed)?);
    } else {
        filters.extend(["--skip", KUBELET_TEST]);
    }

    let extra = fresh(directory(arch).join("extra"))?;
    write(&extra.join("etc/systemd/system/tests.service"), script("tests.service")?, 0o644)?;
    // The checkout may be under /tmp, which would be emptied at boot.
    write(&extra.join("etc/tmpfiles.d/tmp.conf"), "", 0o644)?;
    write(&extra.join(built.strip_prefix("/")?), fs::read(binary)?, 0o755)?;
    write(&extra.join("run-tests"), script("run-tests")?, 0o755)?;
    let command = [&[&*live.to_string_lossy()][..], &filters].concat().join("\n");
    write(&extra.join("test-command"), command, 0o644)?;
    let payload = directory(arch).join("payload.tar");
    let mut tar = Command::new("tar");
    tar.args(["--owner=root:0", "--group=root:0", "--transform=s,^/,,", "-cPf"]).arg(&payload).args(files);
    tar.arg("-C").arg(&extra).arg(".").run()?;

    tools::apt(&["kmod", "xz-utils"])?;
    let initramfs = Initramfs::new(arch, "mount-disk")?;
    kernel.copy_modules(&fresh(initramfs.root.join("modules"))?)?;
    let boot = "systemd.unit=tests.service systemd.show_status=error";
    let boot = format!("{boot} systemd.unified_cgroup_hierarchy={}", u8::from(!options.cgroup_v1));
    let mut guest = Guest::new(kernel, &initramfs.pack()?, options.accel, 4096, &boot)?;
    disk::set_payload(&root, &payload)?;
    guest.attach_disk(&root);
    guest.run(Duration::from_secs(3 * 3600))
}
