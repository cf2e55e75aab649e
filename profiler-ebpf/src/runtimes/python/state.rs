//! What the steps of a walk over CPython's frames share.

use crate::maps::load;
use crate::runtimes::object::Object;

/// The offset of `_PyCFrame.current_frame` in 3.11. `previous` follows it.
pub const C_FRAME_CURRENT: u64 = 8;
/// The most states of one thread that are walked. Each nested interpreter takes one, and real programs nest two.
pub const MAX_CHAINS: usize = 8;

pub type Walk = crate::runtimes::walk::Walk<State>;

/// How far the walk has come.
#[repr(C)]
pub struct State {
    pub search: Search,
    /// The next frame, or 0.
    pub frame: u64,
    /// In 3.11: the `_PyCFrame` of the loop that runs `frame`.
    pub c_frame: u64,
    /// That of the loop around it.
    pub outer_c_frame: u64,
    /// Its `current_frame` and `previous`.
    pub outer: [u64; 2],
    /// 1 while calls have been sent whose entry has not.
    pub is_open: u64,
    pub code: Code,
    /// The thread state or the frame that was read last.
    pub object: Object,
}

/// Where the frames of one thread state start.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Chain {
    pub frame: u64,
    /// Before 3.13: the `_PyCFrame` of the innermost evaluation loop.
    pub c_frame: u64,
}

/// How far the search has come.
#[repr(C)]
pub struct Search {
    pub pthread_self: u64,
    /// The live part of the thread's own stack. It is empty while the thread runs on another.
    pub stack_start: u64,
    pub stack_end: u64,
    /// The next interpreter, and the next state in the one before that.
    pub interpreter: u64,
    pub next: u64,
    /// The state that was looked at last.
    pub last: u64,
    /// 1 if the process has subinterpreters.
    pub has_several: u32,
    /// 1 once the thread is known to have a state, be it with no frame.
    pub has_state: u32,
    /// How many of `chains` have been found, and how many of those have been walked.
    pub found: u32,
    pub taken: u32,
    pub chains: [Chain; MAX_CHAINS],
}

impl Search {
    /// The next chain that has not been walked, and whether it is the first.
    #[inline(always)]
    pub fn take(&mut self) -> Option<(Chain, bool)> {
        let index = load(&self.taken);
        let chain = *self.chains.get(index as usize).filter(|_| index < self.found)?;
        self.taken = index + 1;
        Some((chain, index == 0))
    }
}

/// The code object that was read last.
#[repr(C)]
pub struct Code {
    /// Where it is. It is no address at the start of a walk.
    pub address: u64,
    pub id: u64,
    /// The last path that was digested in this walk, and its digest.
    pub file: [u64; 2],
    pub object: Object,
}
