//! A small guest that loads every eBPF program and takes one profile.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::initramfs::Initramfs;
use super::kernel::Kernel;
use super::qemu::{Accelerator, Guest};
use crate::arch::Arch;
use crate::package::copy_with_libraries;
use crate::shell::{self, Checked};

pub const LIMIT: Duration = Duration::from_secs(600);

pub fn prepare(kernel: &Kernel, binary: &Path, accelerator: Option<Accelerator>) -> Result<Guest> {
    let initramfs = Initramfs::new(kernel.arch, "smoke")?;
    copy_with_libraries(kernel.arch, binary, &initramfs.root)?;
    let mut compile = kernel.arch.tool("gcc");
    compile.args(["-O2", "-fomit-frame-pointer", "-o"]).arg(initramfs.root.join("bin/spin"));
    compile.args((kernel.arch == Arch::Arm64).then_some("-mbranch-protection=standard"));
    compile.arg(shell::workspace().join("profiler-daemon/tests/programs/spin.c")).run()?;
    Guest::new(kernel, &initramfs.pack()?, accelerator, 1024, "")
}
