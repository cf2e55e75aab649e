//! Keeps a sample's name and exec id together, in the microseconds of an exec in which the kernel does not.
//!
//! `begin_new_exec` changes `comm`, then writes perf's record of the exec, and then increments `self_exec_id`. A sample
//! from between these steps has the new program's name and the old one's id, and would rename the old one's profile.

use profiler_common::{SampleHead, flag};

/// Who a sample says that its process is.
#[derive(Clone, Copy)]
struct Identity {
    start_time: u64,
    exec_id: u64,
    name: [u8; 16],
}

impl Identity {
    fn of(head: &SampleHead) -> Self {
        Self { start_time: head.task.start_time, exec_id: head.task.exec_id, name: head.process_name }
    }

    fn has_id_of(&self, head: &SampleHead) -> bool {
        (self.start_time, self.exec_id) == (head.task.start_time, head.task.exec_id)
    }
}

/// As of the last sample of a program, and of the program that the process ran before it.
#[derive(Default)]
pub(super) struct Identities {
    own: Option<Identity>,
    predecessor: Option<Identity>,
}

impl Identities {
    /// Those of the next program.
    pub(super) fn exec(&self) -> Self {
        Self { own: None, predecessor: self.own }
    }

    /// Gives a sample from before perf's record the old name, and one from after it the new id. `is_executing` says
    /// that the record has come, and the exec has not ended.
    pub(super) fn repair(&mut self, head: &mut SampleHead, is_executing: bool) {
        if head.flags & (flag::USER | flag::KERNEL_THREAD) == 0 {
            if is_executing && self.predecessor.is_some_and(|old| old.has_id_of(head)) {
                head.task.exec_id += 1;
            } else if let Some(own) = self.own.filter(|own| own.has_id_of(head)) {
                head.process_name = own.name;
            }
        }
        self.own = Some(Identity::of(head));
    }
}
