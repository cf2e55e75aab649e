//! What both sides know of CRuby.
//!
//! A [definition](crate::definition)'s `detail` is an `rb_iseq_type`, or [`C_METHOD`], and its `first_line` is the
//! [position](position_of) of the code's start. The `format` of a scope is 1 if the method is the class's own, and not its instances'.

use bytemuck::{Pod, Zeroable};

use crate::interpreter::ThreadLocals;

/// The `detail` of a method that is written in C.
pub const C_METHOD: i32 = -1;
/// The size of `struct iseq_insn_info_entry`, which starts with its line.
pub const LINE_ENTRY: usize = 12;
/// `struct succ_index_table` starts with the ranks of this many positions, nine to a word.
pub const IMMEDIATE_POSITIONS: usize = 54;
/// It goes on with blocks of this many positions and bytes.
pub const BLOCK_POSITIONS: usize = 512;
/// See [`BLOCK_POSITIONS`].
pub const BLOCK_BYTES: usize = 80;

/// The bits of an instruction's index in memory that a position keeps.
pub const POSITION_BITS: i32 = i32::MAX >> 1;

/// The position of the instruction at `pc`.
#[inline(always)]
pub const fn position_of(pc: u64) -> i32 {
    (pc / 8) as i32 & POSITION_BITS
}

/// The values of [`Layout::class_format`]: where a class keeps its name, and a singleton class its object.
pub mod class_format {
    /// 3.1: in hidden instance variables, in a hash table.
    pub const TABLE: u8 = 0;
    /// 3.2: in hidden instance variables, which its shape lists.
    pub const SHAPE: u8 = 1;
    /// 3.3 and later: in fields.
    pub const FIELDS: u8 = 2;
}

/// The offsets that vary between versions, in bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Layout {
    /// `ruby_current_ec` is one of these.
    pub thread_locals: ThreadLocals,
    /// `ruby_global_symbols.ids`, relative to the attachment's address, or 0 if it was not found.
    pub symbol_ids: i32,
    /// `RUBY_FL_SINGLETON`.
    pub singleton_flag: u32,
    /// `rb_thread_t.ec`.
    pub thread_context: u8,
    /// The size of `rb_control_frame_t`, whose last field is `jit_return`.
    pub frame_size: u8,
    /// `rb_iseq_constant_body.insns_info`.
    pub body_lines: u8,
    /// 1 if an embedded string has its length in its flags, as in 3.1.
    pub has_packed_strings: u8,
    /// One of [`class_format`].
    pub class_format: u8,
    /// With [`class_format::FIELDS`], `classpath` from the start of the class.
    pub class_path: u8,
    /// Likewise, `attached_object`.
    pub class_attached: u8,
    /// Fills the layout up.
    pub unused: [u8; 9],
}
