//! The maps and settings that the daemon also uses. It sets the sizes that are 1 here, and adds to the size of
//! every LRU map, wherever that is declared, what the CPUs' free lists can hold.

use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, LruHashMap, PerCpuArray, RingBuf, StackTrace};
use profiler_common::{CgroupKey, CommPattern, Control, Counters, Settings, SnapshotHint, StackSwitches};

#[unsafe(no_mangle)]
// SAFETY: `Settings` is plain integers.
pub static SETTINGS: Settings = unsafe { core::mem::zeroed() };

/// Reads a field of [`SETTINGS`] without letting the compiler assume that it is 0.
macro_rules! setting {
    ($($field:ident).+) => {
        $crate::maps::load(&$crate::maps::SETTINGS.$($field).+)
    };
}
pub(crate) use setting;

/// Reads a value afresh. The verifier then sees the check that follows, which the compiler might have optimised away.
#[inline(always)]
pub fn load<T: Copy>(value: &T) -> T {
    // SAFETY: a reference is valid for reads.
    unsafe { core::ptr::read_volatile(value) }
}

#[map]
pub static SAMPLES: RingBuf = RingBuf::with_byte_size(1, 0);

#[map]
pub static CRASHES: RingBuf = RingBuf::with_byte_size(1, 0);

/// Two maps take turns, so that the daemon can empty the one that is at rest.
#[map]
pub static STACKS_EVEN: StackTrace = StackTrace::with_max_entries(1, 0);

#[map]
pub static STACKS_ODD: StackTrace = StackTrace::with_max_entries(1, 0);

#[map]
pub static CONTROL: Array<Control> = Array::with_max_entries(1, 0);

#[map]
pub static COUNTERS: PerCpuArray<Counters> = PerCpuArray::with_max_entries(1, 0);

/// By thread id.
#[map]
pub static SNAPSHOT_HINTS: LruHashMap<u32, SnapshotHint> = LruHashMap::with_max_entries(1, 0);

/// By PID.
#[map]
pub static STACK_SWITCHES: LruHashMap<u32, StackSwitches> = LruHashMap::with_max_entries(1, 0);

/// The selected processes, by their PIDs in the daemon's namespace.
#[map]
pub static PIDS: HashMap<u32, u32> = HashMap::with_max_entries(1, 0);

/// Patterns for the names of selected processes.
#[map]
pub static COMMS: Array<CommPattern> = Array::with_max_entries(1, 0);

/// The start times of the processes that were selected at their fork, by their PIDs in the first namespace.
#[map]
pub static DESCENDANTS: HashMap<u32, u64> = HashMap::with_max_entries(1, 0);

/// Bits of [`profiler_common::cgroup_role`].
#[map]
pub static CGROUPS: HashMap<CgroupKey, u32> = HashMap::with_max_entries(1, 0);

/// Turns a map's answer into a reference.
#[inline(always)]
pub fn entry<T>(pointer: Option<*mut T>) -> Option<&'static mut T> {
    // SAFETY: a map's value stays allocated until the program ends. Values are plain integers, so a race with
    // another CPU can give a stale number but no invalid one.
    pointer.map(|pointer| unsafe { &mut *pointer })
}

/// The daemon's latest [`Control`].
#[inline(always)]
pub fn control() -> Option<&'static Control> {
    CONTROL.get(0)
}
