//! A `NativeModule`: the C++ object that owns a WebAssembly module's bytes and its `WasmCode`s.
//!
//! V8 does not describe it, so its members are told by what they hold. Its bytes start with the format's magic number. Each
//! of its `WasmCode`s starts with a pointer back to it, and is in one of two containers of libstdc++: a vector of the
//! newest, or a map by address.

use std::ops::Range;

use super::super::heap::Heap;
use super::super::layout::WasmLayout;
use super::names::MAGIC;
use crate::jit::memory::{Field, Memory};

/// The words that are looked at: of an instance, of the module's object, and of a `NativeModule`.
const INSTANCE_WORDS: usize = 56;
const OBJECT_WORDS: usize = 8;
const MODULE_WORDS: usize = 80;
/// A `Managed` points to a `ManagedPtrDestructor`, which has a pointer to a `shared_ptr` here.
const SHARED_POINTER: u64 = 24;
/// In a node of a map.
const LEFT: usize = 2;
const RIGHT: usize = 3;
const KEY: usize = 4;
const VALUE: usize = 5;
const MAX_DEPTH: usize = 48;
/// V8 empties the vector whenever it looks for code itself. No more than its newest are searched.
const MAX_NEW: u64 = 4096;

/// A function's code.
#[derive(Clone, PartialEq, Eq)]
pub struct WasmCode {
    pub address: u64,
    pub instructions: Range<u64>,
    /// `None` in a jump table.
    pub index: Option<u32>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct NativeModule {
    pub address: u64,
    pub bytes: Range<u64>,
}

impl NativeModule {
    /// That of an instance. Since 13 that has a `Managed` for it. Before, the module's object has, and in 12 the instance's
    /// own object lies between the two.
    pub fn of_instance(heap: Heap<'_>, layout: &WasmLayout, instance: u64) -> Option<Self> {
        let of_managed = |managed: u64| {
            let shared = heap.memory.field(heap.word(managed, 8)?, Field::pointer(SHARED_POINTER))?;
            Self::at(heap.memory, heap.memory.pointer(shared)?)
        };
        let of_module = |module: u64| {
            heap.words::<OBJECT_WORDS>(heap.checked(module, layout.module_object)?)?.into_iter().find_map(of_managed)
        };
        heap.words::<INSTANCE_WORDS>(instance)?.into_iter().skip(1).find_map(|word| match Some(heap.type_of(word)?) {
            kind if kind == layout.trusted_foreign => of_managed(word),
            kind if kind == layout.instance_object => heap.words::<OBJECT_WORDS>(word)?.into_iter().find_map(of_module),
            _ => of_module(word),
        })
    }

    fn at(memory: Memory<'_>, address: u64) -> Option<Self> {
        let bytes = memory.words::<MODULE_WORDS>(address)?.into_iter().find_map(|vector| {
            let [start, length] = memory.words(Some(vector).filter(|&vector| vector != 0)?)?;
            let end = start.checked_add(u32::try_from(length).ok()?.into())?;
            (memory.bytes(start, MAGIC.len())? == MAGIC).then_some(start..end)
        })?;
        Some(Self { address, bytes })
    }

    /// The `WasmCode` at `address`, if it is one of its own.
    pub fn code(&self, memory: Memory<'_>, layout: &WasmLayout, address: u64) -> Option<WasmCode> {
        let words = memory.words::<8>(address).filter(|words| words[0] == self.address)?;
        let int = |offset| Field { offset, size: 4 }.signed(bytemuck::bytes_of(&words));
        let instructions = words[1]..words[1].checked_add_signed(int(layout.code_size)?)?;
        Some(WasmCode { address, instructions, index: int(layout.code_index)?.try_into().ok() })
    }

    /// Its code that holds `pc`.
    pub fn find(&self, memory: Memory<'_>, layout: &WasmLayout, pc: u64) -> Option<WasmCode> {
        let code = |address| self.code(memory, layout, address);
        let in_map = |mut node: u64| {
            for _ in 0..MAX_DEPTH {
                let words = memory.words::<6>(node)?;
                let found = code(words[VALUE]).filter(|found| found.instructions.start == words[KEY])?;
                if found.instructions.contains(&pc) {
                    return Some(found);
                }
                node = words[if pc < words[KEY] { LEFT } else { RIGHT }];
            }
            None
        };
        let in_vector = |start: u64, end: u64| {
            let length = end.checked_sub(start).filter(|&length| length != 0)?.min(8 * MAX_NEW);
            code(memory.pointer(start)?)?;
            let pointers = memory.bytes(end - length, length as usize)?;
            let codes = pointers.rchunks_exact(8).map_while(|pointer| code(bytemuck::pod_read_unaligned(pointer)));
            codes.into_iter().find(|found| found.instructions.contains(&pc))
        };
        let words = memory.words::<MODULE_WORDS>(self.address)?;
        words
            .windows(2)
            .filter(|pair| pair[0] != 0)
            .find_map(|pair| in_map(pair[0]).or_else(|| in_vector(pair[0], pair[1])))
    }
}
