//! CoreCLR, the runtime of .NET 8, 9 and 10.
//!
//! Its frames are on the native stack, so the snapshot has them. All of its code is compiled, by the JIT or ahead of time
//! into a ReadyToRun image, and has unwind codes. Names come from the metadata of the assemblies in the process's memory.
//!
//! | Version | What it changed |
//! | --- | --- |
//! | 8 | Code is found through the range section map |
//! | 9 | A descriptor has the offsets of methods and modules. A `MethodTable` points at the module that declares it |
//! | 10 | The descriptor covers code too. The nibble map holds offsets, and debug info is packed |
//!
//! | Job | Modules |
//! | --- | --- |
//! | Find offsets | `descriptor`, `layout` |
//! | Find code | `sections`, `code_heap`, `ready_to_run`, `body` |
//! | Name it | `method`, `pe`, `metadata`, `schema`, `names`, `assemblies` |
//! | Find its lines | `bounds`, `pdb` |
//! | Keep what was read, and check it | `reader`, `pc_cache` |
//! | Unwind | `walk`, `link`, `frame`, which draws the frames, and the architecture's module |
//!
//! A version that is not known is unwound as any generated code is, and named from its perf map if it has one.

#[cfg(any(target_arch = "aarch64", test))]
#[cfg_attr(not(target_arch = "aarch64"), expect(dead_code, reason = "only its tests use it"))]
mod aarch64;
mod assemblies;
mod body;
mod bounds;
mod bytes;
mod code_heap;
mod descriptor;
mod frame;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
#[cfg(any(test, feature = "fuzzing"))]
mod image;
mod layout;
mod link;
mod metadata;
mod method;
mod names;
mod pc_cache;
mod pdb;
mod pe;
mod reader;
mod ready_to_run;
mod schema;
mod sections;
#[cfg(test)]
mod tests;
mod walk;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use std::cell::RefCell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{Mutex, MutexGuard};
use profiler_unwind::{JitExit, JitUnwinder, Position, Registers, Thread, Trace};

use self::bytes::Bytes;
use self::layout::{Exports, Layout};
use self::pc_cache::PcCache;
use self::pe::Pe;
use self::reader::{Known, Reader};
use self::ready_to_run::Image;
use self::sections::{Content, Section};
use self::walk::Walk;
use crate::jit::memory::Memory;
use crate::plugin::{BinaryState, ElfFile, ProcessReader, ProcessState, Runtime};
#[cfg(target_arch = "aarch64")]
use aarch64 as arch;
#[cfg(target_arch = "x86_64")]
use x86_64 as arch;

/// The runtime has its sections before it runs managed code. Another JIT in the process may have run before that, so it
/// is tried again, after a time that doubles from the first of these to the second.
const RETRY_NANOS: [u64; 2] = [1_000_000, 10_000_000_000];
/// The version follows this text, which is in a writable segment of about 150 KiB.
const VERSION_MARK: &[u8] = b"@(#)Version ";
const MAX_DATA: u64 = 1 << 20;
const PT_LOAD: u32 = 1;
const PF_W: u32 = 2;

pub struct DotNet;

fn major_version(file: &ElfFile<'_>) -> Option<u32> {
    let writable = file.headers.segments.iter().filter(|it| it.kind == PT_LOAD && it.flags & PF_W != 0);
    writable.take(4).find_map(|segment| {
        let data = Bytes(file.content).vec(segment.offset.0, segment.size.min(MAX_DATA))?;
        let mark = data.windows(VERSION_MARK.len()).position(|text| text == VERSION_MARK)?;
        str::from_utf8(data[mark + VERSION_MARK.len()..].split(|&byte| byte == b'.').next()?).ok()?.parse().ok()
    })
}

impl Runtime for DotNet {
    /// A single-file program has the runtime linked in.
    fn detect(&self, file: &ElfFile<'_>) -> Option<Box<dyn BinaryState>> {
        let dac_table = file.symbol("g_dacTable")?.0.0;
        let descriptor = file.symbol("DotNetRuntimeContractDescriptor").map(|(address, _)| address.0);
        Some(Box::new(Exports { version: major_version(file), descriptor, dac_table }))
    }

    fn is_library(&self, name: &[u8]) -> bool {
        name == b"libcoreclr.so"
    }
}

impl BinaryState for Exports {
    fn attach(&self, bias: u64) -> Option<Box<dyn ProcessState>> {
        let descriptor = self.descriptor.map(|address| address.wrapping_add(bias));
        Some(Box::new(Clr::new(Self { descriptor, dac_table: self.dac_table.wrapping_add(bias), ..*self })))
    }
}

/// The trial read. The first section is that of the core library, unless precompiled code is turned off.
fn is_sound(layout: &Layout, memory: Bytes<'_>) -> bool {
    Section::first(layout, memory).is_some_and(|section| match section.content {
        Content::Image(module) => {
            Image::read(layout, memory, section.addresses.start, module).is_some()
                && memory.follow(module, &layout.module_base).and_then(|base| Pe::read(memory, base)).is_some()
        }
        Content::Heap(_) | Content::Stubs => true,
    })
}

/// Only a loader thread takes its locks.
pub struct Clr {
    exports: Exports,
    layout: OnceLock<Layout>,
    /// Whether the last attempt to read that has failed, in a process that was still there.
    is_unknown: AtomicBool,
    /// When the next is due, and the delay before it.
    next_attempt: Mutex<(u64, u64)>,
    known: Mutex<Known>,
    pc_cache: Mutex<PcCache>,
}

impl Clr {
    fn new(exports: Exports) -> Self {
        let (layout, is_unknown, next_attempt, known, pc_cache) = Default::default();
        Self { exports, layout, is_unknown, next_attempt, known, pc_cache }
    }

    fn layout(&self, process: &dyn ProcessReader) -> Option<&Layout> {
        let mut next_attempt = self.next_attempt.lock();
        if self.layout.get().is_none() && process.now() >= next_attempt.0 {
            let delay = (2 * next_attempt.1).clamp(RETRY_NANOS[0], RETRY_NANOS[1]);
            *next_attempt = (process.now() + delay, delay);
            let memory = Bytes(process.memory()?);
            let layout = Layout::read(memory, &self.exports).filter(|it| is_sound(it, memory));
            self.is_unknown.store(layout.is_none() && !Memory::of(process).is_gone(), Relaxed);
            let _ = self.layout.set(layout?);
        }
        self.layout.get()
    }
}

impl ProcessState for Clr {
    fn unwinder<'a>(&'a self, process: &'a dyn ProcessReader) -> Option<Box<dyn JitUnwinder + 'a>> {
        let mut reader =
            Reader { layout: self.layout(process)?, process, now: process.now(), known: self.known.lock() };
        reader.watch();
        Some(Box::new(Unwinder(RefCell::new((reader, self.pc_cache.lock())))))
    }

    fn has_names(&self) -> bool {
        !self.is_unknown.load(Relaxed)
    }
}

struct Unwinder<'a>(RefCell<(Reader<'a>, MutexGuard<'a, PcCache>)>);

impl JitUnwinder for Unwinder<'_> {
    fn owns(&self, address: u64) -> bool {
        pc_cache::is_managed(&mut self.0.borrow_mut().0, address)
    }

    fn runs_from_files(&self) -> bool {
        true
    }

    fn unwind(&self, thread: &Thread<'_>, registers: &Registers, position: Position, trace: &mut Trace) -> JitExit {
        let (reader, pc_cache) = &mut *self.0.borrow_mut();
        Walk { reader, pc_cache, thread, trace }.run(registers, position)
    }
}
