//! Joins the samples of an OOM kill, which come in any order, into one report.

use std::sync::Arc;

use foldhash::HashMap;
use profiler_common::Fault;
use profiler_common::oom::role;
use profiler_model::{CrashReport, Location, OomKill, Outcome, ProcessInfo, Truncation};
use profiler_support::clock::monotonic_nanos;

use super::oom;
use super::report::{self, Allocator, Unnamed};
use crate::aggregate::{Batch, FrameId, Resolver, Unwound};
use crate::process::task_name;

/// A victim in an uninterruptible wait may take its signal late, and the kernel reaps its memory after 2 s. A sample
/// may then wait 5 s for a loader.
const GATHER_NANOS: u64 = 8_000_000_000;

#[derive(Default)]
struct Parts {
    batch: Batch,
    /// With whether an allocator is to come.
    kill: Option<(OomKill, bool)>,
    report: Option<CrashReport>,
    stack: Option<Vec<FrameId>>,
    allocator: Option<Allocator>,
    due: u64,
}

/// The kills that are not reported yet, by the victim's PID.
#[derive(Default)]
pub struct Kills(HashMap<u64, Parts>);

impl Kills {
    pub fn add(&mut self, resolver: &mut Resolver, process: &Arc<ProcessInfo>, unwound: Unwound<'_>) {
        let head = &unwound.sample.head;
        let new = || Parts { due: monotonic_nanos() + GATHER_NANOS, ..Parts::default() };
        let parts = self.0.entry(head.fault.address).or_insert_with(new);
        let outline = || report::outline(process, unwound, &Fault { code: libc::SI_KERNEL, ..head.fault });
        match (head.fault.code, &unwound.sample.kill) {
            (role::KILL, Some(kill)) => {
                parts.kill = Some((oom::describe(kill), kill.has_allocator != 0));
                parts.report.get_or_insert_with(|| CrashReport { outcome: Outcome::Truncated, ..outline() });
            }
            (role::VICTIM, _) => {
                parts.stack = Some(report::resolve(resolver, &mut parts.batch, unwound));
                parts.report = Some(outline());
            }
            _ => {
                let (tid, thread) = (head.task.tid, task_name(&head.thread_name));
                let stack = report::resolve(resolver, &mut parts.batch, unwound);
                parts.allocator = Some(Allocator { process: process.clone(), tid, thread, stack });
            }
        }
    }

    /// Takes out those that are whole, or overdue at `now`. A signal that the OOM killer did not send leaves nothing.
    pub fn take_due(&mut self, now: u64) -> impl Iterator<Item = Unnamed> {
        let is_whole = |parts: &Parts| {
            parts.stack.is_some()
                && parts.kill.as_ref().is_some_and(|(_, has_one)| *has_one == parts.allocator.is_some())
        };
        self.0.extract_if(move |_, parts| is_whole(parts) || parts.due <= now).filter_map(|(_, mut parts)| {
            let report = CrashReport { oom: Some(Box::new(parts.kill?.0)), ..parts.report? };
            let untaken = Arc::new(Location::of_truncation(Truncation::Timeout));
            let stack = parts.stack.unwrap_or_else(|| vec![parts.batch.named_frame(&untaken)]);
            Some(Unnamed { batch: parts.batch, allocator: parts.allocator, stack, report })
        })
    }
}
