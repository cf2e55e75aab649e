//! Reads what the kernel knew at an OOM kill: the victim's memory, and which limit was reached.

use profiler_common::oom::{Kill, MemoryCgroup};
use profiler_model::{MemoryLimit, OomKill};

use crate::process::task_name;

/// A charge that fails is for a few pages, but others may have been freed since. So a cgroup with this many pages left,
/// plus a hundredth of its limit, still counts as full.
const SLACK_PAGES: u64 = 512;

/// The report's part, without the allocation.
pub fn describe(kill: &Kill) -> OomKill {
    let page = rustix::param::page_size() as u64;
    let bytes = |pages: i64| pages.max(0).cast_unsigned().saturating_mul(page);
    let cgroups = kill.cgroups.get(..kill.depth as usize).unwrap_or_default();
    // The killer chooses among the members of the cgroup that is full, so that is one of the victim's.
    let counters = cgroups.iter().enumerate().flat_map(|(level, it)| [(level, it.memory), (level, it.with_swap)]);
    let full =
        counters.filter(|&(_, [used, limit])| used > 0 && limit.saturating_sub(used) <= SLACK_PAGES + limit / 100);
    let limit = full.min_by_key(|&(_, [used, limit])| limit.saturating_sub(used));
    OomKill {
        anonymous_bytes: bytes(kill.anonymous),
        file_bytes: bytes(kill.file),
        shared_bytes: bytes(kill.shared),
        cgroup: path(cgroups),
        limit: limit.map(|(level, [_, pages])| MemoryLimit {
            cgroup: path(&cgroups[level..]),
            bytes: pages.saturating_mul(page),
        }),
        allocation: None,
    }
}

/// The path of the first, given its ancestors after it.
fn path(cgroups: &[MemoryCgroup]) -> String {
    format!("/{}", cgroups.iter().rev().map(|it| task_name(&it.name)).collect::<Vec<_>>().join("/"))
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    const NO_LIMIT: u64 = i64::MAX as u64 >> 12;

    /// The limit of a victim in `/pod/app`, given each cgroup's counters, the inner first.
    fn limit(counters: [[u64; 4]; 2]) -> Option<(String, u64)> {
        let mut kill = Kill { depth: 2, ..Zeroable::zeroed() };
        for ((cgroup, name), [used, limit, with_swap, swap_limit]) in
            kill.cgroups.iter_mut().zip([b"app", b"pod"]).zip(counters)
        {
            (cgroup.memory, cgroup.with_swap) = ([used, limit], [with_swap, swap_limit]);
            cgroup.name[..3].copy_from_slice(name);
        }
        let described = describe(&kill);
        assert_eq!(described.cgroup, "/pod/app");
        described.limit.map(|limit| (limit.cgroup, limit.bytes / rustix::param::page_size() as u64))
    }

    #[test]
    fn the_limit_is_that_of_the_cgroup_which_is_full() {
        assert_eq!(limit([[9_999, 10_000, 0, 0], [15_000, 20_000, 0, 0]]), Some(("/pod/app".into(), 10_000)));
        assert_eq!(limit([[5_000, 10_000, 0, 0], [20_000, 20_000, 0, 0]]), Some(("/pod".into(), 20_000)));
        assert_eq!(
            limit([[5_000, 10_000, 12_000, 12_000], [5_000, NO_LIMIT, 0, 0]]),
            Some(("/pod/app".into(), 12_000))
        );
    }

    #[test]
    fn if_none_is_full_the_host_was() {
        assert_eq!(limit([[5_000, 10_000, 0, 0], [5_000, NO_LIMIT, 0, 0]]), None);
    }
}
