//! HotSpot, the JVM of OpenJDK 8 to 25.
//!
//! Its frames are on the native stack, so the snapshot has them. All of their code is in the code cache, where each blob
//! says how large its frames are and what it has inlined. The offsets come from the tables that the JVM exports for
//! debuggers.
//!
//! | Job | Modules |
//! | --- | --- |
//! | Decode the JVM's memory | `vm_structs`, `layout`, `code_cache`, `nmethod`, `method`, `stubs`, `stream` |
//! | Keep what was read, and check it | `reader`, `blob`, `pc_info`, `methods` |
//! | Unwind | `walk`, `leaf`, `link`, `frame`, which draws the frames, and the architecture's module |
//!
//! A version that is not known is unwound as any generated code is, and named from its perf map if it has one.

#[cfg(any(target_arch = "aarch64", test))]
#[cfg_attr(not(target_arch = "aarch64"), expect(dead_code, unused_imports, reason = "only its tests use it"))]
mod aarch64;
mod blob;
mod code_cache;
mod frame;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
#[cfg(any(test, feature = "fuzzing"))]
mod image;
mod layout;
mod leaf;
mod link;
mod method;
mod methods;
mod names;
mod nmethod;
mod pc_info;
mod perf_map;
mod reader;
mod stream;
mod stubs;
#[cfg(test)]
mod tests;
mod vm_structs;
mod walk;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use std::cell::RefCell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use profiler_unwind::{JitExit, JitUnwinder, Position, Registers, Thread, Trace};

use self::layout::Layout;
use self::reader::{Known, Reader};
use self::vm_structs::{Symbols, VmStructs};
use self::walk::Walk;
use crate::jit::memory::Memory;
use crate::plugin::{BinaryState, ElfFile, ProcessReader, ProcessState, Runtime};
#[cfg(target_arch = "aarch64")]
use aarch64 as arch;
#[cfg(target_arch = "x86_64")]
use x86_64 as arch;

/// A JVM has its code cache before it generates code. Another JIT in the process may have run before that, so the tables
/// are read again, but only this often.
const RETRY_NANOS: u64 = 1_000_000_000;

pub struct HotSpot;

impl Runtime for HotSpot {
    fn detect(&self, file: &ElfFile<'_>) -> Option<Box<dyn BinaryState>> {
        Some(Box::new(Symbols::find(file)?))
    }

    fn is_library(&self, name: &[u8]) -> bool {
        name.starts_with(b"libjvm.so")
    }
}

impl BinaryState for Symbols {
    fn attach(&self, bias: u64) -> Option<Box<dyn ProcessState>> {
        Some(Box::new(Jvm::new(self.relocated(bias))))
    }
}

/// Only a loader thread takes its locks.
pub struct Jvm {
    symbols: Symbols,
    layout: OnceLock<Layout>,
    /// Whether its tables have been read, and do not serve.
    is_unknown: AtomicBool,
    next_attempt: Mutex<u64>,
    known: Mutex<Known>,
}

impl Jvm {
    fn new(symbols: Symbols) -> Self {
        let (layout, is_unknown, next_attempt, known) = Default::default();
        Self { symbols, layout, is_unknown, next_attempt, known }
    }

    fn layout(&self, process: &dyn ProcessReader) -> Option<&Layout> {
        let (mut next_attempt, memory) = (self.next_attempt.lock(), Memory::of(process));
        if self.layout.get().is_none() && process.now() >= *next_attempt {
            *next_attempt = process.now() + RETRY_NANOS;
            let layout = Layout::read(&memory.in_pages(|it| VmStructs::read(it, &self.symbols))?, memory);
            self.is_unknown.store(layout.as_ref().is_none_or(|layout| layout.frames.is_none()), Relaxed);
            let _ = self.layout.set(layout?);
        }
        self.layout.get()
    }
}

impl ProcessState for Jvm {
    fn unwinder<'a>(&'a self, process: &'a dyn ProcessReader) -> Option<Box<dyn JitUnwinder + 'a>> {
        let (layout, memory) = (self.layout(process)?, Memory::of(process));
        let frames = layout.frames.as_ref()?;
        let mut reader = Reader { layout, frames, memory, now: process.now(), known: self.known.lock() };
        reader.watch();
        Some(Box::new(Unwinder { layout, process, reader: reader.into() }))
    }

    fn has_names(&self) -> bool {
        !self.is_unknown.load(Relaxed)
    }

    fn checks_names(&self) -> bool {
        !self.has_names()
    }

    fn contradicts(&self, process: &dyn ProcessReader, address: u64, name: &str) -> bool {
        self.layout.get().and_then(|layout| perf_map::contradicts(layout, Memory::of(process), address, name))
            == Some(true)
    }
}

struct Unwinder<'a> {
    layout: &'a Layout,
    process: &'a dyn ProcessReader,
    reader: RefCell<Reader<'a>>,
}

impl JitUnwinder for Unwinder<'_> {
    fn owns(&self, address: u64) -> bool {
        self.layout.code_cache.contains(address)
    }

    fn unwind(&self, thread: &Thread<'_>, registers: &Registers, position: Position, trace: &mut Trace) -> JitExit {
        Walk { reader: &mut self.reader.borrow_mut(), process: self.process, thread, trace }.run(registers, position)
    }
}
