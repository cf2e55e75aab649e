//! One program in one process.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use profiler_common::{SampleHead, Task};
use profiler_model::{Labels, ProcessId, ProcessInfo, Sample, label};
use sha2::{Digest, Sha256};

use super::identity::Identities;
use super::mapping::{MappedFile, Mapping};
use super::rereads::Rereads;
use super::space::AddressSpace;

/// How many of the newest files are opened at a process's next sample, whether its stack needs them or not.
const MAX_EARLY_OPENS: usize = 32;
/// Where one file has taken the place of another this lately, a loss of records may well hide a further change.
const REUSE_NANOS: u64 = 10_000_000_000;
/// The newest of those ranges are remembered. A program that swaps plug-ins uses the same few again and again.
const MAX_REUSED: usize = 8;

/// A digest of the boot's id.
static BOOT: LazyLock<u64> = LazyLock::new(|| {
    let digest = Sha256::digest(std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default());
    digest.first_chunk().map_or(0, |start| u64::from_le_bytes(*start))
});

/// A name as the kernel keeps it for a task or a cgroup.
pub fn task_name(name: &[u8]) -> String {
    String::from_utf8_lossy(name.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

/// What tells a process's program from a later one, until it has been sampled. The record of an exec may get lost.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Origin {
    #[default]
    Unknown,
    /// An exec has begun, and the eBPF program is about to say how it ended.
    Executing,
    /// At `time` the process had this [`Task::start_stack`], which every exec picks anew.
    Known { start_stack: u64, time: u64 },
}

/// What is known of a process, as of the last event that was handed over.
#[derive(Default)]
pub struct Process {
    /// In our namespace.
    pub pid: u32,
    /// Its code.
    pub space: Arc<AddressSpace>,
    /// As its last sample gave it.
    pub task: Option<Task>,
    /// Whether `space` lacks what only `/proc` can tell.
    pub incomplete: bool,
    pub(super) rereads: Rereads,
    /// Whether it has exited or started another program.
    pub(super) ended: bool,
    pub(super) leader_exited: bool,
    pub(super) exe: Option<Arc<MappedFile>>,
    pub(super) origin: Origin,
    identities: Identities,
    /// The last few roots of its threads, newest first. A thread can have one of its own.
    roots: [u64; 4],
    /// The ranges in which one file has replaced another, with the time.
    reused: Vec<(Range<u64>, u64)>,
    unopened: Vec<Mapping>,
    labels: Labels,
    /// As of its last sample.
    uid: u32,
    hint: Option<&'static str>,
    /// With what it was made from.
    info: Option<(Arc<ProcessInfo>, [u8; 16], u64)>,
    info_is_stale: bool,
}

impl Process {
    pub(super) fn new(pid: u32, incomplete: bool) -> Self {
        Self { pid, incomplete, ..Self::default() }
    }

    pub(super) fn fork(&self, pid: u32, time: u64) -> Self {
        Self {
            space: self.space.clone(),
            rereads: self.rereads.inherit(),
            origin: match self.start_stack() {
                0 => Origin::Unknown,
                start_stack => Origin::Known { start_stack, time },
            },
            exe: self.exe.clone(),
            labels: self.labels.clone(),
            ..Self::new(pid, self.incomplete)
        }
    }

    /// The process `pid` as it starts a new program. `old` is what it was before.
    pub(super) fn exec(pid: u32, old: Option<&Self>) -> Self {
        let labels = old.map(|old| old.labels.clone()).unwrap_or_default();
        let identities = old.map(|old| old.identities.exec()).unwrap_or_default();
        Self { labels, identities, origin: Origin::Executing, ..Self::new(pid, false) }
    }

    /// Whether `task` runs this very program. Where nothing proves that, it is assumed unless records were lost.
    pub(super) fn is_program_of(&self, task: &Task) -> bool {
        match (self.task, self.origin) {
            (Some(known), _) => (known.start_time, known.exec_id) == (task.start_time, task.exec_id),
            (None, Origin::Known { start_stack, time }) => start_stack == task.start_stack && task.start_time <= time,
            (None, _) => self.rereads.unverified_loss().is_none(),
        }
    }

    /// Whether a sample is from the last microseconds of the exec, when this program is mapped and the user's registers are
    /// still the old one's.
    pub fn has_old_registers(&self, head: &SampleHead) -> bool {
        let is_executing = self.origin == Origin::Executing && self.task.is_none() && head.kernel_pc != 0;
        let knows_all_code = !self.incomplete && self.rereads.unverified_loss().is_none();
        is_executing && knows_all_code && self.space.find(head.registers.pc).is_none()
    }

    /// Makes the name and the exec id of a sample those of one program. Samples must come in the order of time.
    pub fn repair_identity(&mut self, head: &mut SampleHead) {
        self.identities.repair(head, self.origin == Origin::Executing);
    }

    /// Takes in what a sample says of it. It returns whether the process is new, in other cgroups or under a new root.
    pub fn note_task(&mut self, task: &Task) -> bool {
        // An exiting thread has no root any more, and its process has not moved.
        if task.root == 0 {
            let is_new = self.task.is_none();
            self.task.get_or_insert(*task);
            return is_new;
        }
        let is_new_root = !self.roots.contains(&task.root);
        if is_new_root {
            self.roots.rotate_right(1);
            self.roots[0] = task.root;
        }
        let cgroups = |task: Task| (task.cgroup, task.cgroup_set);
        self.task.replace(*task).map(cgroups) != Some(cgroups(*task)) || is_new_root
    }

    /// Notes that its records may be missing from `from` to `until`. What is known stays in use until `/proc` can be
    /// asked, except where the process has just been replacing files.
    pub(super) fn note_loss(&mut self, from: u64, until: u64) {
        self.rereads.note_loss(until);
        self.reused.retain(|(_, time)| from < time + REUSE_NANOS);
        for (range, _) in &self.reused {
            Arc::make_mut(&mut self.space).insert(Mapping::unrecorded(range.clone(), until));
        }
    }

    /// Remembers it if `new` takes the place of another file. It returns whether its range is one of those.
    fn note_reuse(&mut self, new: &Mapping) -> bool {
        let is_reused = self.reused.extract_if(.., |(old, _)| old.start < new.end && new.start < old.end).count() > 0
            || self.space.overlapping(new.range()).any(|old| old.file.is_some() && !old.agrees_with(new));
        if is_reused {
            self.reused.insert(0, (new.range(), new.since));
            self.reused.truncate(MAX_REUSED);
        }
        is_reused
    }

    /// Whether it is anonymous memory over the executable. A program can't unload itself, so that is its own text,
    /// moved onto huge pages.
    pub(super) fn is_own_text(&self, new: &Mapping) -> bool {
        let is_exe =
            |old: &Mapping| old.file.as_ref().zip(self.exe.as_ref()).is_some_and(|(file, exe)| file.key == exe.key);
        new.file.is_none() && !new.is_unrecorded && self.space.overlapping(new.range()).any(is_exe)
    }

    pub(super) fn map(&mut self, mut mapping: Mapping) {
        let loss = self.rereads.unverified_loss();
        if mapping.file.is_some()
            && self.note_reuse(&mapping)
            && let Some(until) = self.rereads.loss_at(mapping.since)
        {
            mapping = Mapping::unrecorded(mapping.range(), until);
        }
        let is_own_text = self.is_own_text(&mapping);
        let space = Arc::make_mut(&mut self.space);
        if is_own_text {
            return space.fill(&mapping);
        }
        if let Some(file) = &mapping.file {
            // The kernel maps the program before its loader.
            if self.exe.is_none() && !self.incomplete && loss.is_none() {
                (self.exe, self.info_is_stale) = (Some(file.clone()), true);
            }
            if self.unopened.len() == MAX_EARLY_OPENS {
                self.unopened.remove(1);
            }
            self.unopened.push(mapping.clone());
        }
        space.insert(mapping);
        if space.is_overgrown() {
            (self.space, self.incomplete) = (Arc::default(), true);
        }
    }

    /// See [`Task::start_stack`]. It is 0 while it is unknown.
    pub fn start_stack(&self) -> u64 {
        match (self.task, self.origin) {
            (Some(Task { start_stack, .. }), _) | (None, Origin::Known { start_stack, .. }) => start_stack,
            (None, _) => 0,
        }
    }

    /// Has a loader open the executable and the files with these names, though no sample has asked for them.
    pub fn open_early(&mut self, is_wanted: fn(&[u8]) -> bool) {
        let is_exe = |file: &Arc<MappedFile>| self.exe.as_ref().is_some_and(|exe| Arc::ptr_eq(exe, file));
        let wanted =
            self.space.iter().filter(|it| it.file.as_ref().is_some_and(|file| is_exe(file) || is_wanted(file.name())));
        self.unopened.extend(wanted.take(MAX_EARLY_OPENS.saturating_sub(self.unopened.len())).cloned());
    }

    /// Whether files were mapped that no loader has been asked to open.
    pub fn has_unopened(&self) -> bool {
        !self.unopened.is_empty()
    }

    /// Those mappings.
    pub fn take_unopened(&mut self) -> Vec<Mapping> {
        std::mem::take(&mut self.unopened)
    }

    /// Asks for another look at `/proc` for a sample of `time` that has met unknown code: `mremap` moves code unseen,
    /// and records get lost. It refuses if the last look was too recent.
    pub fn request_reread(&mut self, now: u64, time: u64) -> bool {
        self.incomplete = self.incomplete || !self.ended && self.rereads.grant(now, time);
        self.incomplete
    }

    /// Asks for a look at `/proc` if records were lost since the last, unless that was too recent.
    pub fn verify_if_due(&mut self, now: u64) {
        self.incomplete |= self.rereads.unverified_loss().is_some() && !self.ended && self.rereads.is_due(now);
    }

    pub(super) fn set_exe(&mut self, exe: Option<Arc<MappedFile>>) {
        (self.exe, self.info_is_stale) = (exe.or(self.exe.take()), true);
    }

    pub(super) fn set_labels(&mut self, labels: Labels) {
        self.info_is_stale |= labels != self.labels;
        self.labels = labels;
    }

    /// Whether its user has been told how to get better stacks.
    pub fn has_hint(&self) -> bool {
        self.hint.is_some()
    }

    /// Sets what its user could do to get better stacks.
    pub fn set_hint(&mut self, hint: Option<&'static str>) {
        self.info_is_stale |= hint != self.hint;
        self.hint = hint;
    }

    /// Its description, with the name that `sample` saw.
    pub fn describe(&mut self, sample: &Sample) -> &Arc<ProcessInfo> {
        let (task, name) = (&sample.head.task, sample.head.process_name);
        self.info_is_stale |= std::mem::replace(&mut self.uid, task.uid) != task.uid;
        let known = self.info.take().filter(|known| !self.info_is_stale && (known.1, known.2) == (name, task.exec_id));
        let info = known.unwrap_or_else(|| {
            let id = ProcessId::new(*BOOT, task.pid, task.start_time, task.exec_id);
            (self.info_with(id, task_name(&name)), name, task.exec_id)
        });
        self.info_is_stale = false;
        &self.info.insert(info).0
    }

    /// Its newest description, if it has been sampled.
    pub fn latest_info(&self) -> Option<Arc<ProcessInfo>> {
        let (info, ..) = self.info.as_ref()?;
        Some(if self.info_is_stale { self.info_with(info.id, info.comm.clone()) } else { info.clone() })
    }

    fn info_with(&self, id: ProcessId, comm: String) -> Arc<ProcessInfo> {
        let exe = self.exe.as_ref().map(|exe| exe.path().to_string_lossy().into_owned()).unwrap_or_default();
        let labels = self.labels.clone().into_iter().chain([(label::UID, self.uid.to_string())]).collect();
        Arc::new(ProcessInfo { id, pid: self.pid, comm, exe, labels, hint: self.hint.map(str::to_owned) })
    }
}
