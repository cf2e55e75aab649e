//! What the eBPF programs are told as they are loaded: this kernel's offsets, the selection and the rings' sizes.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};
use bytemuck::Zeroable;
use profiler_common::{KernelOffsets, MemoryOffsets, Settings, UprobeOffsets, WaitOffsets};

use super::btf::Btf;
use super::selection::Selection;

const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";

/// The least ring that admits a snapshot of the greatest size.
const MIN_SAMPLE_RING: u32 = 8 << 20;
/// Some twenty snapshots of a megabyte, for the time in which another process has the CPU.
const MIN_RECORDING_RING: u32 = 32 << 20;
const MAX_SAMPLE_RING: u32 = 256 << 20;
/// About half a second of a CPU's ordinary samples at the default rate.
const RING_PER_CPU: u32 = 256 << 10;
const CRASH_RING: u32 = 2 << 20;

/// What the rings are for.
#[derive(Clone, Copy)]
pub struct Rings {
    /// Whether crashes are reported.
    pub crashes: bool,
    /// Whether waits are sampled.
    pub waits: bool,
    /// Whether this is a recording, which may take more memory than a daemon that stays.
    pub one_shot: bool,
}

fn read_btf() -> Result<Vec<u8>> {
    fs::read(BTF_PATH)
        .map_err(|error| anyhow!("cannot read {BTF_PATH} ({error}): use a kernel built with CONFIG_DEBUG_INFO_BTF"))
}

/// What this kernel lacks for off-CPU time and thread dumps, if anything.
pub fn lack_for_waits() -> Option<&'static str> {
    static LACK: OnceLock<Option<&str>> = OnceLock::new();
    *LACK.get_or_init(|| find_lack_for_waits(&Btf::parse(&read_btf().ok()?)?))
}

fn find_lack_for_waits(btf: &Btf<'_>) -> Option<&'static str> {
    // The allocator of Linux 6.1, with which a map can grow inside the scheduler.
    if btf.offset("bpf_mem_alloc.caches").is_err() {
        return Some("Linux 6.1 or later");
    }
    WaitOffsets::resolve(|path| btf.offset(path))
        .err()
        .map(|_| "a kernel with CONFIG_SCHED_INFO and CONFIG_FAIR_GROUP_SCHED")
}

/// The offset of a member that has moved between versions, or 0 if it is at none of `paths`.
fn any_offset(btf: &Btf<'_>, paths: &[&str]) -> u32 {
    paths.iter().find_map(|path| btf.offset(path).ok()).unwrap_or(0)
}

/// Where `mm_struct` counts one kind of resident page. Linux 6.2 made each count a `percpu_counter`.
fn resident_offset(btf: &Btf<'_>, kind: &str) -> u32 {
    any_offset(btf, &[&format!("mm_struct.rss_stat.{kind}.count"), &format!("mm_struct.rss_stat.count.{kind}")])
}

pub fn settings(selection: &Selection, rings: Rings) -> Result<Settings> {
    let file = read_btf()?;
    let btf = Btf::parse(&file).with_context(|| format!("{BTF_PATH} is not BTF"))?;
    let own_pid = std::process::id().to_string();
    ensure!(
        fs::read_link("/proc/self").is_ok_and(|link| link.as_os_str() == own_pid.as_str()),
        "/proc belongs to another PID namespace: mount this one's, for example with `unshare --mount-proc`"
    );
    let cpus = aya::util::online_cpus().map_or(1, |cpus| cpus.len() as u32);
    let page = rustix::param::page_size() as u32;
    let least_ring = if rings.one_shot { MIN_RECORDING_RING } else { MIN_SAMPLE_RING };
    Ok(Settings {
        offsets: KernelOffsets::resolve(|path| btf.offset(path))?,
        task_utask: btf.offset("task_struct.utask").unwrap_or(0),
        uprobes: UprobeOffsets::resolve(|path| btf.offset(path)).unwrap_or(Zeroable::zeroed()),
        waits: WaitOffsets::resolve(|path| btf.offset(path)).unwrap_or(Zeroable::zeroed()),
        memory: MemoryOffsets::resolve(|path| btf.offset(path)).unwrap_or(Zeroable::zeroed()),
        resident: ["MM_FILEPAGES", "MM_ANONPAGES", "MM_SHMEMPAGES"].map(|kind| resident_offset(&btf, kind)),
        task_robust_list: any_offset(&btf, &["task_struct.robust_list", "task_struct.futex.robust_list"]),
        task_vector_length: any_offset(&btf, &["task_struct.thread.vl", "task_struct.thread.sve_vl"]),
        page_shift: page.ilog2(),
        pid_namespace: fs::metadata("/proc/self/ns/pid").context("cannot read our PID namespace")?.ino() as u32,
        select_all: selection.is_all().into(),
        select_cgroups: (!selection.cgroups.is_empty()).into(),
        spawner: selection.spawner.unwrap_or(0),
        select_children: selection.children.into(),
        comm_patterns: selection.comms.len() as u32,
        sample_ring: cpus.saturating_mul(RING_PER_CPU).clamp(least_ring, MAX_SAMPLE_RING).next_power_of_two(),
        crash_ring: if rings.crashes { CRASH_RING } else { page },
    })
}
