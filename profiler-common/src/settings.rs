//! What the daemon tells the programs, and what they count.

use bytemuck::{Pod, Zeroable};

macro_rules! kernel_offsets {
    ($(#[$doc:meta])* $group:ident; $($name:ident: $path:expr,)*) => {
        $(#[$doc])*
        #[repr(C)]
        #[derive(Clone, Copy, Debug, Pod, Zeroable)]
        pub struct $group {
            $(#[doc = concat!("The offset of ", stringify!($path), ".")] pub $name: u32,)*
        }

        impl $group {
            /// Asks `find` for each offset, by a path such as `fs_struct.root.mnt`.
            pub fn resolve<E>(mut find: impl FnMut(&'static str) -> Result<u32, E>) -> Result<Self, E> {
                Ok(Self { $($name: find($path)?,)* })
            }
        }
    };
}

kernel_offsets! {
    /// Where the running kernel keeps the fields that the programs read.
    KernelOffsets;
    task_flags: "task_struct.flags",
    task_pid: "task_struct.pid",
    task_tgid: "task_struct.tgid",
    task_mm: "task_struct.mm",
    task_leader: "task_struct.group_leader",
    task_thread_pid: "task_struct.thread_pid",
    task_start_time: "task_struct.start_time",
    task_exec_id: "task_struct.self_exec_id",
    task_comm: "task_struct.comm",
    task_cred: "task_struct.cred",
    cred_uid: "cred.euid",
    task_fs: "task_struct.fs",
    task_nsproxy: "task_struct.nsproxy",
    task_cgroups: "task_struct.cgroups",
    task_signal: "task_struct.signal",
    task_altstack: "task_struct.sas_ss_sp",
    task_altstack_size: "task_struct.sas_ss_size",
    task_thread_pointer: crate::arch::THREAD_POINTER,
    mm_top_table: "mm_struct.pgd",
    mm_start_stack: "mm_struct.start_stack",
    mm_start_code: "mm_struct.start_code",
    mm_end_code: "mm_struct.end_code",
    mm_stack_pages: "mm_struct.stack_vm",
    mm_code_pages: "mm_struct.exec_vm",
    mm_exe_file: "mm_struct.exe_file",
    file_inode: "file.f_inode",
    inode_links: "inode.i_nlink",
    pid_level: "pid.level",
    pid_numbers: "pid.numbers",
    pid_namespace_inode: "pid_namespace.ns.inum",
    nsproxy_mounts: "nsproxy.mnt_ns",
    mount_namespace_inode: "mnt_namespace.ns.inum",
    fs_root_mount: "fs_struct.root.mnt",
    fs_root_dentry: "fs_struct.root.dentry",
    set_unified: "css_set.dfl_cgrp",
    set_links: "css_set.cgrp_links",
    link_node: "cgrp_cset_link.cgrp_link",
    link_cgroup: "cgrp_cset_link.cgrp",
    cgroup_parent: "cgroup.self.parent",
    cgroup_node: "cgroup.kn",
    cgroup_root: "cgroup.root",
    root_hierarchy: "cgroup_root.hierarchy_id",
    node_id: "kernfs_node.id",
    signal_flags: "signal_struct.flags",
    signal_exit_code: "signal_struct.group_exit_code",
    action_handler: "k_sigaction.sa.sa_handler",
}

kernel_offsets! {
    /// Where it keeps what uprobes have done to a thread. All are 0 if it lacks any of them.
    UprobeOffsets;
    mm_xol_area: "mm_struct.uprobes_state.xol_area",
    xol_area_address: "xol_area.vaddr",
    utask_active: "uprobe_task.active_uprobe",
    utask_probed: "uprobe_task.vaddr",
    utask_slot: "uprobe_task.xol_vaddr",
    utask_returns: "uprobe_task.return_instances",
    return_stack: "return_instance.stack",
    return_address: "return_instance.orig_ret_vaddr",
    return_next: "return_instance.next",
}

kernel_offsets! {
    /// Where it keeps what the scheduler knows of a thread. All are 0 if it lacks any of them.
    WaitOffsets;
    task_state: "task_struct.__state",
    task_on_cpu: "task_struct.on_cpu",
    task_sleeps: "task_struct.nvcsw",
    task_preemptions: "task_struct.nivcsw",
    task_delay: "task_struct.sched_info.run_delay",
    task_queued: "task_struct.sched_info.last_queued",
    task_group_queue: "task_struct.se.cfs_rq",
    group_run_queue: "cfs_rq.rq",
    run_queue_clock: "rq.clock",
}

kernel_offsets! {
    /// Where it keeps a task's memory cgroups. All are 0 if it has none.
    MemoryOffsets;
    set_memory: "css_set.subsys.memory_cgrp_id",
    state_parent: "cgroup_subsys_state.parent",
    state_cgroup: "cgroup_subsys_state.cgroup",
    node_name: "kernfs_node.name",
    usage: "mem_cgroup.memory.usage",
    limit: "mem_cgroup.memory.max",
    usage_with_swap: "mem_cgroup.memsw.usage",
    limit_with_swap: "mem_cgroup.memsw.max",
}

/// Fixed before the programs are loaded, so that the verifier can drop the branches that are not needed.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Settings {
    /// The kernel's layout.
    pub offsets: KernelOffsets,
    /// The offset of `task_struct.utask`, or 0 in a kernel without uprobes.
    pub task_utask: u32,
    /// The layout of what that points to.
    pub uprobes: UprobeOffsets,
    /// The scheduler's layout.
    pub waits: WaitOffsets,
    /// That of memory cgroups.
    pub memory: MemoryOffsets,
    /// Where `mm_struct` counts the resident pages of files, of no file, and of shared memory.
    pub resident: [u32; 3],
    /// The offset of a task's `robust_list`, or 0.
    pub task_robust_list: u32,
    /// The offset of the length of its SVE vectors, or 0.
    pub task_vector_length: u32,
    /// The kernel's pages have `1 << page_shift` bytes.
    pub page_shift: u32,
    /// The inode number of the daemon's PID namespace.
    pub pid_namespace: u32,
    /// 1 if every task is selected.
    pub select_all: u32,
    /// 1 if some cgroups have the role [`cgroup_role::SELECTED`].
    pub select_cgroups: u32,
    /// The thread whose children are selected, with their descendants, or 0.
    pub spawner: u32,
    /// 1 if the descendants of the selected PIDs are selected too.
    pub select_children: u32,
    /// How many patterns select processes by name.
    pub comm_patterns: u32,
    /// The size of the samples' ring.
    pub sample_ring: u32,
    /// The size of the crashes' ring.
    pub crash_ring: u32,
}

/// What the daemon changes as it runs.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Control {
    /// Its lowest bit picks the stack map that is being filled.
    pub stack_epoch: u32,
    /// Which of [`cgroup_role::INCLUDED`] and [`cgroup_role::EXCLUDED`] are in force.
    pub cgroup_filter: u32,
    /// The mean time between two samples on one CPU, in nanoseconds.
    pub period: u64,
    /// The daemon and its symbolizer, or 0. Their waits are never sampled.
    pub own_pids: [u32; 2],
    /// 1 while they are nearly idle, and their CPU time is not sampled either.
    pub skips_own: u64,
}

/// The bits that a cgroup can have in the map of cgroups. They apply to the cgroups below it too.
pub mod cgroup_role {
    /// Its tasks are selected.
    pub const SELECTED: u32 = 1;
    /// Its tasks pass a filter that admits only some cgroups.
    pub const INCLUDED: u32 = 2;
    /// Its tasks are never sampled.
    pub const EXCLUDED: u32 = 4;
}

/// A cgroup of any hierarchy.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct CgroupKey {
    /// As in `/proc/PID/cgroup`: 0 is the unified hierarchy.
    pub hierarchy: u64,
    /// The inode number of its directory.
    pub id: u64,
}

/// One CPU's counts.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Counters {
    /// Samples of selected tasks.
    pub taken: u64,
    /// Those for which the ring had no room.
    pub lost: u64,
    /// Crashes for which their ring had no room.
    pub crashes_lost: u64,
    /// The time that taking samples has cost.
    pub nanos: u64,
    /// [`Control::period`] as of the CPU's last tick.
    pub last_period: u64,
    /// Context switches that the hook has seen.
    pub switches: u64,
    /// An estimate of the time that it has spent on them, apart from sampling.
    pub hook_nanos: u64,
    /// The time that it has spent on sampling waits.
    pub wait_nanos: u64,
    /// Pieces of waits for which the ring had no room.
    pub waits_lost: u64,
    /// Times that there was no room to keep track of a thread.
    pub waits_untracked: u64,
}

const _: () = assert!(size_of::<Control>() == 32 && size_of::<CgroupKey>() == 16 && size_of::<Counters>() == 80);
