//! All processes, kept up to date from side-band records and surveys.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use profiler_common::Task;
use prometheus::{IntCounter, IntGauge};

use super::mapping::{Anchor, MappedFile, Mapping};
use super::space::Space;
use super::state::Process;
use super::survey::{self, Survey};
use crate::cache::Cache;
use crate::capture::{Change, FileKey, MappedCode};
use crate::metrics;
use crate::model::{FileOffset, Labels};

/// A process whose exit was lost is noticed within this many sweeps.
const FULL_SWEEP_EVERY: u64 = 60;

static TRACKED: LazyLock<IntGauge> =
    LazyLock::new(|| metrics::gauge("processes", "Processes whose mappings are being followed."));

static MAPS_READS: LazyLock<IntCounter> =
    LazyLock::new(|| metrics::counter("maps_reads_total", "Times that a process's mappings were read from /proc."));

/// The table's key for a process. Unlike a PID it changes at exec, and is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Serial(u64);

/// The table.
pub struct Processes {
    all: HashMap<Serial, Process>,
    current: HashMap<u32, Serial>,
    next_serial: u64,
    files: Cache<FileKey, Arc<MappedFile>>,
    /// For a process that is gone before its cgroups are read: the labels of another that had the same.
    labels: Cache<(u64, u64), Labels>,
    /// Records may be missing up to this time.
    lossy_until: u64,
    /// Processes that `/proc` no longer showed at some time. They are dropped once the samples have got that far.
    departed: Vec<(u64, Serial)>,
    sweeps: u64,
}

impl Default for Processes {
    fn default() -> Self {
        TRACKED.set(0);
        LazyLock::force(&MAPS_READS);
        Self {
            all: HashMap::default(),
            current: HashMap::default(),
            next_serial: 0,
            files: Cache::new("mapped-files", 4096),
            labels: Cache::new("cgroup-labels", 1024),
            lossy_until: 0,
            departed: Vec::new(),
            sweeps: 0,
        }
    }
}

impl Processes {
    /// The process, unless it has been dropped.
    pub fn get(&mut self, serial: Serial) -> Option<&mut Process> {
        self.all.get_mut(&serial)
    }

    /// The tasks that have been sampled and have not ended.
    pub fn live_tasks(&self) -> impl Iterator<Item = &Task> {
        self.all.values().filter(|process| !process.ended).filter_map(|process| process.task.as_ref())
    }

    /// The process that has `pid` now, if it is known.
    pub fn current(&self, pid: u32) -> Option<Serial> {
        self.current.get(&pid).copied()
    }

    /// The process that has `pid` now. One that is unknown is added.
    pub fn by_pid(&mut self, pid: u32) -> Serial {
        self.current(pid).unwrap_or_else(|| self.replace(Process::new(pid, true)))
    }

    /// The process of a task in user code. If records were lost, this finds out that it is not the one we knew.
    pub fn identify(&mut self, task: &Task) -> Serial {
        let serial = self.by_pid(task.pid);
        match self.all.get(&serial).and_then(|process| process.task) {
            Some(known) if (known.start_time, known.exec_id) != (task.start_time, task.exec_id) => {
                self.replace(Process::new(task.pid, true))
            }
            _ => serial,
        }
    }

    fn replace(&mut self, process: Process) -> Serial {
        self.next_serial += 1;
        let serial = Serial(self.next_serial);
        if let Some(old) = self.current.insert(process.pid, serial) {
            self.all.entry(old).and_modify(|old| old.ended = true);
        }
        self.all.insert(serial, process);
        serial
    }

    /// Applies a side-band record.
    pub fn change(&mut self, time: u64, pid: u32, change: Change) {
        let trusted = |pid| self.all.get(self.current.get(&pid).filter(|_| time > self.lossy_until)?);
        match change {
            Change::Forked(parent) => {
                _ = self.replace(trusted(parent).map_or(Process::new(pid, true), |parent| parent.fork(pid)))
            }
            Change::Executed => {
                _ = self.replace(trusted(pid).map_or(Process::new(pid, time <= self.lossy_until), Process::exec))
            }
            Change::Mapped(code) => {
                let anchor = Anchor { address: code.start, offset: FileOffset(code.offset), is_code: true };
                let (mapping, serial) = (self.mapping(&code, anchor, time), self.by_pid(pid));
                self.all.entry(serial).and_modify(|process| process.map(mapping));
            }
            Change::ThreadExited(tid) => {
                if let Some(process) = self.current.get(&pid).and_then(|serial| self.all.get_mut(serial)) {
                    process.leader_exited |= tid == pid;
                }
            }
            Change::Lost(until) => {
                self.lossy_until = self.lossy_until.max(until);
                for process in self.all.values_mut().filter(|process| !process.ended) {
                    (process.incomplete, process.doubted_until) = (true, until);
                    // Only a sample from before can show that the next one is of the same program.
                    if process.task.is_none() {
                        (process.space, process.exe) = (Arc::default(), None);
                    }
                }
            }
        }
    }

