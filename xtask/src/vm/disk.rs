//! What a guest finds on its disk.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::paths;
use crate::arch::Arch;
use crate::debian::Apt;
use crate::package::VERSION;
use crate::shell::{self, Checked, fresh, step, write};
use crate::tools;

/// What every guest has besides Debian's essential packages.
const PACKAGES: &str = "curl dbus gcc iproute2 kmod libc6-dev openssl passwd procps python3 systemd";
/// The kubelet's test uses the host's own programs, so it can't run in a guest of another architecture.
const FOR_KUBELET: &str = "containerd containernetworking-plugins";
/// An arm64 guest stands in for a host, so it has the runtimes and the tools of the other live tests too.
const FOR_ARM64: &str = "buildah dwz g++ gdb golang-go libc6-dbg libfcgi-bin libperl-dev libphp-embed libpython3.11-dev \
    libssl-dev lld mawk mold musl-tools nodejs openjdk-17-jdk-headless perl php-cli php-dev php-fpm pkgconf python3-greenlet \
    redis-server ruby ruby-dev runc xz-utils";

/// The size that [`MAKE_DISK`] gives the file system, and that `guest/mount-disk` skips.
const FILE_SYSTEM_BYTES: u64 = 6 << 30;

/// Fills `root` with packages from wherever this host gets Debian's.
const BOOTSTRAP: &str = r#"
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Codename: bookworm' | head -n 1)
    apt-config dump | grep -i '^Acquire::.*Proxy' >apt.conf || true
    mmdebstrap --quiet --variant=essential --include="$*" --aptopt=apt.conf bookworm root "$mirror"
"#;

/// Runs as root, around a script that fills `root`.
const MAKE_DISK: &str = r#"
    rm -rf --one-file-system root
    sh -ec "$0" sh "$@"
    mke2fs -q -F -t ext4 -d root partial 6G >/dev/null
    rm -rf --one-file-system root debs
    chown --reference=. partial
"#;

/// A disk with Debian 12 and systemd. It is made once.
pub fn debian(arch: Arch) -> Result<PathBuf> {
    let lists = [(true, PACKAGES), (arch.is_host(), FOR_KUBELET), (arch == Arch::Arm64, FOR_ARM64)];
    let packages: Vec<_> = lists.iter().filter(|(is_used, _)| *is_used).flat_map(|(_, list)| list.split(' ')).collect();
    let fill = if arch.is_host() { BOOTSTRAP.into() } else { String::from_utf8(paths::script("unpack-debian")?)? };
    let recipe = Sha256::digest([&packages.join(" "), &fill, MAKE_DISK].concat());
    let directory = paths::directory(arch);
    let disk = directory.join(format!("debian-{:.8}.ext4", format!("{recipe:x}")));
    if disk.exists() {
        return Ok(disk);
    }
    step("Installing Debian", || {
        if arch.is_host() {
            tools::apt(&["e2fsprogs", "mmdebstrap"])?;
        } else {
            tools::apt(&["e2fsprogs", "python3", "systemd"])?;
            let (apt, debs) = (Apt::new(arch)?, fresh(directory.join("debs"))?);
            apt.with_lists(|| apt.download_closure(&[&["?essential"], &packages[..]].concat(), &debs))?;
        }
        shell::as_root("sh").args(["-ec", MAKE_DISK, &fill]).args(&packages).current_dir(&directory).run()
    })?;
    fs::rename(directory.join("partial"), &disk)?;
    Ok(disk)
}

/// Puts an archive after the file system. A second disk would not do: Linux 6.12 numbers disks in the order of a race.
pub fn set_payload(disk: &Path, archive: &Path) -> Result<()> {
    let mut disk = fs::OpenOptions::new().append(true).open(disk)?;
    disk.set_len(FILE_SYSTEM_BYTES)?;
    std::io::copy(&mut fs::File::open(archive)?, &mut disk)?;
    Ok(())
}

/// Builds profilerd's image from `context`, and one with `spin` and busybox, as OCI archives in `directory`.
pub fn container_images(context: &Path, directory: &Path) -> Result<[PathBuf; 2]> {
    tools::apt(&["buildah", "busybox-static"])?;
    let workload = fresh(directory.join("workload"))?;
    write(&workload.join("busybox"), fs::read("/bin/busybox")?, 0o755)?;
    // With no command it only waits, so it is every pod's sandbox too.
    let recipe = "FROM scratch\nCOPY . /\nCMD [\"/busybox\", \"sleep\", \"1000000\"]\n";
    write(&workload.join("Containerfile"), recipe, 0o644)?;
    let mut compile = Command::new("gcc");
    compile.args(["-O2", "-static", "-o"]).arg(workload.join("spin"));
    compile.arg(shell::workspace().join("profiler-daemon/tests/programs/spin.c")).run()?;

    let build = |name: &str, recipe: PathBuf, context: &Path| -> Result<PathBuf> {
        let archive = directory.join(format!("{name}.oci.tar"));
        let mut buildah = shell::as_root("buildah");
        buildah.args(["--storage-driver=vfs", "--root"]).arg(paths::directory(Arch::HOST).join("containers"));
        buildah.args(["build", "--quiet", "--file"]).arg(recipe).arg("--tag");
        buildah.arg(format!("oci-archive:{}:localhost/{name}:{VERSION}", archive.display())).arg(context).read()?;
        Ok(archive)
    };
    Ok([
        build("profilerd", shell::workspace().join("deploy/Containerfile"), context)?,
        build("workload", workload.join("Containerfile"), &workload)?,
    ])
}
