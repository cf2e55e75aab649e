//! The kernel's edge: loads the eBPF programs, and turns their rings and perf's into one stream of events in time order.

mod backlog;
mod btf;
mod cgroup;
mod consumer;
mod control;
mod counters;
mod cpus;
mod descendants;
mod direct_map;
mod event;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod load;
mod memlock;
mod ring;
mod selection;
mod settings;
mod sideband;
mod stack_ids;
mod stall;
mod stream;
mod throttle;
mod timers;
mod uprobes;
mod waits;
mod walkers;

pub use consumer::{Consumer, UserFrames};
pub use counters::{Activity, Loss, Totals, count_kept, count_lost, count_lost_waits, totals};
pub use descendants::with_descendants;
pub use event::{Change, FileKey, MappedCode};
pub use load::MAX_RETAKES;
use profiler_common::interpreter::runtime;
pub use ring::Exec;
pub use selection::{CgroupFilter, Selection};
pub use settings::{Rings, lack_for_waits};
pub use sideband::kernel_code_changes;
pub use stream::Capture;
pub use waits::{Pass, Purpose};

/// Loads and attaches every program with nothing selected, to see whether this host allows it. It returns
/// [`Capture::shortage`].
pub fn probe() -> anyhow::Result<Option<String>> {
    let nobody = Selection { spawner: Some(u32::MAX), ..Selection::default() };
    let rings = Rings { crashes: true, waits: lack_for_waits().is_none(), one_shot: false };
    let mut capture = Capture::open(1, &nobody, &CgroupFilter::default(), rings)?;
    (0..runtime::NAMES.len() as u32).try_for_each(|runtime| capture.load_walkers(runtime))?;
    capture.start_sampling()?;
    Ok(capture.shortage())
}
