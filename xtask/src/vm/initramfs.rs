//! The file system that a guest starts from: busybox, and a script as process 1.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::paths;
use crate::arch::Arch;
use crate::shell::{Checked, fresh, write};
use crate::{debian, tools};

pub struct Initramfs {
    /// Further files go here.
    pub root: PathBuf,
}

impl Initramfs {
    /// `init` is one of the scripts in `xtask/guest`.
    pub fn new(arch: Arch, init: &str) -> Result<Self> {
        tools::apt(&["busybox-static", "cpio"])?;
        let root = fresh(paths::directory(arch).join("initramfs"))?;
        write(&root.join("bin/busybox"), fs::read(debian::base_system(arch)?.join("bin/busybox"))?, 0o755)?;
        write(&root.join("init"), paths::script(init)?, 0o755)?;
        Ok(Self { root })
    }

    /// Returns the archive.
    pub fn pack(self) -> Result<PathBuf> {
        let pack = "find . | cpio --quiet --create --format=newc --owner=0:0 >../initramfs.cpio";
        Command::new("sh").args(["-c", pack]).current_dir(&self.root).run()?;
        Ok(self.root.with_extension("cpio"))
    }
}
