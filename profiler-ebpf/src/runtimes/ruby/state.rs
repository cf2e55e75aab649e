//! What the steps of a walk over Ruby's frames share.

use crate::runtimes::object::Object;

pub type Walk = crate::runtimes::walk::Walk<State>;

/// How far the walk has come.
#[repr(C)]
pub struct State {
    /// The `rb_thread_t`.
    pub thread: u64,
    /// The innermost control frame, the next, and where the last ends.
    pub first: u64,
    pub next: u64,
    pub end: u64,
    pub code: Code,
    /// Where the search of a class's variables is.
    pub cursor: u64,
}

/// The code of the frame that was read last.
#[repr(C)]
pub struct Code {
    pub id: u64,
    /// The class or module of its method, or 0 if it is in none.
    pub owner: u64,
    /// That method's ID, and its serial number, which no other has.
    pub method: [u64; 2],
    pub body: Object,
}
