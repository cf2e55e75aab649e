//! The kernel's helpers, and reads of its structures, which give 0 where they fail.

use core::ffi::c_void;
use core::mem::MaybeUninit;

use aya_ebpf::helpers::generated as helpers;
use profiler_common::Task;

use crate::maps::setting;

/// PID namespaces nest at most this deep.
const MAX_PID_LEVEL: u32 = 32;
/// `struct upid` is a number and, 8 bytes on, its namespace.
const UPID_SIZE: u64 = 16;

/// Bits of `task_struct.flags`.
pub const PF_EXITING: u32 = 0x4;
pub const PF_KTHREAD: u32 = 0x0020_0000;

/// A `task_struct` that the verifier knows as one. Some helpers need that, but no global function can take it. Once
/// it has been stored in a map, it is a plain number.
#[derive(Clone, Copy)]
pub struct TypedTask(pub u64);

impl TypedTask {
    /// The running task.
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helper has no arguments.
        Self(unsafe { helpers::bpf_get_current_task_btf() } as u64)
    }

    /// Reads an integer field with no call of a helper. The offset must be a setting.
    #[inline(always)]
    pub fn load<T: Copy>(self, offset: u32) -> T {
        // SAFETY: the verifier checks the offset against the kernel's types.
        unsafe { ((self.0 + u64::from(offset)) as *const T).read_volatile() }
    }
}

/// Reads the field of a kernel structure that has this name in [`profiler_common::KernelOffsets`].
macro_rules! field {
    ($base:expr, $name:ident) => {
        $crate::kernel::read($base + u64::from($crate::maps::setting!(offsets.$name)))
    };
}
pub(crate) use field;

/// Reads plain integers from the kernel.
#[inline(always)]
pub fn read<T: Copy>(address: u64) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the helper checks the source, and fills all of `value`, with zeroes if it fails. `T` is plain integers.
    unsafe {
        helpers::bpf_probe_read_kernel(value.as_mut_ptr().cast(), size_of::<T>() as u32, address as *const c_void);
        value.assume_init()
    }
}

/// Copies a large value, or zeroes it if `source` is null. The compiler's own copy would go byte by byte.
#[inline(always)]
pub fn copy<T>(target: &mut T, source: *const T) {
    // SAFETY: the helper checks the source, and writes just the size of `target`, which is plain integers.
    unsafe { helpers::bpf_probe_read_kernel((&raw mut *target).cast(), size_of::<T>() as u32, source.cast()) };
}

/// Fills `buffer` from the kernel, or with zeroes if that fails.
#[inline(always)]
pub fn read_kernel_into(buffer: &mut [u8], address: u64) -> bool {
    let source = address as *const c_void;
    // SAFETY: the helper checks the source, and writes just the length of `buffer`.
    unsafe { helpers::bpf_probe_read_kernel(buffer.as_mut_ptr().cast(), buffer.len() as u32, source) == 0 }
}

/// Fills `buffer` from the current process, or with zeroes if touching it would fault.
#[inline(always)]
pub fn read_present_into(buffer: &mut [u8], address: u64) -> bool {
    let source = address as *const c_void;
    // SAFETY: the helper checks the source, and writes just the length of `buffer`.
    unsafe { helpers::bpf_probe_read_user(buffer.as_mut_ptr().cast(), buffer.len() as u32, source) == 0 }
}

/// The address of the running `task_struct`.
#[inline(always)]
pub fn current() -> u64 {
    // SAFETY: the helper has no arguments.
    unsafe { helpers::bpf_get_current_task() }
}

/// Whether the CPU runs its idle task.
#[inline(always)]
pub fn is_idle() -> bool {
    // SAFETY: the helper has no arguments.
    unsafe { helpers::bpf_get_current_pid_tgid() == 0 }
}

/// `CLOCK_MONOTONIC`.
#[inline(always)]
pub fn now() -> u64 {
    // SAFETY: the helper has no arguments.
    unsafe { helpers::bpf_ktime_get_ns() }
}

/// The running CPU.
#[inline(always)]
pub fn cpu() -> u32 {
    // SAFETY: the helper has no arguments.
    unsafe { helpers::bpf_get_smp_processor_id() }
}

/// A task's id in the daemon's PID namespace, or 0 if it is neither in that nor below it.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn visible_id(task: u64) -> u32 {
    let pid: u64 = field!(task, task_thread_pid);
    if pid == 0 {
        return 0;
    }
    let deepest: u32 = field!(pid, pid_level);
    let mut number = pid + u64::from(setting!(offsets.pid_numbers));
    for level in 0..=MAX_PID_LEVEL {
        let namespace: u64 = read(number + 8);
        let inode: u32 = field!(namespace, pid_namespace_inode);
        if inode == setting!(pid_namespace) {
            return read(number);
        }
        if level == deepest {
            break;
        }
        number += UPID_SIZE;
    }
    0
}

/// Says who a task is. `pid` is its process's [`visible_id`].
#[inline(always)]
pub fn describe(out: &mut Task, task: u64, pid: u32) {
    let leader: u64 = field!(task, task_leader);
    out.pid = pid;
    out.tid = if task == leader { pid } else { visible_id(task) };
    let (numbers, cred): (u64, u64) = (field!(leader, task_thread_pid), field!(task, task_cred));
    let level: u32 = field!(numbers, pid_level);
    out.inner_pid = field!(numbers + u64::from(level) * UPID_SIZE, pid_numbers);
    out.uid = field!(cred, cred_uid);
    out.start_time = field!(leader, task_start_time);
    out.exec_id = field!(task, task_exec_id);
    // Threads may have cgroups of their own. A main thread that has exited no longer moves with its process.
    let leader_mm: u64 = field!(leader, task_mm);
    out.cgroup_set = field!(if leader_mm != 0 { leader } else { task }, task_cgroups);
    let unified: u64 = field!(out.cgroup_set, set_unified);
    let node: u64 = field!(unified, cgroup_node);
    out.cgroup = field!(node, node_id);
    (out.mount_namespace, out.root, out.start_stack) = (0, 0, 0);

    let mm: u64 = field!(task, task_mm);
    let namespaces: u64 = field!(task, task_nsproxy);
    let fs: u64 = field!(task, task_fs);
    if mm != 0 && namespaces != 0 && fs != 0 {
        let mounts: u64 = field!(namespaces, nsproxy_mounts);
        let inode: u32 = field!(mounts, mount_namespace_inode);
        let (mount, dentry): (u64, u64) = (field!(fs, fs_root_mount), field!(fs, fs_root_dentry));
        out.mount_namespace = inode.into();
        out.root = mount.rotate_left(32) ^ dentry;
        out.start_stack = field!(mm, mm_start_stack);
    }
}
