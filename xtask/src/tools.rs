//! Installs the programs that the tasks use: Debian's packages, and conda-forge's where Debian has none.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::shell::{self, Checked};

/// The SDK that both the tests and the benchmarks use.
pub const DOTNET: (&str, &[&str]) = ("dotnet10", &["dotnet-sdk=10", "dotnet-aspnetcore=10"]);

/// The conda-forge environment that has a cluster's programs.
pub const KUBERNETES: (&str, &[&str]) =
    ("kubernetes", &["etcd", "kubernetes-client", "kubernetes-node", "kubernetes-server"]);

/// Installs those of the Debian `packages` that are missing.
pub fn apt(packages: &[&str]) -> Result<()> {
    let missing: Vec<&str> = packages.iter().copied().filter(|package| !is_installed(package)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    if Command::new("apt-get").arg("--version").output().is_err() {
        eprintln!("There is no apt-get here. Install what corresponds to these yourself: {}", missing.join(" "));
        return Ok(());
    }
    apt_update();
    apt_get().args(["install", "--yes", "--no-install-recommends"]).args(missing).stdout(Stdio::null()).run()
}

pub fn apt_update() {
    update_lists(&mut apt_get());
}

/// One unreachable source fails the whole update, though the others may have all that is needed.
pub fn update_lists(apt_get: &mut Command) {
    if let Err(error) = apt_get.arg("update").run() {
        eprintln!("{error}; going on with the lists that there are");
    }
}

fn apt_get() -> Command {
    let mut command = shell::as_root("env");
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
    command.args(["-o", "DPkg::Lock::Timeout=300", "-o", "Acquire::Retries=3"]);
    command
}

fn is_installed(package: &str) -> bool {
    let status = Command::new("dpkg-query").args(["--show", "--showformat=${db:Status-Status}", package]).output();
    status.is_ok_and(|status| status.stdout.starts_with(b"installed"))
}

/// Installs conda-forge's `packages` into `target/tools/<name>`, unless they are there, and returns that directory.
pub fn conda(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let prefix = shell::target_dir().join("tools").join(name);
    let (stamp, wanted) = (prefix.join("xtask-packages"), packages.join(" "));
    if std::fs::read_to_string(&stamp).ok().as_ref() != Some(&wanted) {
        let mut create = Command::new("micromamba");
        create.args(["create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix"]).arg(&prefix);
        create.args(packages).run().with_context(|| format!("installing {wanted} takes micromamba"))?;
        std::fs::write(stamp, wanted)?;
    }
    Ok(prefix)
}

/// Adds npm's `package` to a conda-forge environment that has Node.js.
pub fn npm(environment: &Path, package: &str) -> Result<()> {
    let mut npm = Command::new(environment.join("bin/node"));
    npm.arg(environment.join("bin/npm")).args(["install", "--global", "--ignore-scripts", "--no-audit", "--no-fund"]);
    npm.arg("--prefix").arg(environment).arg(package).run()
}
