//! What both sides know of CPython.
//!
//! A [definition](crate::definition)'s `detail` is `_co_firsttraceable`: a frame that is before this instruction is still
//! being set up. The `format` of a text is the bytes to a character, and that of a line table is the [`linkage`].

use bytemuck::{Pod, Zeroable};

/// The `detail` before 3.10, where a function of one line has an empty table.
pub const HAS_LNOTAB: i32 = -1;

/// The values of [`Layout::linkage`]: how a thread's frames hang together with its native stack.
pub mod linkage {
    /// 3.8 and 3.9: each frame has an evaluation loop of its own, while its `f_executing` is set.
    pub const EXECUTING_FRAMES: u8 = 0;
    /// 3.10: likewise, while its `f_state` is not negative.
    pub const STARTED_FRAMES: u8 = 1;
    /// 3.11: each evaluation loop has a `_PyCFrame` on the native stack, which points at the loop's innermost frame.
    pub const C_FRAMES: u8 = 2;
    /// 3.12: the innermost `_PyCFrame` leads to the frames, among which each loop has a shim on the native stack.
    pub const C_FRAME_AND_SHIMS: u8 = 3;
    /// 3.13 and 3.14: the thread state itself leads to frames and shims.
    pub const SHIMS: u8 = 4;
    /// 3.15: likewise, and the last of them is `base_frame`, which looks like a shim but belongs to no loop.
    pub const SHIMS_AND_BASE: u8 = 5;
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
    /// `PyThreadState.current_frame`. In 3.11 and 3.12 it is `cframe`, and before that `frame`.
    pub thread_frame: u8,
    /// `PyThreadState.thread_id`, which is the last of the three.
    pub thread_id: u8,
    /// Where a `_PyInterpreterFrame`'s own fields end.
    pub frame_size: u8,
    /// Its caller.
    pub frame_previous: u8,
    /// Its code object.
    pub frame_code: u8,
    /// Its pointer into the bytecode, or before 3.11 `f_lasti`.
    pub frame_instruction: u8,
    /// Its `owner`, or before 3.11 the field that [`linkage`] names.
    pub frame_owner: u8,
    /// Its `tlbc_index`, or 0 where threads share their bytecode.
    pub frame_copy: u8,
    /// `PyObject.ob_type`. The size or the length of an object follows it.
    pub object_type: u8,
    /// `PyCodeObject.co_qualname`, or before 3.11 `co_name`.
    pub code_name: u8,
    /// `co_filename`.
    pub code_file: u8,
    /// `co_linetable`, or before 3.10 `co_lnotab`.
    pub code_lines: u8,
    /// `co_firstlineno`.
    pub code_first_line: u8,
    /// `_co_firsttraceable`, or 0.
    pub code_first_traceable: u8,
    /// `co_version`, or 0 where there is none.
    pub code_version: u8,
    /// `co_tlbc`, or 0.
    pub code_copies: u8,
    /// Where its own fields end. From 3.11, `co_code_adaptive` follows.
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

const _: () = assert!(size_of::<Layout>() == 36);
