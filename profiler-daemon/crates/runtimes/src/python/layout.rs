//! Where each version keeps the fields that a walk reads.

use profiler_common::python::{Layout, linkage};

/// As much of `_Py_DebugOffsets` as any version needs.
pub const DEBUG_OFFSETS_SIZE: usize = 768;
/// The start of `_PyRuntime` from 3.13 on.
pub type DebugOffsets = [u8; DEBUG_OFFSETS_SIZE];

const PYTHON_3_11: Layout = Layout {
    runtime_interpreters: 40,
    interpreter_next: 0,
    interpreter_threads: 16,
    linkage: linkage::C_FRAMES,
    thread_next: 8,
    thread_frame: 56,
    thread_id: 152,
    frame_size: 72,
    frame_previous: 48,
    frame_code: 32,
    frame_instruction: 56,
    frame_owner: 69,
    frame_copy: 0,
    object_type: 8,
    code_name: 128,
    code_file: 112,
    code_lines: 136,
    code_first_line: 72,
    code_first_traceable: 168,
    code_version: 0,
    code_copies: 0,
    code_bytecode: 184,
    bytes_data: 32,
    text_state: 32,
    text_kind_shift: 2,
    text_ascii_size: 48,
    text_compact_size: 72,
};

/// 3.9 has the same.
const PYTHON_3_8: Layout = Layout {
    runtime_interpreters: 32,
    interpreter_threads: 8,
    linkage: linkage::EXECUTING_FRAMES,
    thread_frame: 24,
    thread_id: 176,
    frame_size: 120,
    frame_previous: 24,
    frame_instruction: 104,
    frame_owner: 116,
    code_name: 112,
    code_file: 104,
    code_lines: 120,
    code_first_line: 40,
    code_first_traceable: 0,
    code_bytecode: 176,
    ..PYTHON_3_11
};

const PYTHON_3_10: Layout =
    Layout { linkage: linkage::STARTED_FRAMES, frame_size: 112, frame_instruction: 96, frame_owner: 108, ..PYTHON_3_8 };

const PYTHON_3_12: Layout = Layout {
    interpreter_threads: 72,
    linkage: linkage::C_FRAME_AND_SHIMS,
    thread_id: 136,
    frame_previous: 8,
    frame_code: 0,
    frame_owner: 70,
    code_first_line: 68,
    code_first_traceable: 176,
    code_version: 92,
    code_bytecode: 192,
    text_ascii_size: 40,
    text_compact_size: 56,
    ..PYTHON_3_11
};

/// The layout of a minor version that has no `_Py_DebugOffsets`.
pub fn of_version(minor: u8) -> Option<Layout> {
    match minor {
        8 | 9 => Some(PYTHON_3_8),
        10 => Some(PYTHON_3_10),
        11 => Some(PYTHON_3_11),
        12 => Some(PYTHON_3_12),
        _ => None,
    }
}

/// Where each group of `_Py_DebugOffsets` starts, in words. Only the offsets may change within a minor version.
struct Groups {
    thread: usize,
    /// `thread_id`, within that group.
    thread_id: usize,
    frame: usize,
    code: usize,
    object: usize,
    bytes: usize,
    text: usize,
}

const RUNTIME: usize = 3;
const INTERPRETER: usize = 6;
const GROUPS_3_13: Groups = Groups { thread: 19, thread_id: 5, frame: 28, code: 34, object: 44, bytes: 64, text: 67 };
const GROUPS_3_14: Groups = Groups { thread: 22, thread_id: 5, frame: 31, code: 39, object: 50, bytes: 74, text: 77 };
const GROUPS_3_15: Groups = Groups { thread: 22, thread_id: 8, frame: 39, code: 47, object: 58, bytes: 86, text: 89 };

/// Whether the bytes start with the cookie of `_Py_DebugOffsets`.
pub fn has_cookie(offsets: &DebugOffsets) -> bool {
    offsets.starts_with(b"xdebugpy")
}

/// The layout that an interpreter gives of itself, unless its version is unknown or its offsets are out of range.
pub fn from_debug_offsets(offsets: &DebugOffsets) -> Option<Layout> {
    let word = |index: usize| offsets.as_chunks().0.get(index).copied().map(u64::from_le_bytes);
    let (wide, narrow) = (|index| u32::try_from(word(index)?).ok(), |index| u8::try_from(word(index)?).ok());
    let (version, is_free_threaded) = (word(1)? >> 16, word(2)? != 0);
    let Groups { thread, thread_id, frame, code, object, bytes, text } = match version {
        0x30d => GROUPS_3_13,
        0x30e => GROUPS_3_14,
        0x30f => GROUPS_3_15,
        _ => return None,
    };
    // From 3.14, in a free-threaded build, each thread has a copy of the bytecode, and a string's `interned` takes a whole byte.
    let has_copies = is_free_threaded && version >= 0x30e;
    let (code_bytecode, code_copies) = (narrow(code + 9)?, if has_copies { narrow(code + 10)? } else { 0 });
    Some(Layout {
        runtime_interpreters: wide(RUNTIME + 2)?,
        interpreter_next: wide(INTERPRETER + 2)?,
        interpreter_threads: wide(INTERPRETER + 3)?,
        linkage: if version < 0x30f { linkage::SHIMS } else { linkage::SHIMS_AND_BASE },
        thread_next: narrow(thread + 2)?,
        thread_frame: narrow(thread + 4)?,
        thread_id: narrow(thread + thread_id)?,
        frame_size: narrow(frame + 4)?,
        frame_previous: narrow(frame + 1)?,
        frame_code: narrow(frame + 2)?,
        frame_instruction: narrow(frame + 3)?,
        frame_owner: narrow(frame + 5)?,
        frame_copy: if has_copies { narrow(frame + 7)? } else { 0 },
        object_type: narrow(object + 1)?,
        code_name: narrow(code + 3)?,
        code_file: narrow(code + 1)?,
        code_lines: narrow(code + 4)?,
        code_first_line: narrow(code + 5)?,
        // These two are not in `_Py_DebugOffsets`. One comes before `co_extra`, and the other before `co_localsplusnames`.
        code_first_traceable: if has_copies { code_copies } else { code_bytecode }.checked_sub(16)?,
        code_version: narrow(code + 7)?.checked_sub(4)?,
        code_copies,
        code_bytecode,
        bytes_data: narrow(bytes + 2)?,
        text_state: narrow(text + 1)?.checked_add(has_copies.into())?,
        text_kind_shift: if has_copies { 0 } else { 2 },
        text_ascii_size: narrow(text + 3)?,
        text_compact_size: narrow(text + 3)?.checked_add(16)?,
    })
}
