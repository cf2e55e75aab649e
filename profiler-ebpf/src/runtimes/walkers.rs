//! The walkers' entry points. Each is a program of its own, which the daemon loads when it first sees the runtime.
//!
//! A tail call stays within one type of program, and each [`slot`] has another. So a runtime has a walker for each slot,
//! and a slot has a table of them by runtime.

use core::ffi::c_void;

use aya_ebpf::macros::map;
use aya_ebpf::maps::ProgramArray;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::interpreter::runtime;
use profiler_common::slot;

use super::walk::{begin_walk, send_steps};
use super::{perl, php, python, ruby};

const RUNTIMES: u32 = runtime::NAMES.len() as u32;

#[map]
static SAMPLING_WALKERS: ProgramArray = ProgramArray::with_max_entries(RUNTIMES, 0);

#[map]
static CRASHING_WALKERS: ProgramArray = ProgramArray::with_max_entries(RUNTIMES, 0);

#[map]
static WAKING_WALKERS: ProgramArray = ProgramArray::with_max_entries(RUNTIMES, 0);

#[map]
static SWEEPING_WALKERS: ProgramArray = ProgramArray::with_max_entries(RUNTIMES, 0);

/// Runs a walker, if it is loaded. A tail call replaces only the function that makes it, so this returns like any other.
#[inline(never)]
pub fn call<const SLOT: u32>(context: *mut c_void, runtime: u32) -> u32 {
    let walkers = match SLOT {
        slot::SAMPLING => &SAMPLING_WALKERS,
        slot::CRASHING => &CRASHING_WALKERS,
        slot::WAKING => &WAKING_WALKERS,
        _ => &SWEEPING_WALKERS,
    };
    // SAFETY: nothing here needs to be dropped. The wrapper only carries the pointer, whatever the type of program.
    unsafe { walkers.tail_call(&RawTracePointContext::new(context), runtime) };
    0
}

macro_rules! walkers {
    ($language:ident: $sampling:ident, $crashing:ident, $waking:ident, $sweeping:ident) => {
        walkers!($language, $sampling, "perf_event", slot::SAMPLING);
        walkers!($language, $crashing, "raw_tp", slot::CRASHING);
        walkers!($language, $waking, "tp_btf/sched_switch", slot::WAKING);
        walkers!($language, $sweeping, "iter/task", slot::SWEEPING);
    };
    ($language:ident, $name:ident, $section:literal, $slot:expr) => {
        #[unsafe(no_mangle)]
        #[unsafe(link_section = $section)]
        extern "C" fn $name(_context: *mut c_void) -> u32 {
            begin_walk($slot);
            $language::walk($slot);
            send_steps($slot);
            0
        }
    };
}

walkers!(python: python_sampling, python_crashing, python_waking, python_sweeping);
walkers!(ruby: ruby_sampling, ruby_crashing, ruby_waking, ruby_sweeping);
walkers!(php: php_sampling, php_crashing, php_waking, php_sweeping);
walkers!(perl: perl_sampling, perl_crashing, perl_waking, perl_sweeping);
