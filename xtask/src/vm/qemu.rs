//! Boots a guest, shows its console and reads its verdict.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::kernel::Kernel;
use crate::arch::Arch;
use crate::tools;

/// A guest's script ends by printing this and its exit status.
const VERDICT: &str = "guest exit status: ";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Accelerator {
    Kvm,
    /// Software emulation
    Tcg,
}

pub struct Guest {
    qemu: Command,
}

impl Guest {
    pub fn new(
        kernel: &Kernel,
        initramfs: &Path,
        accelerator: Option<Accelerator>,
        mebibytes: u32,
        boot_arguments: &str,
    ) -> Result<Self> {
        tools::apt(&[if kernel.arch == Arch::Arm64 { "qemu-system-arm" } else { "qemu-system-x86" }])?;
        let accelerator = accelerator.unwrap_or_else(|| choose_accelerator(kernel));
        let mut guest = Self::without_files(kernel, accelerator, mebibytes, boot_arguments);
        guest.qemu.arg("-initrd").arg(initramfs);
        Ok(guest)
    }

    /// Two CPUs, so that one can be unplugged, each in a NUMA node of its own, and no network.
    fn without_files(kernel: &Kernel, accelerator: Accelerator, mebibytes: u32, boot_arguments: &str) -> Self {
        let (machine, emulated_cpu, console) = match kernel.arch {
            // Emulated AVX is slower than the SSE that programs fall back on. Few hosts have five levels of page
            // tables to test with. On a busy host, the check of the emulated timer can fail and panic the kernel.
            Arch::Amd64 => ("pc", "Westmere,+la57", "console=ttyS0 no_timer_check"),
            // It has pointer authentication, BTI, SVE and AArch32. The architecture's own cipher is slow to emulate.
            Arch::Arm64 => ("virt,gic-version=max", "max,pauth-impdef=on", "console=ttyAMA0"),
        };
        let mut qemu = Command::new(format!("qemu-system-{}", kernel.arch.machine()));
        qemu.args(["-machine", machine]).args(match accelerator {
            Accelerator::Kvm => ["-accel", "kvm", "-cpu", "host"],
            Accelerator::Tcg => ["-accel", "tcg", "-cpu", emulated_cpu],
        });
        qemu.args(["-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot"]);
        qemu.args(["-smp", "2,sockets=2", "-m", &format!("{mebibytes}M")]);
        for node in 0..2 {
            qemu.arg("-object").arg(format!("memory-backend-ram,id=memory{node},size={}M", mebibytes / 2));
            qemu.arg("-numa").arg(format!("node,nodeid={node},cpus={node},memdev=memory{node}"));
        }
        qemu.arg("-kernel").arg(&kernel.image).arg("-append");
        qemu.arg(format!("{console} quiet panic=-1 mitigations=off {boot_arguments}"));
        Self { qemu }
    }

    /// It becomes /dev/nvme0n1. Writes are thrown away.
    pub fn attach_disk(&mut self, disk: &Path) {
        let file = disk.to_string_lossy().replace(',', ",,");
        self.qemu.arg("-drive").arg(format!("id=disk,file={file},format=raw,if=none,snapshot=on"));
        self.qemu.args(["-device", "nvme,serial=profilerd,drive=disk"]);
    }

    /// Succeeds if the guest reports exit status 0 within `limit`.
    pub fn run(self, limit: Duration) -> Result<()> {
        let mut qemu = self.limited(limit).stdout(Stdio::piped()).spawn().context("cannot run QEMU")?;
        let mut verdict = None;
        for line in BufReader::new(qemu.stdout.take().context("QEMU has no output")?).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
            println!("{line}");
            verdict = line.split_once(VERDICT).map(|(_, status)| status.to_owned()).or(verdict);
        }
        let ended = qemu.wait()?;
        match verdict.as_deref() {
            Some("0") => Ok(()),
            Some(status) => bail!("the guest's tests ended with status {status}"),
            None => bail!("the guest crashed, or took over {} s (QEMU's {ended})", limit.as_secs()),
        }
    }

    fn limited(&self, limit: Duration) -> Command {
        let mut command = Command::new("timeout");
        command.args(["--foreground", &limit.as_secs().to_string()]).arg(self.qemu.get_program());
        command.args(self.qemu.get_args()).stdin(Stdio::null());
        command
    }
}

/// Under some hypervisors /dev/kvm opens, but a guest crawls. With no root, a kernel that boots panics and resets.
fn choose_accelerator(kernel: &Kernel) -> Accelerator {
    if !kernel.arch.is_host() {
        return Accelerator::Tcg;
    }
    let mut trial = Guest::without_files(kernel, Accelerator::Kvm, 256, "").limited(Duration::from_secs(10));
    if trial.output().is_ok_and(|output| String::from_utf8_lossy(&output.stdout).contains("Kernel panic")) {
        return Accelerator::Kvm;
    }
    eprintln!("KVM does not work here, so the guest is emulated");
    Accelerator::Tcg
}
