//! `cargo xtask package`: the Debian package, the tarball and the container image's files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::arch::Arch;
use crate::debian;
use crate::shell::{self, Checked, fresh, write};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Files of the repository, and where they are installed.
const FILES: [(&str, &str); 7] = [
    ("deploy/sys-admin.conf", "usr/share/profilerd/sys-admin.conf"),
    ("deploy/profilerd.service", "usr/lib/systemd/system/profilerd.service"),
    ("deploy/profilerd.sysusers", "usr/lib/sysusers.d/profilerd.conf"),
    ("deploy/profilerd.toml", "etc/profilerd/profilerd.toml"),
    ("deploy/debian/copyright", "usr/share/doc/profilerd/copyright"),
    ("LICENSE-APACHE", "usr/share/doc/profilerd/LICENSE-APACHE"),
    ("LICENSE-MIT", "usr/share/doc/profilerd/LICENSE-MIT"),
];

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "usr/share/bash-completion/completions/profilerd"),
    ("fish", "usr/share/fish/vendor_completions.d/profilerd.fish"),
    ("zsh", "usr/share/zsh/vendor-completions/_profilerd"),
];

#[derive(clap::Args)]
pub struct Options {
    /// Build for these architectures
    #[arg(long, value_delimiter = ',', default_values_t = [Arch::HOST])]
    arch: Vec<Arch>,
}

pub fn package(options: &Options) -> Result<()> {
    for &arch in &options.arch {
        for made in assemble(arch, &arch.build_release()?, &shell::target_dir())? {
            println!("{}", made.display());
        }
    }
    Ok(())
}

/// Packs `binary` in every way into `directory`, and returns the package, the tarball and the image's context,
/// which has a root for each architecture.
pub fn assemble(arch: Arch, binary: &Path, directory: &Path) -> Result<[PathBuf; 3]> {
    let root = fresh(directory.join("staging"))?;
    stage(arch, binary, &root)?;

    let tarball = directory.join(format!("profilerd-{VERSION}-{}-linux.tar.gz", arch.machine()));
    let mut tar = Command::new("tar");
    tar.args(["--sort=name", "--owner=root:0", "--group=root:0", "-czf"]).arg(&tarball);
    tar.arg(format!("--transform=s,^,profilerd-{VERSION}/,")).arg("-C").arg(&root).args(["etc", "usr"]).run()?;

    let image = directory.join("image");
    copy_with_libraries(arch, &root.join("usr/bin/profilerd"), &fresh(image.join(arch.to_string()))?)?;

    let deb = directory.join(format!("profilerd_{VERSION}_{arch}.deb"));
    debian_package(arch, &root, &deb)?;
    fs::remove_dir_all(root)?;
    Ok([deb, tarball, image])
}

/// Lays out the files that are installed.
fn stage(arch: Arch, binary: &Path, root: &Path) -> Result<()> {
    let installed = root.join("usr/bin/profilerd");
    write(&installed, fs::read(binary)?, 0o755)?;
    // The symbol table stays, so that profilerd can name its own frames.
    arch.tool("strip").arg("--strip-debug").arg(&installed).run()?;
    for (source, place) in FILES {
        write(&root.join(place), fs::read(shell::workspace().join(source))?, 0o644)?;
    }
    for page in fs::read_dir(shell::workspace().join("docs"))? {
        let page = page?;
        if page.file_type()?.is_file() {
            write(&root.join("usr/share/doc/profilerd").join(page.file_name()), fs::read(page.path())?, 0o644)?;
        }
    }
    for (name, place) in COMPLETIONS {
        write(&root.join(place), debian::command(arch, binary)?.args(["completions", name]).read()? + "\n", 0o644)?;
    }
    let manual = fresh(root.join("usr/share/man/man1"))?;
    debian::command(arch, binary)?.arg("man").arg(&manual).run()?;
    Command::new("gzip").arg("-9nr").arg(&manual).run()?;
    open_to_all(root)
}

fn debian_package(arch: Arch, root: &Path, deb: &Path) -> Result<()> {
    let templates = shell::workspace().join("deploy/debian");
    let size = Command::new("du").args(["-sk", "--apparent-size"]).arg(root).read()?;
    let control = fs::read_to_string(templates.join("control"))?
        .replace("@VERSION@", VERSION)
        .replace("@ARCH@", &arch.to_string())
        .replace("@KIBIBYTES@", size.split_whitespace().next().unwrap_or_default())
        .replace("@GLIBC@", &newest_glibc(&root.join("usr/bin/profilerd"))?);
    let sums = Command::new("sh").args(["-c", "find usr -type f -exec md5sum {} +"]).current_dir(root).read()?;
    write(&root.join("DEBIAN/control"), control, 0o644)?;
    write(&root.join("DEBIAN/md5sums"), sums + "\n", 0o644)?;
    for (name, mode) in [("conffiles", 0o644), ("postinst", 0o755), ("prerm", 0o755), ("postrm", 0o755)] {
        write(&root.join("DEBIAN").join(name), fs::read(templates.join(name))?, mode)?;
    }
    open_to_all(root)?;
    let mut build = Command::new("dpkg-deb");
    build.args(["--root-owner-group", "-Zgzip", "-z6", "--build"]).arg(root).arg(deb).stdout(Stdio::null()).run()
}

/// The newest version of glibc whose symbols `binary` uses.
fn newest_glibc(binary: &Path) -> Result<String> {
    let versions = Command::new("readelf").arg("--version-info").arg(binary).read()?;
    let minors = versions.split_whitespace().filter_map(|word| word.strip_prefix("GLIBC_2.")?.parse::<u32>().ok());
    Ok(format!("2.{}", minors.max().context("the binary does not link glibc")?))
}

/// Makes `root` a file system in which `/usr/bin/profilerd` runs.
pub fn copy_with_libraries(arch: Arch, binary: &Path, root: &Path) -> Result<()> {
    write(&root.join("usr/bin/profilerd"), fs::read(binary)?, 0o755)?;
    let (system, libraries) = (debian::base_system(arch)?, libraries(arch, binary)?);
    for library in libraries.split_whitespace().filter_map(|word| word.strip_prefix('/')) {
        write(&root.join(library), fs::read(system.join(library))?, 0o755)?;
    }
    open_to_all(root)
}

/// Text that has the paths of the loader and the libraries that `binary` needs.
fn libraries(arch: Arch, binary: &Path) -> Result<String> {
    if arch.is_host() {
        return Command::new("ldd").arg(binary).read();
    }
    // A cross build links only libgcc and glibc, and those need no library that it does not name itself.
    let list = r#"readelf --wide --dynamic --segments "$0" |
        sed -n "s,.*interpreter: \(.*\)],\1,p; s,.*Shared library: .\(.*\)],/lib/$1-linux-gnu/\1,p""#;
    Command::new("sh").args(["-c", list]).arg(binary).arg(arch.machine()).env("LC_ALL", "C").read()
}

/// Undoes the builder's umask.
fn open_to_all(root: &Path) -> Result<()> {
    Command::new("chmod").args(["-R", "u+rwX,go+rX,go-w"]).arg(root).run()
}

/// Where the live tests look for packages of the binary under test.
pub fn test_packages_dir(arch: Arch) -> PathBuf {
    arch.target_dir().join("tmp/packages")
}
