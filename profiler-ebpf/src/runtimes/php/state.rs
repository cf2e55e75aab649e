//! What the steps of a walk over PHP's frames share.

use crate::runtimes::object::Object;

/// The longest chain of `yield from` that is followed.
pub const MAX_DELEGATES: usize = 128;

pub type Walk = crate::runtimes::walk::Walk<State>;

/// How far the walk has come.
#[repr(C)]
pub struct State {
    /// The innermost frame, and the next or 0.
    pub first: u64,
    pub next: u64,
    /// So many of `delegates` come before `next`, the last first.
    pub pending: u64,
    /// The frames of the generators that wait in `yield from` for the one that runs.
    pub delegates: [u64; MAX_DELEGATES],
    pub code: Code,
}

/// The function of the frame that was read last.
#[repr(C)]
pub struct Code {
    pub id: u64,
    /// What keeps other programs and users from defining these ids.
    pub family: u64,
    /// The last class and the last path that were digested in this walk, each with its digest.
    pub class: [u64; 2],
    pub file: [u64; 2],
    /// One of [`code_kind`].
    pub kind: i32,
    pub function: Object,
}
