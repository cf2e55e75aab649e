//! A stopped program as the unwinder's target.

use std::fs;

use object::elf;
use profiler_binary::headers::Headers;
use profiler_binary::{Binary, Fingerprint};

use super::memory::ProcessMemory;
use crate::instructions::Text;
use crate::pc_info::Origin;
use crate::target::{CodeFile, FileMapping, Obstacle, RuntimeRules, Source, Target};

struct Mapping {
    place: FileMapping,
    name: String,
    binary: Binary,
    bytes: Vec<u8>,
}

/// Its mappings of code in files, and its memory.
pub struct Process {
    mappings: Vec<Mapping>,
    memory: ProcessMemory,
    /// The code that signal handlers return to, which an emulator keeps in no file.
    pub signal_return: Option<u64>,
}

impl Mapping {
    /// Reads a line of `/proc/PID/maps`, if it maps the start of a file. An emulator maps no code as executable, so the
    /// file's own headers say where that is.
    fn parse(line: &str) -> Option<Self> {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [addresses, _, "00000000", _, _, path] = fields[..] else { return None };
        let start = u64::from_str_radix(addresses.split_once('-')?.0, 16).unwrap();
        let bytes = fs::read(path).ok()?;
        let binary = Binary::read(&bytes, Headers::read(&bytes[..]).ok()?, Fingerprint(0)).unwrap();
        let mut loaded = binary.headers.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD).peekable();
        let bias = start - loaded.peek()?.address.0;
        let code = loaded.find(|segment| segment.flags & elf::PF_X != 0)?;
        let addresses = bias + code.address.0..bias + code.address.0 + code.size;
        let place = FileMapping { addresses, binary: binary.id, bias };
        Some(Self { place, name: path.rsplit('/').next()?.into(), binary, bytes })
    }
}

impl Process {
    /// The program must load no more code.
    pub fn open(pid: u32) -> Self {
        let memory = ProcessMemory::open(pid);
        let mut mappings: Vec<_> = memory.maps().lines().filter_map(Mapping::parse).collect();
        // Further segments may start in the file's first page.
        mappings.dedup_by(|next, first| next.name == first.name);
        Self { mappings, memory, signal_return: None }
    }

    fn find(&self, address: u64) -> Option<&Mapping> {
        self.mappings.iter().find(|mapping| mapping.place.addresses.contains(&address))
    }

    /// An address as `objdump` shows it.
    pub fn describe(&self, pc: u64) -> String {
        self.find(pc).map_or(format!("{pc:x}"), |mapping| format!("{}+{:x}", mapping.name, pc - mapping.place.bias))
    }
}

/// Generated programs have no runtime.
impl RuntimeRules for Process {}

impl Target for &Process {
    fn source(&mut self, address: u64) -> Result<Source, Obstacle> {
        let in_memory = self.signal_return.filter(|start| (*start..start + 8).contains(&address));
        let in_memory = in_memory.map(|_| Source::Memory(Origin::Generated));
        self.known_file(address).map(Source::File).or(in_memory).ok_or(Obstacle::Unmapped)
    }

    fn known_file(&self, address: u64) -> Option<FileMapping> {
        self.find(address).map(|mapping| mapping.place.clone())
    }

    fn read_file<T>(&mut self, address: u64, read: impl FnOnce(&CodeFile<'_>) -> T) -> Result<Option<T>, Obstacle> {
        Ok(self.find(address).map(|Mapping { binary, bytes, .. }| {
            read(&CodeFile { binary, bytes, runtime: *self, separate_debug_frame: &|| None })
        }))
    }

    fn memory(&self) -> Result<Option<&dyn Text>, Obstacle> {
        Ok(Some(&self.memory))
    }
}
