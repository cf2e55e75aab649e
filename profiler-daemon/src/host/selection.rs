//! Checks what `--pid` and `--cgroup` name, before any sampling starts.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

/// Where cgroups are mounted under v2, on a hybrid host, and under v1.
pub const CGROUP_ROOTS: [&str; 4] =
    ["/sys/fs/cgroup", "/sys/fs/cgroup/unified", "/sys/fs/cgroup/systemd", "/sys/fs/cgroup/cpu"];

/// Fails unless `pid` is a process.
pub fn process(pid: u32) -> Result<u32> {
    let Ok(status) = fs::read(format!("/proc/{pid}/status")) else {
        bail!("no process has PID {pid}; give --pid one that `ps` shows here");
    };
    let status = String::from_utf8_lossy(&status);
    match status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse::<u32>().ok()) {
        Some(owner) if owner != pid => bail!("{pid} is a thread of process {owner}; use --pid {owner}"),
        _ => Ok(pid),
    }
}

/// Fails unless `pid` is a process that has not exited.
pub fn live_process(pid: u32) -> Result<u32> {
    process(pid)?;
    ensure!(!has_ended(pid), "process {pid} has ended");
    Ok(pid)
}

/// Finds a cgroup's directory from its full path. For a path as `/proc/PID/cgroup` shows it, finds the directory in
/// every hierarchy that has one: under cgroup v1, a process may be a member in any of them.
pub fn cgroups(path: &Path) -> Result<Vec<PathBuf>> {
    let (top, relative) = (Path::new(CGROUP_ROOTS[0]), path.strip_prefix("/").unwrap_or(path));
    let entries = fs::read_dir(top).into_iter().flatten().flatten().map(|entry| entry.path());
    let hierarchies: Vec<PathBuf> = if is_cgroup(top) { vec![top.to_owned()] } else { entries.collect() };
    let in_each = hierarchies.iter().map(|root| root.join(relative)).collect();
    let existing = |candidates: Vec<PathBuf>| {
        let found = candidates.iter().filter_map(|it| it.canonicalize().ok()).filter(|it| is_cgroup(it));
        Some(Vec::from_iter(BTreeSet::from_iter(found))).filter(|found| !found.is_empty())
    };
    [vec![path.to_owned()], in_each, vec![top.join(relative)]]
        .into_iter()
        .find_map(existing)
        .with_context(|| format!("{} is not a cgroup; give --cgroup a directory under /sys/fs/cgroup", path.display()))
}

/// Whether `path` is a directory in a cgroup file system of either version.
pub fn is_cgroup(path: &Path) -> bool {
    let magics = [libc::CGROUP_SUPER_MAGIC, libc::CGROUP2_SUPER_MAGIC];
    path.is_dir() && rustix::fs::statfs(path).is_ok_and(|filesystem| magics.contains(&filesystem.f_type))
}

/// Whether the process has exited, even if its parent has yet to notice.
pub fn has_ended(pid: u32) -> bool {
    let Ok(status) = fs::read(format!("/proc/{pid}/status")) else { return true };
    let status = String::from_utf8_lossy(&status);
    // The main thread is a zombie as soon as it exits, though others may run on.
    status.contains("\nState:\tZ") && status.contains("\nThreads:\t1\n")
}
