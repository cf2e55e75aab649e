//! Fits the side-band rings into the memory that the kernel lets us lock.
//!
//! All of a user's perf rings share `kernel.perf_event_mlock_kb` for each CPU. What goes past that counts against the
//! process's `RLIMIT_MEMLOCK`, unless it has `CAP_IPC_LOCK`.

use std::io;

use anyhow::{Result, bail};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::sideband::Sideband;

/// Room for some 2,000 mappings. It is about half of a user's default allowance.
pub const FULL_RING: usize = 256 << 10;
/// Room for the mappings of a few programs that start at once, and for three records with the longest path.
const MIN_RING: usize = 16 << 10;

const CURE: &str = "raise RLIMIT_MEMLOCK (`ulimit -l`, or LimitMEMLOCK= in a unit) or kernel.perf_event_mlock_kb, \
                    or grant CAP_IPC_LOCK";

/// Opens a ring on each of `cpus` that is online. They get `size` bytes, which is halved until all of them fit.
pub fn open_rings(cpus: &[u32], size: &mut usize) -> Result<Vec<(u32, Sideband)>> {
    // The soft limit is put back, because the command that `record` starts inherits it.
    let limit = getrlimit(Resource::Memlock);
    let _ = setrlimit(Resource::Memlock, Rlimit { current: limit.maximum, ..limit });
    let mut rings = open_all(cpus, *size);
    while *size > MIN_RING.max(rustix::param::page_size())
        && rings.as_ref().is_err_and(|(_, error)| is_over_limit(error))
    {
        *size /= 2;
        rings = open_all(cpus, *size);
    }
    let _ = setrlimit(Resource::Memlock, limit);
    match rings {
        Ok(rings) => Ok(rings),
        Err((_, error)) if is_over_limit(&error) => bail!("no locked memory is left for perf's rings; {CURE}"),
        Err((cpu, error)) => bail!(
            "cannot open a perf ring on CPU {cpu} ({error}): it needs root or CAP_PERFMON; \
             `profilerd check` says what is missing"
        ),
    }
}

/// What to tell the user of rings of this size, if they are smaller than they should be.
pub fn shortage(size: usize) -> Option<String> {
    (size < FULL_RING).then(|| {
        let (size, full) = (size >> 10, FULL_RING >> 10);
        format!("locked memory allows perf rings of {size} KiB, not {full}, so bursts of mappings may be lost; {CURE}")
    })
}

fn open_all(cpus: &[u32], size: usize) -> Result<Vec<(u32, Sideband)>, (u32, io::Error)> {
    let open = |&cpu| match Sideband::open(cpu, size) {
        Ok(ring) => Some(Ok((cpu, ring))),
        Err(error) if error.raw_os_error() == Some(libc::ENODEV) => None,
        Err(error) => Some(Err((cpu, error))),
    };
    cpus.iter().filter_map(open).collect()
}

fn is_over_limit(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::QuotaExceeded
}