    fn mapping(&mut self, code: &MappedCode, anchor: Anchor, time: u64) -> Mapping {
        let file = self.files.get(&code.file).filter(|file| file.serves(code, time)).or_else(|| {
            let file = Arc::new(MappedFile::of(code)?);
            self.files.insert(code.file, file.clone());
            Some(file)
        });
        Mapping::new(code.start..code.end, time, file, anchor)
    }

    /// Takes in what `/proc` said of a process.
    ///
    /// `/proc` was read after the samples that `waiting` are the spaces of, the oldest of which was taken at `oldest`.
    /// So it does not speak for addresses that were mapped since, and not at all for a process that has moved on.
    /// `upcoming` are the process's changes that have not been applied yet.
    pub fn absorb<'a>(
        &mut self,
        serial: Serial,
        survey: Survey,
        upcoming: &[Change],
        oldest: u64,
        waiting: impl Iterator<Item = &'a mut Arc<Space>>,
    ) {
        let Some(process) = self.all.get_mut(&serial) else { return };
        if let Some(task) = process.task {
            let key = (task.cgroup_set, task.cgroup);
            survey.labels.iter().for_each(|labels| self.labels.insert(key, labels.clone()));
            self.labels.get(&key).into_iter().for_each(|labels| process.set_labels(labels));
        } else if let Some(labels) = survey.labels {
            process.set_labels(labels);
        }
        let Some(listing) = survey.listing else { return };
        MAPS_READS.inc();
        let doubted_until = process.doubted_until;
        process.note_read(listing.time, listing.took);
        let moved_on = upcoming.iter().any(|change| matches!(change, Change::Executed | Change::Forked(_)));
        if process.ended || moved_on || listing.code.is_empty() {
            return;
        }
        let mut later: Vec<Range<u64>> = process.mapped_after(oldest).collect();
        later.extend(
            upcoming
                .iter()
                .filter_map(|change| if let Change::Mapped(code) = change { Some(code.start..code.end) } else { None }),
        );
        let found: Vec<_> =
            listing.code.iter().map(|(code, anchor)| self.mapping(code, *anchor, listing.time)).collect();
        let update = |space: &mut Arc<Space>, later: &[Range<u64>]| {
            let space = Arc::make_mut(space);
            space.forget_until(doubted_until);
            // Generated code is generated code, however often its protection has changed.
            let is_later =
                |new: &&Mapping| new.file.is_some() && later.iter().any(|it| it.start < new.end && new.start < it.end);
            found.iter().filter(|new| !is_later(new)).for_each(|new| space.fill(new));
        };
        let mut last: Option<(*const Space, Arc<Space>)> = None;
        for space in waiting {
            let before = Arc::as_ptr(space);
            match &last {
                Some((same, updated)) if *same == before => *space = updated.clone(),
                _ => {
                    update(space, &later);
                    last = Some((before, space.clone()));
                }
            }
        }
        if let Some(process) = self.all.get_mut(&serial) {
            update(&mut process.space, &later);
            process.listed_start_stack = listing.start_stack;
            let mut files = found.iter().filter_map(|mapping| mapping.file.as_ref());
            process.set_exe(files.find(|file| Some(file.path()) == listing.exe.as_deref()).cloned());
        }
    }

    /// Drops the processes that are over, apart from those `in_use`. Samples up to `read_until` have been handed over.
    ///
    /// Exit records are of threads, and a process goes on after its main thread, so `/proc` has the last word.
    pub fn sweep(&mut self, now: u64, read_until: u64, in_use: impl Fn(Serial) -> bool) {
        for (_, serial) in self.departed.extract_if(.., |(time, _)| *time <= read_until) {
            self.all.entry(serial).and_modify(|process| process.ended = true);
        }
        self.all.retain(|&serial, process| !process.ended || in_use(serial));
        self.current.retain(|_, serial| self.all.contains_key(serial));
        self.sweeps += 1;
        for (&serial, process) in self.all.iter().filter(|(_, process)| !process.ended) {
            let is_due = process.leader_exited || (serial.0 + self.sweeps).is_multiple_of(FULL_SWEEP_EVERY);
            if is_due && !survey::exists(process.pid) {
                self.departed.push((now, serial));
            }
        }
        if self.all.capacity() > 4 * self.all.len() {
            self.all.shrink_to_fit();
            self.current.shrink_to_fit();
        }
        self.files.age();
        TRACKED.set(self.all.len() as i64);
    }
}
