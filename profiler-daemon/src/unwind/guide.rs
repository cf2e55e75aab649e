//! Learns from each walk what the thread's next snapshots should hold, and what they can do without.

use profiler_common::x86_64::RED_ZONE;
use profiler_common::{Guide, LearnedStack, Skip, flag};

use super::step::HUGE_FRAME;
use super::trace::{Missing, Trace};
use crate::cache::Cache;
use crate::capture::Sample;

/// As many as the kernel's map holds.
const MAX_THREADS: usize = 1024;
/// Bytes copied above the root that make it worth telling the kernel where to stop.
const WASTE: u64 = 8 * 1024;
/// Room above the root frame's stack pointer for the words that its rule reads.
const ROOT_MARGIN: u64 = 256;
/// A stack of unknown size is taken to end within this distance.
const MAX_REACH: u64 = 256 << 20;
/// Links this near one another are on one stack.
const SAME_STACK: u64 = 1 << 20;
/// After a skip has cut a stack, none is given for this long, and then twice as long each time.
const FIRST_PAUSE_NANOS: u64 = 100_000_000;

#[derive(Clone, Copy, Default)]
struct Advice {
    guide: Guide,
    skips_paused_until: u64,
    pause: u64,
}

/// The advice that each thread has been given.
pub struct Guides(Cache<u32, Advice>);

impl Default for Guides {
    fn default() -> Self {
        Self(Cache::new("guides", MAX_THREADS))
    }
}

impl Guides {
    /// A new guide for the sample's thread, if the walk calls for one.
    pub fn learn(&mut self, sample: &Sample, trace: &Trace) -> Option<Guide> {
        let (task, wasted) = (&sample.head.task, wasted_top(sample, trace));
        if trace.skips.is_empty() && trace.missing.is_none() && wasted.is_none() {
            return None;
        }
        let fresh = Advice {
            guide: Guide { start_time: task.start_time, exec_id: task.exec_id, ..Guide::default() },
            ..Advice::default()
        };
        let is_own =
            |advice: &Advice| (advice.guide.start_time, advice.guide.exec_id) == (task.start_time, task.exec_id);
        let mut advice = self.0.get(&task.tid).filter(is_own).unwrap_or(fresh);
        let before = advice.guide;
        if let Some(missing) = trace.missing {
            advice.mend(sample, trace, missing);
        }
        if sample.time >= advice.skips_paused_until {
            advice.add_skips(&trace.skips);
        }
        if let Some(top) = wasted {
            advice.add_stack(sample.head.registers.sp, top);
        }
        self.0.insert(task.tid, advice);
        // The kernel's map forgets too, so advice that was plainly not followed is given again.
        let was_followed = trace.missing.is_none() && wasted.is_none() && sample.has(flag::SKIPPED);
        (advice.guide != before || !was_followed).then_some(advice.guide)
    }
}

/// Where the stack really ends, if much was copied beyond that.
fn wasted_top(sample: &Sample, trace: &Trace) -> Option<u64> {
    let head = &sample.head;
    let root = trace.frames.last().filter(|_| trace.truncation.is_none() && head.stack_top != head.task.start_stack)?;
    let top = root.sp.checked_add(ROOT_MARGIN).filter(|_| root.sp >= head.registers.sp)?;
    (head.stack_top.checked_sub(top)? > WASTE && !sample.has(flag::LEARNED_TOP)).then_some(top)
}

/// Puts `new` first among the `used` entries, and drops those that `replaces` picks and then the oldest.
fn put_first<T: Copy + Default + PartialEq>(entries: &mut [T], new: T, replaces: impl Fn(&T) -> bool) {
    let kept: Vec<T> =
        entries.iter().copied().filter(|old| *old != T::default() && *old != new && !replaces(old)).collect();
    let mut all = std::iter::once(new).chain(kept);
    entries.iter_mut().for_each(|entry| *entry = all.next().unwrap_or_default());
}

impl Advice {
    /// Makes sure that the next snapshot has the word that this one lacked.
    fn mend(&mut self, sample: &Sample, trace: &Trace, missing: Missing) {
        let (guide, sp, top) = (&mut self.guide, sample.head.registers.sp, sample.head.stack_top);
        if sample.has(flag::SKIPPED) && guide.skips.iter().any(|skip| (skip.start..skip.end).contains(&missing.address))
        {
            self.pause = self.pause.saturating_mul(2).clamp(FIRST_PAUSE_NANOS, 100 * FIRST_PAUSE_NANOS);
            (guide.skips, self.skips_paused_until) = (Default::default(), sample.time + self.pause);
            return;
        }
        let last_sp = trace.frames.iter().rev().map(|frame| frame.sp).find(|&sp| sp != 0).unwrap_or(sp);
        let is_first_stack = (sp..=top).contains(&last_sp);
        let is_near = missing.same_stack || missing.address.wrapping_sub(last_sp) < HUGE_FRAME;
        if is_near && sample.has(flag::LEARNED_TOP) && is_first_stack && missing.address >= top {
            guide.stacks.iter_mut().filter(|stack| stack.top == top).for_each(|stack| *stack = LearnedStack::default());
        } else if is_near && (sample.has(flag::GUESSED_TOP) || !is_first_stack) {
            let start = if is_first_stack {
                sp
            } else {
                guide.links.iter().copied().filter(|&link| link <= last_sp).max().unwrap_or(last_sp)
            };
            guide.reach = guide.reach.max(missing.address.saturating_sub(start).saturating_mul(4)).min(MAX_REACH);
        } else if !is_near && !(sp..top).contains(&missing.address) {
            let link = missing.address.saturating_sub(RED_ZONE);
            let lowest = guide.links.iter().copied().filter(|old| old.abs_diff(link) < SAME_STACK).fold(link, u64::min);
            put_first(&mut guide.links, lowest, |old| old.abs_diff(link) < SAME_STACK);
        }
    }

    fn add_skips(&mut self, skips: &[Skip]) {
        let entries = &mut self.guide.skips;
        if skips.iter().all(|skip| {
            entries.iter().any(|old| {
                old.end == skip.end
                    && old.start.abs_diff(skip.start) < RED_ZONE / 2
                    && old.guard_address == skip.guard_address
                    && old.guard_value == skip.guard_value
            })
        }) {
            return;
        }
        let mut largest_last = skips.to_vec();
        largest_last.sort_by_key(|skip| skip.end.saturating_sub(skip.start));
        for skip in largest_last {
            put_first(entries, skip, |old| {
                old.end == skip.end && (old.guard_address, old.start) != (skip.guard_address, skip.start)
            });
        }
        entries.sort_by_key(|skip| skip.start);
    }

    fn add_stack(&mut self, sp: u64, top: u64) {
        let stacks = &mut self.guide.stacks;
        let low =
            stacks.iter().filter(|old| old.top == top).map(|old| old.low).fold(sp.saturating_sub(HUGE_FRAME), u64::min);
        put_first(stacks, LearnedStack { low, top }, |old| old.top == top);
        // The kernel takes the first that fits, and the nearest top is the right one.
        stacks.sort_by_key(|stack| stack.top);
    }
}
