//! WebAssembly. Its code is outside the heap, and each of its frames has its instance, which leads to the module.

pub mod names;
mod native_module;

use std::collections::BTreeMap;
use std::sync::Arc;

use profiler_model::{FrameKind, Location};

use self::names::Name;
use self::native_module::{NativeModule, WasmCode};
use super::heap::Heap;
use crate::jit::account::{Account, Charge};
use crate::jit::proof::{Replacements, Seen};
use crate::perf::MAX_NAME;

/// A further one takes the place of the oldest.
const MAX_MODULES: usize = 16;
/// The frame of a jump table.
const JUMP_TABLE: &str = "[wasm jump table]";

struct Module {
    native: NativeModule,
    names: Vec<Name>,
    _charge: Charge,
}

pub struct WasmFunction {
    module: Arc<Module>,
    code: WasmCode,
    pub frame: Arc<Location>,
    pub seen: Seen,
    _charge: Charge,
}

/// What has been read of a process's modules.
#[derive(Default)]
pub struct Wasm {
    modules: Vec<Arc<Module>>,
    /// By their ends.
    functions: BTreeMap<u64, Arc<WasmFunction>>,
}

impl Wasm {
    /// The function at `pc`, checked for samples from before `now`. `instance` is what its frame may have as that.
    pub fn function(
        &mut self,
        heap: Heap<'_>,
        (pc, instance): (u64, Option<u64>),
        (replacements, account): (&mut Replacements, &Account),
        now: u64,
    ) -> Option<Arc<WasmFunction>> {
        let (memory, layout) = (heap.memory, heap.layout.wasm.as_ref()?);
        let old =
            self.functions.range(pc.checked_add(1)?..).next().filter(|(_, it)| it.code.instructions.contains(&pc));
        let old = old.map(|(_, function)| function.clone());
        if let Some(old) = &old {
            let is_there = || old.module.native.code(memory, layout, old.code.address).as_ref() == Some(&old.code);
            if old.seen.last() == now || is_there() {
                old.seen.again(now);
                return Some(old.clone());
            } else if memory.is_gone() {
                return Some(old.clone());
            }
            self.functions.remove(&old.code.instructions.end);
        }
        let own = instance.and_then(|instance| NativeModule::of_instance(heap, layout, instance));
        if let Some(native) = own.clone().filter(|own| self.modules.iter().all(|known| known.native != *own)) {
            let names = names::read(memory, &native.bytes);
            self.modules.retain(|known| known.native.address != native.address);
            self.modules.insert(0, Arc::new(Module { native, _charge: account.charge(size_of_val(&*names)), names }));
            self.modules.truncate(MAX_MODULES);
        }
        let mut modules = self.modules.iter().filter(|module| own.as_ref().is_none_or(|own| module.native == *own));
        let (module, code) =
            modules.find_map(|module| Some((module.clone(), module.native.find(memory, layout, pc)?)))?;
        let name = code.index.map_or(JUMP_TABLE.into(), |index| module.name(heap, index));
        old.inspect(|old| replacements.note(&old.seen, now));
        let (_charge, frame) = (account.charge(300 + name.len()), Arc::new(Location::named(FrameKind::Jit, name)));
        let function = Arc::new(WasmFunction { module, code, frame, seen: heap.memory.seen(now), _charge });
        self.functions.insert(function.code.instructions.end, function.clone());
        Some(function)
    }
}

impl Module {
    fn name(&self, heap: Heap<'_>, index: u32) -> String {
        let listed =
            self.names.get(self.names.partition_point(|(other, _)| *other < index)).filter(|(it, _)| *it == index);
        let bytes = listed.and_then(|(_, at)| {
            heap.memory.bytes(self.native.bytes.start + u64::from(at.start), at.len().min(MAX_NAME))
        });
        let name = bytes.filter(|bytes| !bytes.is_empty()).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        name.unwrap_or_else(|| format!("wasm-function[{index}]"))
    }
}
