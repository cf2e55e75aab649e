//! The architectures that profilerd is built for, and the tools that build for one that is not the host's.

use std::fmt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::shell::{self, Checked};
use crate::tools;

/// They are shown by Debian's names, which are OCI's too.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Arch {
    #[value(aliases = ["x86_64", "x86-64"])]
    Amd64,
    #[value(alias = "aarch64")]
    Arm64,
}

impl Arch {
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::Amd64 };
    pub const OTHER: Self = if cfg!(target_arch = "aarch64") { Self::Amd64 } else { Self::Arm64 };

    pub fn is_host(self) -> bool {
        self == Self::HOST
    }

    /// Its name in `uname`, Rust and QEMU.
    pub fn machine(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }

    fn rust_target(self) -> String {
        format!("{}-unknown-linux-gnu", self.machine())
    }

    /// Where cargo builds for it.
    pub fn target_dir(self) -> PathBuf {
        if self.is_host() { shell::target_dir() } else { shell::target_dir().join(self.rust_target()) }
    }

    /// gcc, or one of the binutils.
    pub fn tool(self, name: &str) -> Command {
        Command::new(if self.is_host() { name.into() } else { format!("{}-linux-gnu-{name}", self.machine()) })
    }

    /// Cargo, building for this architecture. It installs the cross compilers.
    pub fn cargo(self, arguments: &[&str]) -> Result<Command> {
        let mut cargo = shell::cargo(arguments);
        if !self.is_host() {
            let (target, gcc) = (self.rust_target(), format!("gcc-{}-linux-gnu", self.machine().replace('_', "-")));
            tools::apt(&[&gcc, &format!("libc6-dev-{self}-cross")])?;
            Command::new("rustup").args(["--quiet", "target", "add", &target]).run()?;
            let linker = format!("CARGO_TARGET_{}_LINKER", target.to_uppercase().replace('-', "_"));
            cargo.args(["--target", &target]).env(linker, self.tool("gcc").get_program());
        }
        Ok(cargo)
    }

    /// Builds the optimised `profilerd`.
    pub fn build_release(self) -> Result<PathBuf> {
        shell::program_of(&mut self.cargo(&["build", "--release"])?, "profilerd")
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        })
    }
}
