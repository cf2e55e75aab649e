//! What the steps of a walk over Perl's contexts share.

use crate::runtimes::object::Object;

pub type Walk = crate::runtimes::walk::Walk<State>;

/// How far the walk has come.
#[repr(C)]
pub struct State {
    /// The `COP` that the next call is at.
    pub statement: u64,
    /// How many contexts of `stack` are left.
    pub left: u64,
    /// 1 once a call has been sent.
    pub has_calls: u32,
    /// 1 while the last step is the loop of a call on this stack that has nowhere to return to.
    pub is_after_return: u32,
    pub code: Code,
    pub stack: Object,
}

/// The code of the context that was read last.
#[repr(C)]
pub struct Code {
    pub id: u64,
    /// How many calls of it are going on. For a file it is 0.
    pub depth: u64,
    pub body: Object,
}
