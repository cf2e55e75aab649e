//! Totals by process and by group. None of these reads a stack.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use profiler_model::{Count, Diagnosis, ProcessInfo};

use super::idle::is_off_cpu;
use super::plan::Plan;
use super::wall::scaled;
use super::{Covering, Field, Query, Snapshot};
use crate::codec::{Class, Owner, Role};
use crate::db::set_reader::SetReader;
use crate::error::Result;

/// A list that outgrows this forgets its colder half, and says that it was cut. A build host runs millions of processes.
const MAX_TRACKED: usize = 100_000;

/// The samples of a process or a group.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// All of them.
    pub count: Count,
    /// How good their stacks are.
    pub diagnosis: Diagnosis,
}

impl Usage {
    fn add(&mut self, class: &Class, count: Count) {
        self.count += count;
        self.diagnosis.add(&class.series, &class.description, count.samples);
    }
}

/// A process's samples.
#[derive(Clone, Debug)]
pub struct ProcessUsage {
    /// Its newest description.
    pub process: Arc<ProcessInfo>,
    /// Its samples.
    pub usage: Usage,
}

/// The samples of all that share a field's value.
#[derive(Clone, Debug)]
pub struct Group {
    /// The value. It is empty for those that have none.
    pub name: String,
    /// For a thread's id, that thread's name.
    pub thread: Option<Arc<str>>,
    /// Their samples.
    pub usage: Usage,
}

/// The first items of a list, hottest first.
#[derive(Debug)]
pub struct Ranking<T> {
    /// The items.
    pub items: Vec<T>,
    /// Whether there were more.
    pub truncated: bool,
    /// The samples of all of them, listed or not.
    pub total: Usage,
}

impl Snapshot {
    /// The `limit` hottest processes.
    pub fn processes(&self, query: &Query, limit: usize) -> Result<Covering<Ranking<ProcessUsage>>> {
        let plan = self.plan(query)?;
        let ranking = rank(&plan, Field::Process, limit, |owner, _| (owner.id, owner.clone()))?;
        Ok(plan.covering(ranking.map(|(_, owner, usage)| ProcessUsage { process: owner.process(), usage })))
    }

    /// The `limit` hottest values of a field.
    pub fn groups(&self, query: &Query, by: Field, limit: usize) -> Result<Covering<Ranking<Group>>> {
        let plan = self.plan(query)?;
        let plan = if by == Field::Tid { plan.by_sample()? } else { plan };
        Ok(plan.covering(rank_groups(&plan, by, limit)?))
    }
}

impl<T> Ranking<T> {
    fn map<U>(self, convert: impl FnMut(T) -> U) -> Ranking<U> {
        Ranking { items: self.items.into_iter().map(convert).collect(), truncated: self.truncated, total: self.total }
    }
}

/// Samples of one row, or of all selected rows of its class.
#[derive(Clone, Copy)]
pub(super) struct Seen<'a> {
    pub owner: &'a Owner,
    /// The time of a single sample, or else the start of the window.
    pub time: i64,
    /// The thread of a single sample, or else 0.
    pub tid: u32,
    pub count: Count,
    /// Whether it is a single piece of a wait, which lasts from `time` for as long as its value says.
    pub is_wait: bool,
}

