//! What a walker sends of some interpreted code, so that the daemon can name it. Each text or table is one piece.

use bytemuck::{Pod, Zeroable};

/// Longer names and paths are cut at this many bytes.
pub const MAX_TEXT: usize = 2048;
/// A table is cut here, which is after some 1,500 lines of one function.
pub const MAX_TABLE: usize = 8 * TABLE_PIECE;
/// A table travels in pieces of this size.
pub const TABLE_PIECE: usize = 8 * 1024;

/// The values of [`Piece::role`].
pub mod role {
    /// The function's name. It comes first, and comes even if it can't be read.
    pub const NAME: u16 = 0;
    /// The path of the source.
    pub const FILE: u16 = 1;
    /// Some of the line table.
    pub const LINES: u16 = 2;
    /// The class or the package, where the name lacks it.
    pub const SCOPE: u16 = 3;
    /// Some of the table that leads from an instruction to its entry in the line table.
    pub const LINE_INDEX: u16 = 4;
}

/// The head of a definition's payload.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Piece {
    /// The id by which steps refer to the code.
    pub code: u64,
    /// The line at which the code starts, if the language needs that.
    pub first_line: i32,
    /// What else the language has to say of the code. Its module in this crate says what.
    pub detail: i32,
    /// One of [`role`].
    pub role: u16,
    /// How the bytes are to be read. That too is up to the language.
    pub format: u16,
    /// In a table, where these bytes belong.
    pub offset: u32,
}

const _: () = assert!(size_of::<Piece>() == 24);
