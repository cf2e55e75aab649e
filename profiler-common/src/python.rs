//! What both sides know of CPython.

use bytemuck::{Pod, Zeroable};

/// The most that is read of a thread state, a frame or a code object. Offsets within those are single bytes.
pub const MAX_OBJECT: usize = 256;
/// Longer names and paths are cut at this many bytes.
pub const MAX_TEXT: usize = 2048;
/// A line table is cut here, which is after some 1,500 lines of one function.
pub const MAX_LINE_TABLE: usize = 8 * LINE_TABLE_PIECE;
/// A line table travels in pieces of this size.
pub const LINE_TABLE_PIECE: usize = 8 * 1024;

/// The values of [`Layout::linkage`]: how a thread's frames hang together with its native stack.
pub mod linkage {
    /// 3.11: each evaluation loop has a `_PyCFrame` on the native stack, which points at the loop's innermost frame.
    pub const C_FRAMES: u8 = 0;
    /// 3.12: the innermost `_PyCFrame` leads to the frames, among which each loop has a shim on the native stack.
    pub const C_FRAME_AND_SHIMS: u8 = 1;
    /// 3.13 and later: the thread state itself leads to frames and shims.
    pub const SHIMS: u8 = 2;
}

/// The offsets of the fields that a walk reads, in bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Layout {
    /// `_PyRuntimeState.interpreters.head`.
    pub runtime_interpreters: u32,
    /// `PyInterpreterState.next`.
    pub interpreter_next: u32,
    /// `PyInterpreterState.threads.head`.
    pub interpreter_threads: u32,
    /// One of [`linkage`].
    pub linkage: u8,
    /// `PyThreadState.next`.
    pub thread_next: u8,
    /// `PyThreadState.current_frame`, or before 3.13 `cframe`.
    pub thread_frame: u8,
    /// `PyThreadState.thread_id`, which is the last of the three.
    pub thread_id: u8,
    /// Where a `_PyInterpreterFrame`'s own fields end.
    pub frame_size: u8,
    /// Its caller.
    pub frame_previous: u8,
    /// Its code object.
    pub frame_code: u8,
    /// Its pointer into the bytecode.
    pub frame_instruction: u8,
    /// Its `owner`.
    pub frame_owner: u8,
    /// Its `tlbc_index`, or 0 where threads share their bytecode.
    pub frame_copy: u8,
    /// `PyObject.ob_type`. The size or the length of an object follows it.
    pub object_type: u8,
    /// `PyCodeObject.co_qualname`.
    pub code_name: u8,
    /// `co_filename`.
    pub code_file: u8,
    /// `co_linetable`.
    pub code_lines: u8,
    /// `co_firstlineno`.
    pub code_first_line: u8,
    /// `_co_firsttraceable`.
    pub code_first_traceable: u8,
    /// `co_version`, or 0 where there is none.
    pub code_version: u8,
    /// `co_tlbc`, or 0.
    pub code_copies: u8,
    /// `co_code_adaptive`.
    pub code_bytecode: u8,
    /// `PyBytesObject.ob_sval`.
    pub bytes_data: u8,
    /// The byte of `PyASCIIObject.state` that has `kind`, `compact` and `ascii`.
    pub text_state: u8,
    /// The lowest bit of `kind` in it.
    pub text_kind_shift: u8,
    /// The size of `PyASCIIObject`.
    pub text_ascii_size: u8,
    /// The size of `PyCompactUnicodeObject`.
    pub text_compact_size: u8,
}

/// The values of [`Piece::role`].
pub mod role {
    /// The qualified name. It comes first, and comes even if it can't be read.
    pub const NAME: u16 = 0;
    /// The path of the source.
    pub const FILE: u16 = 1;
    /// Some of the line table.
    pub const LINES: u16 = 2;
}

/// The head of a definition's payload, which is one piece of a code object.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Piece {
    /// The id by which steps refer to the code.
    pub code: u64,
    /// `co_firstlineno`.
    pub first_line: i32,
    /// A frame that is before this instruction is still being set up.
    pub first_traceable: i32,
    /// One of [`role`].
    pub role: u16,
    /// In text, the bytes to a character.
    pub width: u16,
    /// In a line table, where these bytes belong.
    pub offset: u32,
}

const _: () = assert!(size_of::<Layout>() == 36 && size_of::<Piece>() == 24);
