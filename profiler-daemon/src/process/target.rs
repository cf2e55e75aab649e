//! A process's mappings, files and memory, as the unwinder asks for them.

use std::cell::{LazyCell, OnceCell};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use profiler_binary::FrameTable;
use profiler_binary::debug_file::Search;
use profiler_common::Task;
use profiler_unwind::{CodeFile, FileMapping, JitUnwinder, Obstacle, Origin, Source, Target, Text};

use super::descriptors::Handle;
use super::files::Files;
use super::locate::ProcessLocator;
use super::mapping::{Content, Loaded, Mapping};
use super::space::AddressSpace;

/// What to do when the caches have no answer.
#[derive(Clone, Copy)]
pub enum Access<'a> {
    /// Stop with [`Obstacle::Pending`].
    Cached,
    /// Go on without it.
    GiveUp,
    /// Read it, which can block.
    Read(&'a Files, &'a dyn Jits),
}

/// The unwinders of a process's runtimes, which are made when generated code is first met.
pub trait Jits {
    /// The one that owns the code at `address`.
    fn owner(&self, address: u64) -> Option<&dyn JitUnwinder>;
}

impl<'a, F: FnOnce() -> Vec<Box<dyn JitUnwinder + 'a>>> Jits for LazyCell<Vec<Box<dyn JitUnwinder + 'a>>, F> {
    fn owner(&self, address: u64) -> Option<&dyn JitUnwinder> {
        self.iter().find(|jit| jit.owns(address)).map(|jit| &**jit as _)
    }
}

/// `/proc/PID/mem`, unless the process has gone.
struct Memory(Option<File>);

impl Text for Memory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.0.as_ref().and_then(|file| file.read_at(buffer, address).ok()).unwrap_or(0)
    }
}

/// A process at the time of one sample.
pub struct ProcessTarget<'a> {
    space: &'a AddressSpace,
    task: &'a Task,
    access: Access<'a>,
    /// Most frames are in the same mapping as the one before.
    last: Option<&'a Mapping>,
    /// Files that were read, by binary. Holding them keeps them open.
    opened: Vec<(u64, Option<Arc<Handle>>)>,
    memory: OnceCell<Memory>,
}

impl<'a> ProcessTarget<'a> {
    /// `space` is that of the task's process at the sample's time.
    pub fn new(space: &'a AddressSpace, task: &'a Task, access: Access<'a>) -> Self {
        Self { space, task, access, last: None, opened: Vec::new(), memory: OnceCell::new() }
    }

    fn mapping(&mut self, address: u64) -> Result<&'a Mapping, Obstacle> {
        self.last = self.last.filter(|mapping| mapping.range().contains(&address)).or_else(|| self.space.find(address));
        self.last.ok_or(Obstacle::Unmapped)
    }

    /// The files, if I/O is allowed.
    fn files(&self) -> Result<Option<&'a Files>, Obstacle> {
        match self.access {
            Access::Cached => Err(Obstacle::Pending),
            Access::GiveUp => Ok(None),
            Access::Read(files, _) => Ok(Some(files)),
        }
    }

    fn open(&mut self, files: &Files, mapping: &Mapping, binary: u64) -> Option<Arc<Handle>> {
        if let Some((_, handle)) = self.opened.iter().find(|(id, _)| *id == binary) {
            return handle.clone();
        }
        let handle = files.open(mapping, &self.task.into());
        self.opened.push((binary, handle.clone()));
        handle
    }
}

fn file_mapping(mapping: &Mapping, loaded: &Loaded, bias: u64) -> FileMapping {
    FileMapping { addresses: mapping.range(), binary: loaded.binary.id, bias }
}

impl Target for ProcessTarget<'_> {
    fn source(&mut self, address: u64) -> Result<Source, Obstacle> {
        let mapping = self.mapping(address)?;
        if let (Access::Read(files, _), Content::Unopened(_)) = (self.access, mapping.content()) {
            files.open(mapping, &self.task.into());
        }
        match (mapping.content(), self.access) {
            (Content::Elf(loaded, bias), _) => Ok(Source::File(file_mapping(mapping, loaded, bias))),
            (Content::Generated, _) => Ok(Source::Memory(Origin::Generated)),
            (Content::Unopened(file), Access::Cached) if !file.failed_lately(self.task.pid) => Err(Obstacle::Pending),
            (Content::Unopened(_) | Content::Unusable(_), _) => Ok(Source::Memory(Origin::Unreadable)),
        }
    }

    fn known_file(&self, address: u64) -> Option<FileMapping> {
        let mapping = self.space.find(address)?;
        let Content::Elf(loaded, bias) = mapping.content() else { return None };
        Some(file_mapping(mapping, loaded, bias))
    }

    fn read_file<T>(&mut self, address: u64, read: impl FnOnce(&CodeFile<'_>) -> T) -> Result<Option<T>, Obstacle> {
        let (mapping, pid) = (self.mapping(address)?, self.task.pid);
        let file = mapping.file.as_ref().filter(|file| !file.failed_lately(pid));
        let (Some(file), Content::Elf(loaded, _)) = (file, mapping.content()) else { return Ok(None) };
        let Some(files) = self.files()? else { return Ok(None) };
        let binary = &*loaded.binary;
        let Some((handle, _wait)) = self.open(files, mapping, binary.id).zip(files.wait_for(file)) else {
            return Ok(None);
        };
        let content = loaded.content(&handle);
        let separate_debug_frame = &|| {
            // All copies share the rules, so none may bring its own.
            let search = Search::new(handle.root.as_deref().filter(|_| binary.sealed.is_none()), &files.debug_dirs);
            let debug = search.separate(content, Path::new(&loaded.module.path))?;
            FrameTable::debug_frame(&debug.headers, &debug.file)
        };
        let bytes = &files.pages.reader(binary, content);
        let result =
            binary.unless_failed(|| read(&CodeFile { binary, bytes, runtime: &binary.runtimes, separate_debug_frame }));
        if result.is_none() {
            files.note_failure(file, pid);
        }
        Ok(result)
    }

    fn memory(&self) -> Result<Option<&dyn Text>, Obstacle> {
        let open = || Memory(ProcessLocator::from(self.task).open_memory());
        Ok(self.files()?.map(|_| self.memory.get_or_init(open) as &dyn Text))
    }

    fn check_may_block(&self) -> Result<(), Obstacle> {
        self.files().map(drop)
    }

    fn jit(&self, address: u64) -> Option<&dyn JitUnwinder> {
        if let Access::Read(_, jits) = self.access { jits.owner(address) } else { None }
    }
}
