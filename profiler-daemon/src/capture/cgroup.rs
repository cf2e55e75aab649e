//! Turns a cgroup's directory into the key by which the kernel knows it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use profiler_common::CgroupKey;

const CGROUP_MAGIC: i64 = 0x0027_e0eb;
const CGROUP2_MAGIC: i64 = 0x6367_7270;

/// The key of the cgroup whose directory is `path`.
pub fn key(path: &Path) -> Result<CgroupKey> {
    let cure = "give a directory under /sys/fs/cgroup";
    let metadata = fs::metadata(path).with_context(|| format!("there is no cgroup {}: {cure}", path.display()))?;
    let hierarchy = match rustix::fs::statfs(path)?.f_type {
        CGROUP2_MAGIC if metadata.is_dir() => 0,
        CGROUP_MAGIC if metadata.is_dir() => {
            let device = format!("{}:{}", rustix::fs::major(metadata.dev()), rustix::fs::minor(metadata.dev()));
            hierarchy(&device, &fs::read_to_string("/proc/self/mountinfo")?, &fs::read_to_string("/proc/self/cgroup")?)
                .with_context(|| format!("cannot tell which cgroup hierarchy {} is in", path.display()))?
        }
        _ => bail!("{} is not a cgroup: {cure}", path.display()),
    };
    Ok(CgroupKey { hierarchy, id: metadata.ino() })
}

/// The id of the version 1 hierarchy on `device`. Its mount's options name its controllers.
pub(super) fn hierarchy(device: &str, mounts: &str, memberships: &str) -> Option<u64> {
    let options = mounts.lines().find(|line| line.split(' ').nth(2) == Some(device))?.rsplit(' ').next()?;
    memberships.lines().find_map(|line| {
        let mut fields = line.split(':');
        let (id, controller) = (fields.next()?, fields.next()?.split(',').next()?);
        options.split(',').any(|option| option == controller).then(|| id.parse().ok())?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_hierarchy_by_its_controllers_or_its_name() {
        let mounts = "30 25 0:26 / /sys/fs/cgroup/systemd rw - cgroup cgroup rw,xattr,name=systemd\n\
                      31 25 0:27 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n";
        let memberships = "5:cpuset:/\n4:cpu,cpuacct:/a\n1:name=systemd:/b\n0::/b\n";
        assert_eq!(hierarchy("0:26", mounts, memberships), Some(1));
        assert_eq!(hierarchy("0:27", mounts, memberships), Some(4));
        assert_eq!(hierarchy("0:28", mounts, memberships), None);
    }
}
