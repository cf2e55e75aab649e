//! What both sides know of PHP.
//!
//! A step's position is its line. A [definition](crate::definition)'s `detail` is one of [`code_kind`].

use bytemuck::{Pod, Zeroable};

use crate::interpreter::ThreadLocals;

/// What a frame runs.
pub mod code_kind {
    /// A function that is written in C.
    pub const INTERNAL: i32 = 0;
    /// One that is written in PHP.
    pub const FUNCTION: i32 = 1;
    /// The top level of the request's script.
    pub const MAIN: i32 = 2;
    /// That of a file which is included or required.
    pub const INCLUDE: i32 = 3;
    /// That of a string which is evaluated.
    pub const EVAL: i32 = 4;
}

/// The offsets that vary between versions, in bytes.
///
/// The attachment's address is that of `executor_globals`, or in a thread-safe build of `executor_globals_offset`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Layout {
    /// In a thread-safe build, `_tsrm_ls_cache` is one of these. In another they have no words.
    pub thread_locals: ThreadLocals,
    /// `zend_executor_globals.current_execute_data`.
    pub globals_frame: u32,
    /// `zend_op_array.last`.
    pub function_length: u8,
    /// `zend_op_array.opcodes`.
    pub function_code: u8,
    /// `zend_op_array.filename`, which `line_start` and `line_end` follow.
    pub function_file: u8,
    /// `zend_generator.execute_data`.
    pub generator_frame: u8,
    /// `zend_generator.node.parent`.
    pub generator_parent: u8,
    /// Fills the layout up.
    pub unused: [u8; 15],
}
