//! Decides whether a task may be looked at. Nothing of its memory is read before this.

use profiler_common::{CgroupKey, MAX_COMM_PATTERNS, cgroup_role};

use crate::kernel::{field, read, visible_id};
use crate::maps::{CGROUPS, COMMS, DESCENDANTS, PIDS, control, entry, setting};

/// The unified hierarchy, one for each controller, and a few named ones.
const MAX_HIERARCHIES: u32 = 20;
/// A cgroup that lies deeper than this below a selected one is not seen as part of it.
const MAX_CGROUP_DEPTH: u32 = 32;

/// The PID of a task's process if the task is selected, and otherwise 0.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn selected_pid(task: u64) -> u32 {
    let leader: u64 = field!(task, task_leader);
    let pid = visible_id(leader);
    if pid == 0 {
        return 0;
    }
    let filter = control().map_or(0, |control| control.cgroup_filter);
    let roles = if filter != 0 || setting!(select_cgroups) != 0 { roles_of_task(task) } else { 0 };
    let filtered_out = filter & roles & cgroup_role::EXCLUDED != 0 || filter & !roles & cgroup_role::INCLUDED != 0;
    let selected = setting!(select_all) != 0
        || roles & cgroup_role::SELECTED != 0
        || PIDS.get_ptr(pid).is_some()
        || is_descendant(leader)
        || has_selected_name(leader);
    if selected && !filtered_out { pid } else { 0 }
}

#[inline(always)]
fn has_selected_name(leader: u64) -> bool {
    (0..setting!(comm_patterns).min(MAX_COMM_PATTERNS)).any(|pattern| name_matches(leader, pattern) != 0)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn name_matches(leader: u64, pattern: u32) -> u32 {
    let name: [u8; 16] = field!(leader, task_comm);
    COMMS.get(pattern).is_some_and(|pattern| pattern.matches(name)).into()
}

/// Whether the process of this main thread was selected at its fork.
#[inline(always)]
pub fn is_descendant(leader: u64) -> bool {
    let (tgid, start_time): (u32, u64) = (field!(leader, task_tgid), field!(leader, task_start_time));
    entry(DESCENDANTS.get_ptr_mut(tgid)).is_some_and(|known| *known == start_time)
}

/// The roles of a task's cgroups, in all hierarchies.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn roles_of_task(task: u64) -> u32 {
    let set: u64 = field!(task, task_cgroups);
    let head = set + u64::from(setting!(offsets.set_links));
    let (mut node, mut roles) = (head, 0);
    for _ in 0..MAX_HIERARCHIES {
        node = read(node);
        if node == head || node == 0 {
            break;
        }
        roles |= roles_of_cgroup(field!(node - u64::from(setting!(offsets.link_node)), link_cgroup));
    }
    roles
}

/// The roles of a cgroup and its ancestors.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn roles_of_cgroup(mut cgroup: u64) -> u32 {
    let root: u64 = field!(cgroup, cgroup_root);
    let hierarchy: u32 = field!(root, root_hierarchy);
    let mut roles = 0;
    for _ in 0..MAX_CGROUP_DEPTH {
        let node: u64 = field!(cgroup, cgroup_node);
        roles |= role(hierarchy.into(), field!(node, node_id));
        // A cgroup's own state is its first member, so the parent state is the parent cgroup.
        cgroup = field!(cgroup, cgroup_parent);
        if cgroup == 0 {
            break;
        }
    }
    roles
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn role(hierarchy: u64, id: u64) -> u32 {
    entry(CGROUPS.get_ptr_mut(CgroupKey { hierarchy, id })).map_or(0, |role| *role)
}
