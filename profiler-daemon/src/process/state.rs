//! One program in one process.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use profiler_common::Task;
use sha2::{Digest, Sha256};

use super::mapping::{MappedFile, Mapping};
use super::space::Space;
use crate::capture::Sample;
use crate::model::{Labels, ProcessId, ProcessInfo};

/// How many of the newest files are opened at a process's next sample, whether its stack needs them or not.
const MAX_EARLY_OPENS: usize = 32;
/// A process's `/proc/PID/maps` is read at most this often, and for at most this share of the time.
const MIN_REREAD_NANOS: u64 = 1_000_000_000;
const REREAD_PAUSE_FACTOR: u64 = 200;

static BOOT_ID: LazyLock<Vec<u8>> =
    LazyLock::new(|| std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default());

/// A task's name as the kernel keeps it.
pub fn task_name(name: &[u8; 16]) -> String {
    String::from_utf8_lossy(name.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

/// What is known of a process, as of the last event that was handed over.
#[derive(Default)]
pub struct Process {
    /// In our namespace.
    pub pid: u32,
    /// Its code.
    pub space: Arc<Space>,
    /// As its last sample gave it.
    pub task: Option<Task>,
    /// Whether `space` lacks what only `/proc` can tell.
    pub incomplete: bool,
    /// Mappings known since this time or earlier may have been replaced unseen.
    pub(super) doubted_until: u64,
    /// Whether it has exited or started another program.
    pub(super) ended: bool,
    pub(super) leader_exited: bool,
    pub(super) exe: Option<Arc<MappedFile>>,
    pub(super) listed_start_stack: u64,
    next_reread: u64,
    unopened: Vec<Mapping>,
    labels: Labels,
    hint: Option<&'static str>,
    /// With what it was made from.
    info: Option<(Arc<ProcessInfo>, [u8; 16], u64)>,
    info_is_stale: bool,
}

impl Process {
    pub(super) fn new(pid: u32, incomplete: bool) -> Self {
        Self { pid, incomplete, ..Self::default() }
    }

    pub(super) fn fork(&self, pid: u32) -> Self {
        Self {
            space: self.space.clone(),
            doubted_until: self.doubted_until,
            exe: self.exe.clone(),
            labels: self.labels.clone(),
            ..Self::new(pid, self.incomplete)
        }
    }

    pub(super) fn exec(&self) -> Self {
        Self { labels: self.labels.clone(), ..Self::new(self.pid, false) }
    }

    pub(super) fn map(&mut self, mapping: Mapping) {
        let space = Arc::make_mut(&mut self.space);
        let is_exe =
            |old: &Mapping| old.file.as_ref().zip(self.exe.as_ref()).is_some_and(|(file, exe)| file.key == exe.key);
        if mapping.file.is_none() && space.overlapping(mapping.start..mapping.end).any(is_exe) {
            // A program can't unload itself, so this is its own text, moved onto huge pages.
            return space.fill(&mapping);
        }
        if let Some(file) = &mapping.file {
            // The kernel maps the program before its loader.
            if self.exe.is_none() && !self.incomplete {
                (self.exe, self.info_is_stale) = (Some(file.clone()), true);
            }
            if self.unopened.len() == MAX_EARLY_OPENS {
                self.unopened.remove(1);
            }
            self.unopened.push(mapping.clone());
        }
        let since = mapping.since;
        space.insert(mapping);
        if space.is_overgrown() {
            (self.space, self.incomplete, self.doubted_until) = (Arc::default(), true, since);
        }
    }

    /// See [`Task::start_stack`]. It is 0 until the process has been sampled or read.
    pub fn start_stack(&self) -> u64 {
        self.task.map_or(self.listed_start_stack, |task| task.start_stack)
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

    /// Asks for another look at `/proc`, since `mremap` moves code unseen. It refuses if the last was too recent.
    pub fn request_reread(&mut self, now: u64) -> bool {
        self.incomplete |= !self.ended && now >= self.next_reread;
        self.incomplete
    }

    pub(super) fn note_read(&mut self, now: u64, took: u64) {
        self.next_reread = now + MIN_REREAD_NANOS.max(took * REREAD_PAUSE_FACTOR);
        (self.incomplete, self.doubted_until) = (false, 0);
    }

    /// The ranges that were mapped after `time`.
    pub(super) fn mapped_after(&self, time: u64) -> impl Iterator<Item = Range<u64>> {
        self.space.iter().filter(move |mapping| mapping.since > time).map(|mapping| mapping.start..mapping.end)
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
        let known = self.info.take().filter(|known| !self.info_is_stale && (known.1, known.2) == (name, task.exec_id));
        let info = known.unwrap_or_else(|| {
            let identity = [task.pid.into(), task.start_time, task.exec_id].map(u64::to_le_bytes);
            let digest = Sha256::new().chain_update(&*BOOT_ID).chain_update(identity.as_flattened()).finalize();
            let id = ProcessId(digest.first_chunk().map_or(0, |id| u64::from_le_bytes(*id)));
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
        Arc::new(ProcessInfo {
            id,
            pid: self.pid,
            comm,
            exe,
            labels: self.labels.clone(),
            hint: self.hint.map(str::to_owned),
        })
    }
}
