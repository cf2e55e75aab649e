//! Picks one snapshot of each dying process. Several threads may fault at once, or pass a signal on.

use std::sync::Arc;

use foldhash::HashMap;
use profiler_common::oom::SIGKILL;
use profiler_model::{CrashReport, FrameKind, Location, ProcessId, ProcessInfo};
use profiler_support::cache::Cache;
use profiler_support::clock::monotonic_nanos;

use super::kills::Kills;
use super::report::{self, Unnamed};
use super::{address, origin};
use crate::aggregate::{Batch, Resolver, Unwound};

/// How long a process that was merely sent its signal is given for the thread that faulted to show up.
const GATHER_NANOS: u64 = 200_000_000;

/// The crashes that are not reported yet.
pub struct Crashes {
    /// With the time until which a better snapshot is awaited.
    pending: HashMap<ProcessId, (Unnamed, u64)>,
    reported: Cache<ProcessId, ()>,
    kills: Kills,
}

impl Default for Crashes {
    fn default() -> Self {
        report::register();
        Self { pending: HashMap::default(), reported: Cache::new("crashed-processes", 1024), kills: Kills::default() }
    }
}

impl Crashes {
    /// Considers one thread of a dying process.
    pub fn add(&mut self, resolver: &mut Resolver, process: &Arc<ProcessInfo>, unwound: Unwound<'_>) {
        if unwound.sample.head.fault.signal == SIGKILL {
            return self.kills.add(resolver, process, unwound);
        }
        let Some(origin) = origin::find(unwound.sample, unwound.trace) else { return };
        let has_better = self.pending.get(&process.id).is_some_and(|(_, due)| *due == 0 || !origin.is_telling);
        if has_better || self.reported.get(&process.id).is_some() {
            return;
        }
        let mut batch = Batch::default();
        let frames = unwound.frames.get(origin.frame..).unwrap_or_default();
        let mut stack = report::resolve(resolver, &mut batch, Unwound { frames, ..unwound });
        // Where a wild jump went is worth knowing.
        if let Some(target) = address::harmless(&origin.fault, &unwound.sample.head.registers, unwound.space)
            && frames.first().is_some_and(|frame| frame.pc == target)
            && let Some(innermost) = stack.first_mut()
        {
            *innermost = batch.named_frame(&Arc::new(Location::named(FrameKind::Native, format!("{target:#x}"))));
        }

        let fault_address = address::describe(&origin.fault, &unwound.sample.head.registers, unwound.space);
        let report = CrashReport { fault_address, ..report::outline(process, unwound, &origin.fault) };
        // `abort` signals its own thread, so only a signal to the whole process can have landed on the wrong one.
        let due =
            if origin.is_telling || origin.fault.code == libc::SI_TKILL { 0 } else { monotonic_nanos() + GATHER_NANOS };
        self.pending.insert(process.id, (Unnamed { batch, allocator: None, stack, report }, due));
    }

    /// Takes out the reports that are due at `now`. For somebody who `is_waiting`, no better snapshot is awaited.
    pub fn take_due(&mut self, now: u64, is_waiting: bool) -> Vec<Unnamed> {
        let faults = self.pending.extract_if(|_, (_, due)| is_waiting || *due <= now).map(|(_, (crash, _))| crash);
        let mut due: Vec<_> = faults.chain(self.kills.take_due(now)).collect();
        due.sort_by_key(|crash| crash.report.time);
        // Under `memory.oom.group` the killer may signal its first victim again.
        due.retain(|crash| {
            let is_new = self.reported.get(&crash.report.process.id).is_none();
            self.reported.insert(crash.report.process.id, ());
            is_new
        });
        due
    }

    /// Whether no report awaits a better snapshot.
    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }
}
