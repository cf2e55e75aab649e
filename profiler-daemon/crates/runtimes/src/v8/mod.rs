//! V8, as Node.js 18 to 26 have it.
//!
//! Its frames are on the native stack, and are linked by frame pointers. Its builtins, among them the interpreter, are in
//! its file but have no unwind tables. They keep their native names, apart from the interpreter's own frame.
//!
//! | Tier | Is named by |
//! | --- | --- |
//! | Ignition, Sparkplug | The bytecode that its frame points to: see `functions` |
//! | Maglev, TurboFan | The object that holds its address: see `code` and `optimized` |
//! | WebAssembly | The module that its frame's instance leads to: see `wasm` |

#[cfg(any(target_arch = "aarch64", test))]
#[cfg_attr(not(target_arch = "aarch64"), expect(dead_code, reason = "only its tests use it"))]
mod aarch64;
mod code;
mod exits;
mod frame;
mod frame_state;
mod function;
mod functions;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod heap;
#[cfg(any(test, feature = "fuzzing"))]
mod image;
mod layout;
mod optimized;
mod positions;
mod reader;
mod script;
#[cfg(test)]
mod tests;
mod walk;
mod wasm;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, MutexGuard};
use profiler_unwind::{JitExit, JitUnwinder, Position, Registers, Thread, Trace};

use self::heap::Heap;
use self::layout::Layout;
use self::reader::{Known, Reader};
use self::walk::Walk;
use crate::jit::memory::Memory;
use crate::plugin::{BinaryState, ElfFile, ProcessReader, ProcessState, Runtime};
#[cfg(target_arch = "aarch64")]
use aarch64 as arch;
#[cfg(target_arch = "x86_64")]
use x86_64 as arch;

pub struct V8;

impl Runtime for V8 {
    fn detect(&self, file: &ElfFile<'_>) -> Option<Box<dyn BinaryState>> {
        Some(Box::new(Arc::new(Layout::read(file)?)))
    }

    fn is_library(&self, name: &[u8]) -> bool {
        name.starts_with(b"libnode.so") || name == b"node"
    }
}

impl BinaryState for Arc<Layout> {
    fn unwinds_code_without_table(&self) -> bool {
        true
    }

    fn attach(&self, _bias: u64) -> Option<Box<dyn ProcessState>> {
        Some(Box::new(Isolates { layout: self.clone(), state: Mutex::default() }))
    }
}

/// Nothing that is read belongs to one isolate, so workers need no state of their own.
pub struct Isolates {
    layout: Arc<Layout>,
    /// Only a loader thread takes this.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    known: Known,
    maps: RefCell<HashMap<u64, u64>>,
    outside: HashSet<u64>,
}

impl ProcessState for Isolates {
    fn unwinder<'a>(&'a self, process: &'a dyn ProcessReader) -> Option<Box<dyn JitUnwinder + 'a>> {
        let unwinder = Unwinder { layout: &self.layout, process, now: process.now(), state: self.state.lock().into() };
        unwinder.read(|reader| {
            reader.outside.clear();
            reader.watch();
        });
        Some(Box::new(unwinder))
    }

    fn has_names(&self) -> bool {
        self.layout.wasm.is_some()
    }
}

struct Unwinder<'a> {
    layout: &'a Layout,
    process: &'a dyn ProcessReader,
    now: u64,
    state: RefCell<MutexGuard<'a, State>>,
}

impl Unwinder<'_> {
    fn read<T>(&self, read: impl FnOnce(&mut Reader<'_>) -> T) -> T {
        let State { known, maps, outside } = &mut **self.state.borrow_mut();
        let heap = Heap { layout: self.layout, memory: Memory::of(self.process), maps };
        read(&mut Reader { heap, process: self.process, now: self.now, known, outside })
    }
}

impl JitUnwinder for Unwinder<'_> {
    /// It is asked last, and only about generated code and its own builtins.
    fn owns(&self, _address: u64) -> bool {
        true
    }

    fn unwind(&self, thread: &Thread<'_>, registers: &Registers, position: Position, trace: &mut Trace) -> JitExit {
        self.read(|reader| Walk { reader, thread, trace, registers: *registers, position }.run())
    }
}
