//! Runs a workload under a profiler, in a PID namespace of their own, and measures what each of them takes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

const STATS_SWITCH: &str = "/proc/sys/kernel/bpf_stats_enabled";
const POLL: Duration = Duration::from_millis(100);

/// What one run took.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// CPU seconds of the profiler's processes and of its eBPF programs.
    pub profiler: f64,
    /// The eBPF programs' part of that.
    pub ebpf: f64,
    /// CPU seconds of the workload. The interrupts that sample it are charged to it.
    pub workload: f64,
    /// The greatest sum of the profiler's resident memory and its eBPF maps, in bytes.
    pub memory: f64,
}

/// Two cgroups that count CPU time, and the kernel's timing of eBPF programs. All is put back when it is dropped.
pub struct Meter {
    root: PathBuf,
    stats_before: String,
}

fn number_after(text: &str, key: &str) -> f64 {
    text.lines().filter_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse::<f64>().ok()).sum()
}

impl Meter {
    pub fn new() -> Result<Self> {
        let mounts = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(Path::new);
        let mount =
            mounts.iter().find(|mount| mount.join("cgroup.controllers").exists()).context("cgroup2 is not mounted")?;
        let meter = Self {
            root: mount.join(format!("profilerd-bench-{}", std::process::id())),
            stats_before: fs::read_to_string(STATS_SWITCH)?,
        };
        fs::create_dir_all(meter.root.join("profiler"))?;
        fs::create_dir_all(meter.root.join("workload"))?;
        fs::write(STATS_SWITCH, "1")?;
        Ok(meter)
    }

    fn cpu(&self, cgroup: &str) -> Result<f64> {
        Ok(number_after(&fs::read_to_string(self.root.join(cgroup).join("cpu.stat"))?, "usage_usec") / 1e6)
    }

    /// Runs `script`, in which `"$@"` is the workload's command.
    pub fn run(&self, script: &str, workload: &mut Command) -> Result<Usage> {
        let enter = |cgroup: &str| format!("echo 0 >{}/{cgroup}/cgroup.procs", self.root.display());
        // The programs' times go with the profiler, so the workload notes them as its last act.
        let wrapper =
            format!(r#"{}; "$@" && {{ cat /proc/$PPID/fdinfo/* >fdinfo 2>/dev/null || true; }}"#, enter("workload"));
        let directory = workload.get_current_dir().context("the workload has no directory")?;
        let mut command = Command::new("unshare");
        command.args([
            "--pid",
            "--fork",
            "--mount-proc",
            "--kill-child",
            "sh",
            "-ec",
            &format!("{}; {script}", enter("profiler")),
        ]);
        command.args(["sh", "sh", "-c", &wrapper, "sh"]).arg(workload.get_program()).args(workload.get_args());
        command.envs(workload.get_envs().filter_map(|(name, value)| Some((name, value?)))).env_remove("SUDO_UID");
        let log = fs::File::create(directory.join("log"))?;

        let before = (self.cpu("profiler")?, self.cpu("workload")?);
        let (mut child, mut resident) =
            (command.current_dir(directory).stdout(Stdio::null()).stderr(log).spawn()?, 0f64);
        while child.try_wait()?.is_none() {
            resident = resident.max(self.resident());
            std::thread::sleep(POLL);
        }
        ensure!(child.wait()?.success(), "`{script}` failed:\n{}", fs::read_to_string(directory.join("log"))?);
        let descriptors = fs::read_to_string(directory.join("fdinfo"))?;
        let ebpf = number_after(&descriptors, "run_time_ns:") / 1e9;
        Ok(Usage {
            profiler: self.cpu("profiler")? - before.0 + ebpf,
            ebpf,
            workload: self.cpu("workload")? - before.1,
            memory: resident + number_after(&descriptors, "memlock:"),
        })
    }

    /// Shared pages count once. The rings are left out here, since they count as maps.
    fn resident(&self) -> f64 {
        let members = fs::read_to_string(self.root.join("profiler/cgroup.procs")).unwrap_or_default();
        let mut kibibytes = 0.0;
        for smaps in members.lines().filter_map(|pid| fs::read_to_string(format!("/proc/{pid}/smaps")).ok()) {
            let mappings = smaps.split("VmFlags:").filter(|mapping| !mapping.contains("anon_inode:bpf-map"));
            kibibytes += mappings.map(|mapping| number_after(mapping, "Pss:")).sum::<f64>();
        }
        kibibytes * 1024.0
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        let _ = fs::write(STATS_SWITCH, &self.stats_before);
        for cgroup in ["profiler", "workload", ""] {
            let _ = fs::remove_dir(self.root.join(cgroup));
        }
    }
}
