//! Loads the eBPF object, fitted to this kernel and this selection.

use anyhow::{Context, Result, anyhow};
use aya::maps::Map;
use aya::programs::{Iter, PerfEvent, Program, ProgramError};
use aya::{Ebpf, EbpfLoader, VerifierLogLevel};
use aya_obj::generated::bpf_map_type::{BPF_MAP_TYPE_LRU_HASH, BPF_MAP_TYPE_LRU_PERCPU_HASH};
use profiler_support::footprint::Exempt;

use super::selection::Selection;
use super::settings::{Rings, lack_for_waits, settings};

/// The size of each map of stack ids. An entry takes 1 KiB.
pub const STACK_IDS: u32 = 2048;
static OBJECT: &[u8] =
    aya::include_bytes_aligned!(concat!("../../../profiler-ebpf/prebuilt/", env!("TARGET_ARCH"), ".bpf.o"));

const CURE: &str = "run as root, or see `profilerd check`";

/// Threads that can have a hint at once.
pub const MAX_SNAPSHOT_HINTS: u32 = 1024;
/// Processes whose stack switches can be known at once.
const MAX_SWITCHING_PROCESSES: u32 = 256;
/// Live processes that `record` can follow.
const MAX_DESCENDANTS: u32 = 16_384;
/// Cgroups that a selection and a filter can name between them.
const MAX_CGROUPS: u32 = 4096;
/// Threads on the host whose waits can be followed at once. An entry is allocated when it is needed.
const MAX_WAITERS: usize = 65_536;
/// Threads whose stacks can be asked for again at once.
pub const MAX_RETAKES: u32 = 2048;
/// An LRU map hands its free entries to each CPU in batches of this many, and evicts when it can't fill a batch.
const LRU_BATCH: u32 = 128;

/// A value that can be copied to and from the kernel.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Plain<T>(pub T);

// SAFETY: `bytemuck::Pod` promises the same, that any bytes are a valid value and that there is no padding.
unsafe impl<T: bytemuck::Pod> aya::Pod for Plain<T> {}

/// The size of each map: the one in `chosen`, or else the object's own. An LRU map also gets a batch for each CPU, so
/// that it holds that many entries before it evicts any.
fn map_sizes(chosen: &[(&str, u32)], cpus: u32) -> Result<Vec<(String, u32)>> {
    let object = aya_obj::Object::parse(OBJECT).context("cannot read the eBPF object")?;
    let sizes = object.maps.into_iter().map(|(name, map)| {
        let size = chosen.iter().find(|(other, _)| *other == name).map_or(map.max_entries(), |(_, size)| *size);
        let is_lru = [BPF_MAP_TYPE_LRU_HASH as u32, BPF_MAP_TYPE_LRU_PERCPU_HASH as u32].contains(&map.map_type());
        (name, if is_lru { size + cpus * LRU_BATCH } else { size })
    });
    Ok(sizes.collect())
}

/// Creates the maps. No program is loaded yet.
pub fn create_maps(selection: &Selection, rings: Rings) -> Result<Ebpf> {
    let settings = Plain(settings(selection, rings)?);
    let chosen = [
        ("SAMPLES", settings.0.sample_ring),
        ("CRASHES", settings.0.crash_ring),
        ("STACKS_EVEN", STACK_IDS),
        ("STACKS_ODD", STACK_IDS),
        ("SNAPSHOT_HINTS", MAX_SNAPSHOT_HINTS),
        ("STACK_SWITCHES", MAX_SWITCHING_PROCESSES),
        ("PIDS", selection.pids.len().max(1) as u32 + if selection.children { MAX_DESCENDANTS } else { 0 }),
        ("COMMS", selection.comms.len().max(1) as u32),
        ("DESCENDANTS", if selection.follows_forks() { MAX_DESCENDANTS } else { 1 }),
        ("CGROUPS", MAX_CGROUPS),
        (
            "WAITERS",
            if rings.waits { profiler_support::capacity::scaled(MAX_WAITERS).max(MAX_WAITERS) as u32 } else { 1 },
        ),
        ("RETAKES", MAX_RETAKES),
    ];
    let cpus = aya::util::nr_cpus().map_err(|(_, error)| error).context("cannot count the possible CPUs")?;
    let sizes = map_sizes(&chosen, cpus as u32)?;
    let mut loader = EbpfLoader::new();
    for (name, size) in &sizes {
        loader.map_max_entries(name, *size);
    }
    loader
        .btf(None)
        .verifier_log_level(VerifierLogLevel::DEBUG)
        .override_global("SETTINGS", &settings, true)
        .load(OBJECT)
        .map_err(|error| anyhow!("cannot create the eBPF maps ({:#}): {CURE}", anyhow!(error)))
}

/// Takes a map out of the object.
pub fn take_map<T: TryFrom<Map, Error = aya::maps::MapError>>(ebpf: &mut Ebpf, name: &str) -> Result<T> {
    Ok(ebpf.take_map(name).with_context(|| format!("the eBPF object has no map {name}"))?.try_into()?)
}

