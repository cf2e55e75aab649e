//! A PID namespace in which a profiler and a workload run, and the measures of what each of them takes.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::shell;

const STATS_SWITCH: &str = "/proc/sys/kernel/bpf_stats_enabled";
const POLL: Duration = Duration::from_millis(200);
pub const MIB: f64 = (1 << 20) as f64;

/// The two cgroups.
pub const PROFILER: &str = "profiler";
pub const WORKLOAD: &str = "workload";

/// When it is dropped, all that was started in it ends, and the kernel's timing of eBPF programs is put back.
pub struct Meter {
    cgroup: PathBuf,
    stats_before: String,
    namespace: Child,
    scratch: TempDir,
}

/// The sum of the numbers that follow `key` at the start of a line.
pub fn number_after(text: &str, key: &str) -> f64 {
    text.lines().filter_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse::<f64>().ok()).sum()
}

impl Meter {
    pub fn new() -> Result<Self> {
        let mounts = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(Path::new);
        let mount =
            mounts.iter().find(|it| it.join("cgroup.controllers").exists()).context("cgroup2 is not mounted")?;
        let scratch = tempfile::tempdir()?;
        fs::write(scratch.path().join("workload"), include_str!("workloads.sh"))?;
        let mut unshare = Command::new("unshare");
        unshare.args([
            "--pid",
            "--fork",
            "--mount-proc",
            "--kill-child",
            "sh",
            "-c",
            ": >ready; exec env --ignore-signal=CHLD cat",
        ]);
        let meter = Self {
            cgroup: mount.join(format!("profilerd-bench-{}", std::process::id())),
            stats_before: fs::read_to_string(STATS_SWITCH)?,
            namespace: unshare.current_dir(&scratch).stdin(Stdio::piped()).spawn()?,
            scratch,
        };
        [PROFILER, WORKLOAD].iter().try_for_each(|name| fs::create_dir_all(meter.cgroup.join(name)))?;
        fs::write(STATS_SWITCH, "1")?;
        for _ in 0..100 {
            if meter.path("ready").exists() {
                return Ok(meter);
            }
            std::thread::sleep(POLL);
        }
        anyhow::bail!("unshare made no namespace")
    }

    /// A file in the directory in which commands start.
    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// The line of shell that moves the shell into a cgroup.
    pub fn enter(&self, cgroup: &str) -> String {
        format!("echo 0 >{}/{cgroup}/cgroup.procs", self.cgroup.display())
    }

    /// A script in the namespace and in `cgroup`. There, `sh workload NAME` runs one of `workloads.sh`.
    pub fn script(&self, cgroup: &str, script: &str) -> Command {
        let namespaces = format!("/proc/{}/ns", self.namespace.id());
        let mut command = Command::new("nsenter");
        command.args([format!("--pid={namespaces}/pid_for_children"), format!("--mount={namespaces}/mnt")]);
        let directory = self.scratch.path().display();
        command.args(["sh", "-ec", &format!("{}; cd '{directory}'; {script}", self.enter(cgroup))]);
        command.env("PROGRAMS", shell::workspace().join("profiler-daemon/tests/programs")).stdout(Stdio::null());
        command
    }

    /// Runs a command, and returns the greatest [`Self::memory`] meanwhile.
    pub fn watch(&self, command: &mut Command) -> Result<f64> {
        let (mut child, mut peak) = (command.spawn()?, 0f64);
        while child.try_wait()?.is_none() {
            peak = peak.max(self.memory());
            std::thread::sleep(POLL);
        }
        ensure!(child.wait()?.success(), "{command:?} failed");
        Ok(peak)
    }

    /// Sends SIGTERM to all that runs in a cgroup but the symbolizer, which the daemon still needs and then ends.
    pub fn stop(&self, cgroup: &str) -> Result<()> {
        let is_symbolizer =
            |pid: &String| fs::read(format!("/proc/{pid}/comm")).is_ok_and(|it| it == b"profilerd-names\n");
        let pids = self.members(cgroup).into_iter().filter(|pid| !is_symbolizer(pid));
        Command::new("sh").args(["-c", r#"kill "$@" 2>/dev/null"#, "sh"]).args(pids).status()?;
        while !self.members(cgroup).is_empty() {
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    fn members(&self, cgroup: &str) -> Vec<String> {
        let members = fs::read_to_string(self.cgroup.join(cgroup).join("cgroup.procs")).unwrap_or_default();
        members.lines().map(str::to_owned).collect()
    }

    /// The CPU seconds of the profiler's processes so far, those that have ended too.
    pub fn cpu(&self) -> Result<f64> {
        Ok(number_after(&fs::read_to_string(self.cgroup.join(PROFILER).join("cpu.stat"))?, "usage_usec") / 1e6)
    }

    /// The kernel's timing adds two readings of the clock to each run of a program, which a slowdown must not count.
    pub fn stop_timing_ebpf(&self) -> Result<()> {
        Ok(fs::write(STATS_SWITCH, "0")?)
    }

    /// The seconds for which the running profiler's eBPF programs have run.
    pub fn ebpf(&self) -> f64 {
        self.sum_over_objects("prog_id:", "run_time_ns:") / 1e9
    }

    fn sum_over_objects(&self, id: &str, key: &str) -> f64 {
        let folders =
            self.members(PROFILER).into_iter().filter_map(|pid| fs::read_dir(format!("/proc/{pid}/fdinfo")).ok());
        let texts = folders.flatten().flatten().filter_map(|entry| fs::read_to_string(entry.path()).ok());
        let objects = texts.filter(|text| text.contains(id) && text.contains(key));
        let by_id: HashMap<_, _> =
            objects.map(|text| (number_after(&text, id) as u64, number_after(&text, key))).collect();
        by_id.values().sum()
    }

    /// The profiler's resident bytes and its eBPF maps. A page that is shared is shared out.
    pub fn memory(&self) -> f64 {
        let mut kibibytes = 0.0;
        for smaps in
            self.members(PROFILER).iter().filter_map(|pid| fs::read_to_string(format!("/proc/{pid}/smaps")).ok())
        {
            for mapping in smaps.split("VmFlags:").filter(|mapping| !mapping.contains("anon_inode:bpf-map")) {
                // Some kernels show none of a perf ring's pages as resident.
                kibibytes += number_after(mapping, if mapping.contains("[perf_event]") { "Size:" } else { "Pss:" });
            }
        }
        kibibytes * 1024.0 + self.sum_over_objects("map_id:", "memlock:")
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        // This closes the input of the namespace's first process, which takes all others with it.
        let _ = self.namespace.wait();
        let _ = fs::write(STATS_SWITCH, &self.stats_before);
        for cgroup in [PROFILER, WORKLOAD, ""] {
            let _ = fs::remove_dir(self.cgroup.join(cgroup));
        }
    }
}
