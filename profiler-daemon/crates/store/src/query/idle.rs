//! Finds the threads that never ran in a query's range.
//!
//! The pieces of one long wait fit together to the nanosecond. So a thread never ran if its off-CPU time is exactly the
//! time that was recorded. Windows that have lost their single samples know only the threads' names, and then the
//! threads of one name in one process are idle if their time is a multiple of that.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use profiler_model::{ProcessId, ProfileType};
use rusqlite::Connection;

use super::{Cancel, Selector};
use crate::codec::{Owner, Role, type_of};
use crate::db::catalog::Header;
use crate::db::set_reader::SetReader;
use crate::error::Result;

/// The threads that an answer leaves out.
#[derive(Default)]
pub struct Idle {
    pub tids: HashSet<u32>,
    names: HashSet<(ProcessId, Arc<str>)>,
    /// How many threads that is.
    pub count: u64,
}

impl Idle {
    pub fn find(runs: &[(&Connection, Vec<Header>)], selector: &Selector, cancel: &Cancel) -> Result<Self> {
        let windows = || runs.iter().flat_map(|(_, run)| run).filter(|window| is_off_cpu(window));
        let recorded: u64 = windows().map(|window| window.recorded.cast_unsigned()).sum();
        let has_times = windows().all(|window| window.has_times());
        let (mut by_tid, mut by_name) = (HashMap::<u32, u64>::default(), HashMap::<_, u64>::default());
        // A thread that never ran is in every window, so only those of the first are followed.
        let mut is_first = true;
        for (db, windows) in runs {
            let mut reader = SetReader::new(db);
            for window in windows.iter().filter(|window| is_off_cpu(window) && window.recorded > 0) {
                cancel.check()?;
                let index = reader.index(window)?;
                let selected = selector.select_rows(&index.rows, |_| false);
                if has_times {
                    let samples = reader.timed(window, &index)?;
                    let samples = samples.iter().filter(|sample| selected[sample.series as usize]);
                    samples.for_each(|sample| add(&mut by_tid, sample.at.tid, sample.at.value, is_first));
                } else {
                    let rows = index.rows.iter().zip(selected).filter(|(row, is)| *is && row.owner.role != Role::Pool);
                    rows.for_each(|(row, _)| add(&mut by_name, name(&row.owner), row.count.value, is_first));
                }
                is_first = false;
            }
        }
        by_tid.retain(|&tid, total| *total == recorded && selector.matches_tid(tid));
        by_name.retain(|_, total| total.is_multiple_of(recorded));
        let count = by_tid.len() as u64 + by_name.values().map(|total| total / recorded).sum::<u64>();
        Ok(Self { tids: by_tid.into_keys().collect(), names: by_name.into_keys().collect(), count })
    }

    /// Whether all of a row's threads are among them.
    pub fn has(&self, owner: &Owner) -> bool {
        !self.names.is_empty() && self.names.contains(&name(owner))
    }
}

pub fn is_off_cpu(window: &Header) -> bool {
    type_of(window.profile_type) == ProfileType::OFF_CPU
}

fn name(owner: &Owner) -> (ProcessId, Arc<str>) {
    (owner.id, owner.class.series.thread.clone())
}

fn add<K: Eq + std::hash::Hash>(totals: &mut HashMap<K, u64>, key: K, value: u64, may_be_new: bool) {
    let total = totals.entry(key).and_modify(|total| *total = total.saturating_add(value));
    if may_be_new {
        total.or_insert(value);
    }
}
