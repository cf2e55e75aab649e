//! What both sides know of Perl.
//!
//! A step's position is its line. A [definition](crate::definition)'s `detail` is one of [`code_kind`]. The `format` of a
//! name or a scope is 1 for UTF-8, and 0 for Latin-1.

use bytemuck::{Pod, Zeroable};

/// What a frame runs.
pub mod code_kind {
    /// A subroutine or a format.
    pub const SUB: i32 = 0;
    /// The top level of the program.
    pub const MAIN: i32 = 1;
    /// That of a file which is run by `require`, `use` or `do`.
    pub const REQUIRE: i32 = 2;
    /// That of a string which is evaluated.
    pub const EVAL: i32 = 3;
}

/// The values of [`Layout::build`]: where the interpreter's variables are.
pub mod build {
    /// They are globals, and the attachment's address is that of one of them.
    pub const GLOBALS: u8 = 0;
    /// They are in a structure, to which `PL_curinterp` at that address points.
    pub const MULTIPLICITY: u8 = 1;
    /// Each thread has such a structure. The address is that of `PL_thr_key`, a key for glibc's `pthread_getspecific`.
    pub const GLIBC_THREADS: u8 = 2;
    /// Likewise, for musl's.
    pub const MUSL_THREADS: u8 = 3;
}

/// The offsets that vary between versions and builds, in bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Layout {
    /// `PL_curcop`, from the start of the variables.
    pub statement: i32,
    /// `PL_curstackinfo`, likewise.
    pub stack: i32,
    /// With threads, `PL_curinterp` from the attachment's address. It points at the main thread's variables.
    pub first_interpreter: i32,
    /// One of [`build`].
    pub build: u8,
    /// 1 if a hash's `xpvhv_aux` follows its buckets, as before 5.36, and 0 if it follows its body.
    pub has_aux_after_buckets: u8,
    /// Fills the layout up.
    pub unused: [u8; 22],
}
