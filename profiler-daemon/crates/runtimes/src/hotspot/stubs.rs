//! The code that the JVM generates as it starts: the interpreter, and the stubs of intrinsics.

use std::ops::Range;

use super::vm_structs::VmStructs;
use crate::jit::memory::{Field, Memory};

/// There are about 280: one for each bytecode, and the entries.
const MAX_CODELETS: usize = 1024;

/// What a part of the interpreter does to the frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Codelet {
    /// It runs within a whole frame.
    Inside,
    /// It builds or removes one.
    Boundary,
}

pub struct StubLayout {
    interpreter: Field,
    queue_buffer: Field,
    queue_end: Field,
    codelet_size: Field,
    codelet_description: Field,
    call_stub_return: Field,
    /// The variables that hold the entry points of stubs, with the stubs' names.
    entries: Vec<(Field, Box<str>)>,
}

impl StubLayout {
    pub fn new(tables: &VmStructs) -> Option<Self> {
        let entries = tables.fields_with("StubRoutines::_").filter(|(name, _)| !name.starts_with("call_stub"));
        let mut entries: Vec<(Field, Box<str>)> = entries.map(|(name, field)| (field, name.into())).collect();
        // Several names may stand for one stub, and the same must win in every run.
        entries.sort_by(|(_, one), (_, other)| other.cmp(one));
        Some(Self {
            interpreter: tables.field("AbstractInterpreter::_code")?,
            queue_buffer: tables.field("StubQueue::_stub_buffer")?,
            queue_end: tables.field("StubQueue::_queue_end")?,
            codelet_size: tables.field("InterpreterCodelet::_size")?,
            codelet_description: tables.field("InterpreterCodelet::_description")?,
            call_stub_return: tables.field("StubRoutines::_call_stub_return_address")?,
            entries,
        })
    }

    /// The parts of the interpreter that are a [`Codelet::Boundary`].
    pub fn boundaries(&self, memory: Memory<'_>) -> Option<Vec<Range<u64>>> {
        let queue = memory.field(0, self.interpreter)?;
        let mut start = memory.field(queue, self.queue_buffer)?;
        let (end, mut found) = (start.checked_add(memory.field(queue, self.queue_end)?)?, Vec::new());
        for _ in 0..MAX_CODELETS {
            if start >= end {
                break;
            }
            let addresses = start..start.checked_add(memory.field(start, self.codelet_size)?)?;
            let description = memory.c_string(memory.field(start, self.codelet_description)?).unwrap_or_default();
            start = addresses.end;
            found.extend(is_boundary(&description).then_some(addresses));
        }
        Some(found)
    }

    /// Where Java code returns to when the JVM has called it.
    pub fn call_stub_return(&self, memory: Memory<'_>) -> Option<u64> {
        memory.field(0, self.call_stub_return)
    }

    /// The entry points within `blob` and their names, lowest first.
    pub fn entries(&self, memory: Memory<'_>, blob: &Range<u64>) -> Vec<(u64, Box<str>)> {
        let within = |(field, name): &(Field, Box<str>)| {
            Some((memory.field(0, *field).filter(|entry| blob.contains(entry))?, name.clone()))
        };
        let mut entries: Vec<_> = self.entries.iter().filter_map(within).collect();
        entries.sort_by_key(|(entry, _)| *entry);
        entries
    }
}

/// A bytecode's codelet is described by its name, such as `ireturn`.
fn is_boundary(description: &str) -> bool {
    description.contains("method entry point")
        || description.ends_with("return")
        || matches!(description, "return_register_finalizer" | "exception handling" | "earlyret entry points")
}