/// A program of the object.
pub fn program<'a, T>(ebpf: &'a mut Ebpf, name: &str) -> Result<&'a mut T>
where
    &'a mut T: TryFrom<&'a mut Program, Error = ProgramError>,
{
    Ok(ebpf.program_mut(name).with_context(|| format!("the eBPF object has no program {name}"))?.try_into()?)
}

/// The program that takes samples.
pub fn sampler(ebpf: &mut Ebpf) -> Result<&mut PerfEvent> {
    program(ebpf, "on_tick")
}

/// Loads the iterator over tasks, unless that has been done. It returns whether it has done so now.
pub fn load_iterator(ebpf: &mut Ebpf) -> Result<bool> {
    if program::<Iter>(ebpf, "on_task")?.fd().is_ok() {
        return Ok(false);
    }
    lack_for_waits().map_or(Ok(()), |lack| Err(anyhow!("it takes {lack}")))?;
    load_each(ebpf, |name| name == "on_task").map(|()| true)
}

/// Loads the sampler and what else is needed, and attaches the tracepoints.
pub fn load_programs(ebpf: &mut Ebpf, selection: &Selection, Rings { crashes, waits, .. }: Rings) -> Result<()> {
    let follows = selection.follows_forks();
    let tracepoint = |name: &str| match name {
        "on_exec" => Some("sched_process_exec"),
        "on_fork" if follows || !selection.pids.is_empty() => Some("sched_process_fork"),
        "on_free" if follows => Some("sched_process_free"),
        "on_signal" if crashes => Some("signal_deliver"),
        "on_kill" if crashes => Some("signal_generate"),
        "on_oom" if crashes => Some("mark_victim"),
        _ => None,
    };
    let is_for_waits = |name: &str| matches!(name, "on_switch" | "on_task");
    load_each(ebpf, |name| name == "on_tick" || waits && is_for_waits(name) || tracepoint(name).is_some())?;
    ebpf.programs_mut().try_for_each(|(name, program)| match (program, tracepoint(name)) {
        (Program::RawTracePoint(program), Some(point)) => {
            program.attach(point).map(drop).map_err(|it| refusal(name, it))
        }
        _ => Ok(()),
    })
}

/// Loads some programs by their names. The verifier checks them side by side.
pub fn load_each(ebpf: &mut Ebpf, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
    let is_typed = |program: &Program| matches!(program, Program::BtfTracePoint(_) | Program::Iter(_));
    let needs_types = ebpf.programs().any(|(name, program)| is_wanted(name) && is_typed(program));
    // It is done once, and a lower rate would not make it less.
    let _exempt = Exempt::begin();
    let types = needs_types.then(aya::Btf::from_sys_fs).transpose()?;
    let load = |program: &mut Program| match program {
        Program::PerfEvent(sampler) => sampler.load(),
        Program::RawTracePoint(program) => program.load(),
        Program::BtfTracePoint(hook) => types.iter().try_for_each(|types| hook.load("sched_switch", types)),
        Program::Iter(iterator) => types.iter().try_for_each(|types| iterator.load("task", types)),
        _ => Ok(()),
    };
    std::thread::scope(|scope| {
        let start = |(name, program)| {
            std::thread::Builder::new().spawn_scoped(scope, move || {
                let _exempt = Exempt::begin();
                load(program).map_err(|it| refusal(name, it))
            })
        };
        let wanted = ebpf.programs_mut().filter(|(name, _)| is_wanted(name));
        let loads = wanted.map(start).collect::<Result<Vec<_>, _>>().context("cannot start a thread")?;
        loads.into_iter().try_for_each(|load| load.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// One line on why a program was refused. The verifier's whole log is for `--log-level debug`.
fn refusal(name: &str, error: ProgramError) -> anyhow::Error {
    let cause = match error {
        ProgramError::LoadError { io_error, verifier_log } => {
            let log = verifier_log.to_string();
            tracing::debug!("the verifier's log for {name}:\n{log}");
            let verdict = log.lines().rev().find(|line| !line.is_empty() && !line.starts_with("processed "));
            format!("{io_error}{}", verdict.map(|line| format!("; {line}")).unwrap_or_default())
        }
        other => format!("{:#}", anyhow!(other)),
    };
    anyhow!("the kernel refused the eBPF program {name} ({cause}): {CURE}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lru_maps_and_no_others_grow_by_a_batch_for_each_cpu() {
        let sizes = |cpus| map_sizes(&[("SNAPSHOT_HINTS", 1000), ("PIDS", 3)], cpus).unwrap();
        let size = |name: &str, cpus| sizes(cpus).into_iter().find(|(other, _)| other == name).unwrap().1;
        assert_eq!(size("SNAPSHOT_HINTS", 256), 1000 + 256 * 128);
        assert_eq!(size("FAULTS", 256), size("FAULTS", 0) + 256 * 128);
        assert_eq!([size("PIDS", 256), size("CONTROL", 256)], [3, 1]);
    }
}
