//! The path from a `Method` to its names and lines.
//!
//! A `Method` points to a `ConstMethod`, which the bytecodes and then the line table follow. That has indexes into its
//! class's `ConstantPool`, whose entries follow its header and point to `Symbol`s. None of these is in the Java heap, so
//! no collector moves them, and the format of objects does not matter.

use std::ops::Range;

use super::stream::Stream;
use super::vm_structs::VmStructs;
use crate::jit::memory::{Field, Memory};
use crate::perf::MAX_NAME;

/// In `ConstMethod::_flags`.
const HAS_LINE_TABLE: u64 = 1;
/// Most lines take a byte each, and a method has at most 64 KiB of bytecodes.
const MAX_LINE_TABLE: u64 = 16 * 1024;
/// A symbol's first read takes this much, which is mostly all of it.
const SHORT_SYMBOL: usize = 128;

pub struct MethodLayout {
    version: u64,
    const_method: Field,
    const_method_size: usize,
    total_words: Field,
    flags: Field,
    code_size: Field,
    constants: Field,
    name_index: Field,
    signature_index: Field,
    pool_size: usize,
    pool_holder: Field,
    /// In the pool since 15, and before that in the class.
    source_file_in_pool: Option<Field>,
    source_file_in_class: Option<Field>,
    class_name: Field,
    class_loader: Field,
    symbol_length: Field,
    symbol_body: u64,
}

/// What a `ConstMethod` holds. Its names are as the class file has them.
#[derive(PartialEq, Eq)]
pub struct RawMethod {
    pub class: String,
    pub name: String,
    pub bytecodes: Range<u64>,
    pool: u64,
    holder: u64,
    signature_index: u64,
    line_table_size: u64,
}

impl MethodLayout {
    pub fn new(tables: &VmStructs, version: u64) -> Option<Self> {
        Some(Self {
            version,
            const_method: tables.field("Method::_constMethod")?,
            const_method_size: tables.size("ConstMethod")?,
            total_words: tables.field("ConstMethod::_constMethod_size")?,
            flags: tables.any_field(&["ConstMethod::_flags._flags", "ConstMethod::_flags"])?,
            code_size: tables.field("ConstMethod::_code_size")?,
            constants: tables.field("ConstMethod::_constants")?,
            name_index: tables.field("ConstMethod::_name_index")?,
            signature_index: tables.field("ConstMethod::_signature_index")?,
            pool_size: tables.size("ConstantPool")?,
            pool_holder: tables.field("ConstantPool::_pool_holder")?,
            source_file_in_pool: tables.field("ConstantPool::_source_file_name_index"),
            source_file_in_class: tables.field("InstanceKlass::_source_file_name_index"),
            class_loader: tables.any_field(&["Klass::_class_loader_data", "InstanceKlass::_class_loader_data"])?,
            class_name: tables.field("Klass::_name")?,
            symbol_length: tables.field("Symbol::_length")?,
            symbol_body: tables.any_field(&["Symbol::_body", "Symbol::_body[0]"])?.offset,
        })
    }

    pub fn read(&self, memory: Memory<'_>, method: u64) -> Option<RawMethod> {
        let address = memory.field(method, self.const_method)?;
        let header = memory.bytes(address, self.const_method_size)?;
        let (pool, start) = (self.constants.of(&header)?, address.checked_add(header.len() as u64)?);
        let bytecodes = start..start.checked_add(self.code_size.of(&header)?)?;
        let rest = self.total_words.of(&header)?.checked_mul(8)?.checked_sub(bytecodes.end - address)?;
        let holder = memory.field(pool, self.pool_holder)?;
        Some(RawMethod {
            class: self.symbol(memory, memory.field(holder, self.class_name)?)?,
            name: self.constant(memory, pool, self.name_index.of(&header)?)?,
            bytecodes,
            pool,
            holder,
            signature_index: self.signature_index.of(&header)?,
            line_table_size: if self.flags.of(&header)? & HAS_LINE_TABLE == 0 { 0 } else { rest.min(MAX_LINE_TABLE) },
        })
    }

    /// Whether the `Method` at `address` still has the `ConstMethod` that was read.
    pub fn has_same_body(&self, memory: Memory<'_>, address: u64, method: &RawMethod) -> bool {
        memory.field(address, self.const_method) == method.bytecodes.start.checked_sub(self.const_method_size as u64)
    }

    /// The `ClassLoaderData` of its class. All classes that have the same one are unloaded at once.
    pub fn loader(&self, memory: Memory<'_>, method: &RawMethod) -> Option<u64> {
        memory.field(method.holder, self.class_loader)
    }

    /// Such as `(ILjava/lang/String;)V`.
    pub fn descriptor(&self, memory: Memory<'_>, method: &RawMethod) -> Option<String> {
        self.constant(memory, method.pool, method.signature_index)
    }

    /// The name of its class's source file, with no directory.
    pub fn source_file(&self, memory: Memory<'_>, method: &RawMethod) -> Option<String> {
        let index = match self.source_file_in_pool {
            Some(field) => memory.field(method.pool, field)?,
            None => memory.field(method.holder, self.source_file_in_class?)?,
        };
        self.constant(memory, method.pool, Some(index).filter(|&index| index != 0)?)
    }

    /// The index of each bytecode that starts a line, and that line, in the order of the bytecodes.
    pub fn lines(&self, memory: Memory<'_>, method: &RawMethod) -> Vec<(u16, u16)> {
        let table = memory.bytes(method.bytecodes.end, method.line_table_size as usize).unwrap_or_default();
        let mut lines: Vec<_> = Stream::new(&table, self.version).lines().collect();
        lines.sort_by_key(|(bci, _)| *bci);
        lines
    }

    fn constant(&self, memory: Memory<'_>, pool: u64, index: u64) -> Option<String> {
        // In 8, the lowest bit of an entry may be a tag.
        self.symbol(memory, memory.element(pool.checked_add(self.pool_size as u64)?, index)? & !1)
    }

    fn symbol(&self, memory: Memory<'_>, address: u64) -> Option<String> {
        let (mut bytes, body) = (memory.at_most(address, SHORT_SYMBOL)?, self.symbol_body.min(64) as usize);
        let length = self.symbol_length.of(&bytes).filter(|&length| length != 0)?;
        let end = body + length.min(MAX_NAME as u64) as usize;
        if end > bytes.len() {
            bytes = memory.bytes(address, end)?;
        }
        Some(String::from_utf8_lossy(&bytes[body..end]).into_owned())
    }
}
