//! A process's mappings, files and memory, as runtimes ask for them.

use std::cell::OnceCell;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;

use profiler_binary::ReadAt;
use profiler_common::Task;
use profiler_runtimes::{MappedBinary, Mappings, OpenFile, ProcessReader, Region, is_runtime_library};
use profiler_support::clock::{clock_offset, monotonic_nanos};

use super::files::Files;
use super::locate::ProcessLocator;
use super::mapping::{Content, Mapping};
use super::space::AddressSpace;

/// The most mappings that are searched for a file by its name.
const MAX_MAPPINGS_SEARCHED: usize = 8192;

fn region(mapping: &Mapping) -> Region<'_> {
    match mapping.content() {
        Content::Elf(loaded, bias) => {
            Region::Binary(MappedBinary { binary: &loaded.binary, runtimes: &loaded.binary.runtimes, bias })
        }
        Content::Generated => Region::Generated,
        _ => Region::Unknown,
    }
}

impl Mappings for AddressSpace {
    fn region(&self, address: u64) -> Option<(Range<u64>, Region<'_>)> {
        self.find(address).map(|mapping| (mapping.range(), region(mapping)))
    }

    fn binaries(&self) -> impl Iterator<Item = MappedBinary<'_>> {
        self.iter().filter_map(|mapping| if let Region::Binary(mapped) = region(mapping) { Some(mapped) } else { None })
    }

    fn file_names(&self) -> impl Iterator<Item = &[u8]> {
        self.iter().filter_map(|mapping| Some(mapping.file.as_ref()?.name()))
    }
}

/// Reads a running process, on a loader thread.
pub struct LiveProcess<'a> {
    task: &'a Task,
    space: &'a AddressSpace,
    files: &'a Files,
    memory: OnceCell<Option<File>>,
}

impl<'a> LiveProcess<'a> {
    /// `task` is one of its threads.
    pub fn new(task: &'a Task, space: &'a AddressSpace, files: &'a Files) -> Self {
        Self { task, space, files, memory: OnceCell::new() }
    }

    /// Opens the libraries in which runtimes are detected, since no frame in them may have been seen yet. The
    /// program itself, the lowest of the files, may have one linked in.
    pub fn open_runtime_libraries(&self) {
        let program = self.space.file_names().take(MAX_MAPPINGS_SEARCHED).find(|name| !name.starts_with(b"memfd:"));
        let is_wanted = |name| program == Some(name) || is_runtime_library(name);
        for mapping in self.space.iter().take(MAX_MAPPINGS_SEARCHED) {
            if matches!(mapping.content(), Content::Unopened(file) if is_wanted(file.name())) {
                self.files.open(mapping, &self.locator());
            }
        }
    }

    fn locator(&self) -> ProcessLocator {
        self.task.into()
    }
}

fn with_status(file: File) -> Option<OpenFile<'static>> {
    let status = file.metadata().ok()?;
    let age = status.modified().ok()?.elapsed().unwrap_or_default();
    let written = age.as_nanos().try_into().ok().and_then(|age| monotonic_nanos().checked_sub(age));
    Some(OpenFile { content: Box::new(file), size: status.len(), owner: status.uid(), written })
}

impl ProcessReader for LiveProcess<'_> {
    fn task(&self) -> &Task {
        self.task
    }

    fn now(&self) -> u64 {
        monotonic_nanos()
    }

    fn clock_offset(&self) -> Option<i64> {
        self.locator().tasks().find_map(clock_offset)
    }

    fn open(&self, path: &str) -> Option<OpenFile<'_>> {
        with_status(self.files.root(&self.locator())?.open(path).ok()?)
    }

    fn open_mapped(&self, is_wanted: fn(&[u8]) -> bool) -> Option<OpenFile<'_>> {
        let is_own = |mapping: &&Mapping| {
            mapping.since >= self.task.start_time && mapping.file.as_ref().is_some_and(|file| is_wanted(file.name()))
        };
        let mapping = self.space.iter().take(MAX_MAPPINGS_SEARCHED).find(is_own)?;
        with_status(self.files.open_any(mapping, &self.locator())?)
    }

    fn is_code(&self, address: u64) -> bool {
        self.space.find(address).is_some()
    }

    fn is_generated(&self, address: u64) -> bool {
        matches!(self.space.region(address), Some((_, Region::Generated)))
    }

    fn mapped_name(&self, address: u64) -> Option<&[u8]> {
        Some(self.space.find(address)?.file.as_ref()?.name())
    }

    fn memory(&self) -> Option<&dyn ReadAt> {
        Some(self.memory.get_or_init(|| self.locator().open_memory()).as_ref()?)
    }
}
