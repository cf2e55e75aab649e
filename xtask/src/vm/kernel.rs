//! Debian's kernels, which have BTF, unpacked or built under `target/` and never installed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::paths;
use crate::arch::Arch;
use crate::debian::Apt;
use crate::shell::{Checked, fresh, step};
use crate::tools;

/// What the Debian guest needs for its disk, and then for containers. Each may be built in.
const MODULES: [&str; 5] = ["nvme", "crc32c_generic", "ext4", "overlay", "veth"];
/// Debian ships no kernel with these pages, so this one is built from Debian's source. It has no modules.
const FROM_SOURCE: &str = "6.12-64k";

pub struct Kernel {
    pub arch: Arch,
    /// The file that boots.
    pub image: PathBuf,
    directory: PathBuf,
}

/// The kernels of Debian 12, oldest first. Pages are of 4 KiB, unless the name gives a size.
pub fn names(arch: Arch) -> &'static [&'static str] {
    match arch {
        Arch::Amd64 => &["6.1", "6.12"],
        Arch::Arm64 => &["6.1", "6.12", "6.12-16k", FROM_SOURCE],
    }
}

impl Kernel {
    /// Downloads the newest kernel of one of the [`names`], unless one of that name is here already.
    pub fn fetch(arch: Arch, name: &str) -> Result<Self> {
        let directory = paths::directory(arch).join(format!("linux-{name}"));
        let kernel = Self { arch, image: directory.join("vmlinuz"), directory: directory.clone() };
        if kernel.image.exists() {
            return Ok(kernel);
        }
        let (apt, directory) = (Apt::new(arch)?, fresh(directory)?);
        if name == FROM_SOURCE {
            return step("Building Linux", || build(&apt, &directory)).map(|()| kernel);
        }
        apt.with_lists(|| apt.download(&[&newest_package(&apt, arch, name)?], &directory))?;
        // The image is the first large file, and the rest need not be decompressed.
        let unpack = "mv linux-image-*.deb linux.deb
            dpkg-deb --fsys-tarfile linux.deb 2>/dev/null | tar -xO --occurrence --wildcards './boot/vmlinuz-*' >partial
            test -s partial
            mv partial vmlinuz";
        Command::new("sh").args(["-ec", unpack]).current_dir(directory).run()?;
        Ok(kernel)
    }

    /// Puts [`MODULES`] and those that they need in `directory`, with names that sort in the order of loading.
    pub fn copy_modules(&self, directory: &Path) -> Result<()> {
        let list = r#"[ -f linux.deb ] || exit 0
            [ -d files ] || {
                dpkg-deb --extract linux.deb unpacked
                [ -d unpacked/lib ] || ln -s usr/lib unpacked/lib
                /sbin/depmod --basedir unpacked "$(ls unpacked/lib/modules)"
                mv unpacked files
            }
            /sbin/modprobe --config /dev/null --dirname "$PWD/files" --set-version "$(ls files/lib/modules)" \
                --show-depends --all "$@" | awk '$1 == "insmod" && !seen[$2]++ { print $2 }'"#;
        let files = Command::new("sh").args(["-ec", list, "sh"]).args(MODULES).current_dir(&self.directory).read()?;
        for (at, file) in files.lines().enumerate() {
            let mut decompress = Command::new("xz");
            decompress.args(["--decompress", "--stdout", "--force", file]);
            decompress.stdout(fs::File::create(directory.join(format!("{at:02}")))?).run()?;
        }
        Ok(())
    }
}

fn build(apt: &Apt, directory: &Path) -> Result<()> {
    tools::apt(&["bc", "bison", "flex", "libelf-dev", "make", "pahole", "xz-utils"])?;
    apt.with_lists(|| apt.download(&["linux-source-6.12"], directory))?;
    Command::new(paths::source("build-kernel")).arg(paths::source("kernel-64k.config")).current_dir(directory).run()
}

fn newest_package(apt: &Apt, arch: Arch, name: &str) -> Result<String> {
    let (series, flavour) = match name.split_once('-') {
        Some((series, page_size)) => (series, format!("{arch}-{page_size}")),
        None => (name, format!("cloud-{arch}")),
    };
    let pattern = format!(r"^linux-image-{}\.[0-9].*[0-9]-{flavour}$", series.replace('.', r"\."));
    let found = apt.command("apt-cache").args(["search", "--names-only", &pattern]).read()?;
    let numbers = |name: &&str| -> Vec<u32> {
        name.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok()).collect()
    };
    let newest = found.lines().filter_map(|line| line.split(' ').next()).max_by_key(numbers);
    Ok(newest.with_context(|| format!("apt has no Linux {name}; this takes Debian 12's package lists"))?.into())
}
