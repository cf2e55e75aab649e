//! CPython 3.8 to 3.15.
//!
//! Its frames are a linked list in the heap, which `profiler-ebpf/src/runtimes/python` walks. This side finds the
//! interpreter in a file, gives the walker its offsets, and names the code objects that the walker sends.
//!
//! | Version | What changed |
//! | --- | --- |
//! | 3.8 | Each frame is an object, and has an evaluation loop of its own |
//! | 3.10 | `co_linetable` replaces `co_lnotab` |
//! | 3.11 | A loop runs many frames, and has a `_PyCFrame` on the native stack. Code has a qualified name |
//! | 3.12 | Each loop also puts a shim frame, on the native stack, into the list. Code objects have a version |
//! | 3.13 | `_PyCFrame` is gone. `_Py_DebugOffsets` gives the offsets |
//! | 3.14 | In a free-threaded build, each thread has a copy of the bytecode |
//! | 3.15 | The list ends with the thread's `base_frame` |

mod detect;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod layout;
mod lines;

use std::sync::Arc;

use profiler_common::definition::MAX_TABLE;
use profiler_common::interpreter::runtime;
use profiler_common::python::HAS_LNOTAB;
use profiler_model::FrameKind;

use crate::plugin::{BinaryState, Definition, ElfFile, Language, Place, Runtime};

pub struct Python;

impl Runtime for Python {
    fn detect(&self, file: &ElfFile<'_>) -> Option<Box<dyn BinaryState>> {
        Some(Box::new(detect::find(file)?))
    }

    fn is_library(&self, name: &[u8]) -> bool {
        name.starts_with(detect::LIBRARY.as_bytes())
    }

    fn language(&self) -> Option<&'static dyn Language> {
        Some(&Self)
    }
}

impl Language for Python {
    fn runtime(&self) -> u32 {
        runtime::PYTHON
    }

    fn kind(&self) -> FrameKind {
        FrameKind::Python
    }

    fn name(&self, code: &Definition) -> Option<Arc<str>> {
        code.name.clone()
    }

    /// A string as CPython keeps it: Latin-1, UCS-2 or UCS-4.
    fn text(&self, bytes: &[u8], _role: u16, width: u16) -> String {
        let character = |unit: &[u8]| {
            let point = unit.iter().rev().fold(0, |point, &byte| point << 8 | u32::from(byte));
            char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER)
        };
        if matches!(width, 1 | 2 | 4) {
            bytes.chunks_exact(width.into()).map(character).collect()
        } else {
            String::new()
        }
    }

    /// A traceback hides a frame that has not started too. That covers the shim by which a class calls `__init__`.
    fn is_hidden(&self, code: &Definition, position: i32) -> bool {
        position < code.detail.max(0)
    }

    fn place(&self, code: &Definition, position: i32) -> Place {
        // The last entry of `co_lnotab` has no end, so one that was cut would give later instructions its line.
        if code.lines.len() >= MAX_TABLE && code.detail == HAS_LNOTAB
            || code.lines.is_empty() && code.detail != HAS_LNOTAB
        {
            return (0..i32::MAX, 0);
        }
        lines::line_at(&code.lines, code.lines_format as u8, code.first_line, position)
    }
}
