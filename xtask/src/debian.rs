//! Debian's packages for either architecture. They come from the host's sources, and are never installed on it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;

use crate::arch::Arch;
use crate::shell::{self, Checked, fresh};
use crate::tools;

/// apt, with the package lists of one architecture.
pub struct Apt {
    /// Another architecture has lists of its own, and settings by which nothing is installed yet.
    settings: Option<PathBuf>,
}

impl Apt {
    pub fn new(arch: Arch) -> Result<Self> {
        if arch.is_host() {
            return Ok(Self { settings: None });
        }
        let directory = arch.target_dir().join("apt");
        let (settings, place) = (directory.join("apt.conf"), directory.display());
        let text = format!(
            r#"#clear APT::Update;
            #clear APT::Architectures;
            APT {{ Architecture "{arch}"; Architectures {{ "{arch}"; }}; }};
            Dir {{ Cache "{place}"; State "{place}"; State::status "/dev/null"; }};
            Acquire::Languages "none"; Debug::NoLocking "true";"#
        );
        shell::write(&settings, text, 0o644)?;
        fs::create_dir_all(directory.join("lists/partial"))?;
        Ok(Self { settings: Some(settings) })
    }

    /// `apt-get` or `apt-cache`.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.args(self.settings.iter().flat_map(|settings| [Path::new("-c"), settings]));
        command.args(["-o", "APT::Sandbox::User=root", "-o", "Acquire::Retries=3"]);
        command
    }

    /// Runs `work` with lists that are new enough for it. Debian removes a package soon after its successor comes out.
    pub fn with_lists(&self, work: impl Fn() -> Result<()>) -> Result<()> {
        if self.settings.is_none() {
            return work().or_else(|_| {
                tools::apt_update();
                work()
            });
        }
        tools::update_lists(self.command("apt-get").arg("-qq"));
        work()
    }

    /// Puts `packages` in `directory`.
    pub fn download(&self, packages: &[&str], directory: &Path) -> Result<()> {
        let mut download = self.command("apt-get");
        download.args(["download", "-qq"]).args(packages).current_dir(directory).stdout(Stdio::null()).run()
    }

    /// Puts `packages` and all that they depend on in `directory`.
    pub fn download_closure(&self, packages: &[&str], directory: &Path) -> Result<()> {
        let mut download = self.command("apt-get");
        download.args(["install", "-qq", "--download-only", "--no-install-recommends", "-o"]);
        download.arg(format!("Dir::Cache::Archives={}", directory.display()));
        download.args(packages).stdout(Stdio::null()).run()
    }
}

/// A root with busybox and the libraries that profilerd links. For the host's architecture, that is the host's own.
pub fn base_system(arch: Arch) -> Result<PathBuf> {
    if arch.is_host() {
        return Ok("/".into());
    }
    let root = arch.target_dir().join("base-system");
    if !root.exists() {
        let (apt, directory) = (Apt::new(arch)?, fresh(root.with_extension("debs"))?);
        apt.with_lists(|| apt.download(&["busybox-static", "libc6", "libgcc-s1"], &directory))?;
        let unpack = r#"for deb in *.deb; do dpkg-deb --extract "$deb" partial; done; mv partial "$0""#;
        Command::new("sh").args(["-ec", unpack]).arg(&root).current_dir(&directory).run()?;
        fs::remove_dir_all(directory)?;
    }
    Ok(root)
}

/// Runs `program`, under user-mode emulation if the host can't.
pub fn command(arch: Arch, program: &Path) -> Result<Command> {
    if arch.is_host() {
        return Ok(Command::new(program));
    }
    tools::apt(&["qemu-user-static"])?;
    let mut qemu = Command::new(format!("qemu-{}-static", arch.machine()));
    qemu.arg("-L").arg(base_system(arch)?).arg(program);
    Ok(qemu)
}