/// Visits the selected samples, window by window. Each call has samples that share a value of `by`: single ones where
/// the plan needs that, and else their sum.
pub(super) fn scan(plan: &Plan<'_>, by: Option<Field>, mut visit: impl FnMut(&[Seen<'_>])) -> Result<()> {
    let recount = |count| plan.profile_type.recount(count);
    for (db, windows) in &plan.runs {
        let mut reader = SetReader::new(db);
        for window in windows {
            plan.cancel.check()?;
            let index = reader.index(window)?;
            let (selected, mut seen) = (plan.select_rows(&index.rows), Vec::<Seen<'_>>::new());
            if plan.needs_samples(window) && selected.contains(&true) {
                let mut by_thread = BTreeMap::<_, Vec<_>>::new();
                for sample in plan.samples(&reader, window, &index)?.iter().filter(|it| selected[it.series as usize]) {
                    let (owner, count) = (&index.rows[sample.series as usize].owner, recount(sample.counted().count));
                    let alike = by_thread.entry((sample.series, sample.at.tid)).or_default();
                    alike.push(Seen {
                        owner,
                        time: sample.at.nanos,
                        tid: sample.at.tid,
                        count,
                        is_wait: is_off_cpu(window),
                    });
                }
                by_thread.values().for_each(|alike| visit(alike));
                continue;
            }
            let rows = index
                .rows
                .iter()
                .zip(selected)
                .filter(|(row, is_selected)| *is_selected && row.owner.role != Role::Pool);
            let share = plan.share(window);
            for (row, _) in rows {
                let count = recount(scaled(row.count, share));
                match seen.last_mut() {
                    Some(last) if Arc::ptr_eq(&last.owner.class, &row.owner.class) && !by.is_some_and(Field::is_id) => {
                        last.count += count;
                    }
                    _ => seen.push(Seen { owner: &row.owner, time: window.start, tid: 0, count, is_wait: false }),
                }
            }
            seen.chunks(1).for_each(&mut visit);
        }
    }
    Ok(())
}

/// A group's name.
pub(super) fn group_name(by: Field, owner: &Owner, tid: u32) -> String {
    if by == Field::Tid { tid.to_string() } else { by.of_row(owner).into_owned() }
}

/// To rank by thread id, the plan must read sample by sample.
pub(super) fn rank_groups(plan: &Plan<'_>, by: Field, limit: usize) -> Result<Ranking<Group>> {
    let thread = |owner: &Owner| (by == Field::Tid).then(|| owner.class.series.thread.clone());
    let ranking = rank(plan, by, limit, |owner, tid| (group_name(by, owner, tid), thread(owner)))?;
    Ok(ranking.map(|(name, thread, usage)| Group { name, thread, usage }))
}

/// Sums the selected samples by the key that `describe` gives for a value of `by`, and keeps the newest description
/// of each key.
fn rank<K: Hash + Ord + Clone, D: Clone>(
    plan: &Plan<'_>,
    by: Field,
    limit: usize,
    describe: impl Fn(&Owner, u32) -> (K, D),
) -> Result<Ranking<(K, D, Usage)>> {
    let (mut tracked, mut total, mut truncated) = (HashMap::<K, (D, Usage)>::default(), Usage::default(), false);
    scan(plan, Some(by), |alike| {
        let (Seen { owner, tid, .. }, mut count) = (alike[0], Count::default());
        alike.iter().for_each(|seen| count += seen.count);
        let (key, description) = describe(owner, tid);
        let (newest, usage) = tracked.entry(key).or_insert_with(|| (description.clone(), Usage::default()));
        *newest = description;
        usage.add(&owner.class, count);
        total.add(&owner.class, count);
        if tracked.len() > MAX_TRACKED {
            let mut keys: Vec<_> =
                tracked.iter().map(|(key, (_, usage))| (Reverse(usage.count.value), key.clone())).collect();
            let hotter: HashSet<K> =
                keys.select_nth_unstable(MAX_TRACKED / 2).0.iter().map(|(_, key)| key.clone()).collect();
            tracked.retain(|key, _| hotter.contains(key));
            truncated = true;
        }
    })?;
    let mut items: Vec<_> = tracked.into_iter().map(|(key, (description, usage))| (key, description, usage)).collect();
    items.sort_unstable_by(|a, b| b.2.count.value.cmp(&a.2.count.value).then_with(|| a.0.cmp(&b.0)));
    truncated |= items.len() > limit;
    items.truncate(limit);
    Ok(Ranking { items, truncated, total })
}
