//! Where guests are built, and the scripts that they run.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use crate::arch::Arch;
use crate::shell;

pub fn directory(arch: Arch) -> PathBuf {
    arch.target_dir().join("vm")
}

pub fn source(name: &str) -> PathBuf {
    shell::workspace().join("xtask/guest").join(name)
}

pub fn script(name: &str) -> Result<Vec<u8>> {
    Ok(fs::read(source(name))?)
}
