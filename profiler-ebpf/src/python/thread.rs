//! Finds the sampled thread among the interpreters' thread states.
//!
//! A state holds its thread's `pthread_self()`, which is the thread pointer in every C library. So this needs to know
//! nothing of thread-local storage, and finding a state proves that the interpreter is where it was said to be.

use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use profiler_common::interpreter::verdict;
use profiler_common::python::linkage;

use super::object::read_words;
use super::{C_FRAME_CURRENT, ROUND};
use crate::interpreter::Walk;
use crate::kernel::{current, field, read_user};
use crate::maps::entry;

/// Each thread's state as of its last sample, by a digest of the thread's identity.
#[map]
static PYTHON_THREADS: LruHashMap<u64, u64> = LruHashMap::with_max_entries(1024, 0);

/// How far the search has come.
#[repr(C)]
pub struct Search {
    thread_pointer: u64,
    /// The next interpreter, and the next state in the one before that.
    interpreter: u64,
    next: u64,
    /// The state that was looked at last.
    last: u64,
}

/// Sets the walk's first frame. It returns 0 if there is none.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn find_thread(slot: u32) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let (layout, mut newest) = (&walk.attachment.python, [0]);
    let is_read = read_words(&mut newest, walk.attachment.address.wrapping_add(layout.runtime_interpreters.into()));
    let [newest] = newest;
    if newest == 0 {
        walk.verdict = if is_read { verdict::NOT_RUNNING } else { verdict::UNREADABLE };
        return 0;
    }
    let (task, search) = (current(), &mut walk.python.search);
    let start_time: u64 = field!(task, task_start_time);
    let key = task ^ start_time.rotate_left(20) ^ newest.rotate_left(40);
    (search.thread_pointer, walk.python.frame) = (field!(task, task_thread_pointer), 0);
    // With subinterpreters a thread has several states, and the one to take can change from sample to sample.
    if let Some(known) = entry(PYTHON_THREADS.get_ptr_mut(key))
        && read_user(newest.wrapping_add(layout.interpreter_next.into())) == 0
    {
        try_state(slot, *known);
        if walk.python.frame != 0 {
            return 1;
        }
    }
    (search.interpreter, search.next) = (newest, 0);
    for _ in 0..ROUND {
        if search_round(slot) == 0 {
            if walk.python.frame == 0 {
                return 0;
            }
            let _ = PYTHON_THREADS.insert(key, walk.python.search.last, 0);
            return 1;
        }
    }
    walk.verdict = verdict::TOO_MANY_THREADS;
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn search_round(slot: u32) -> u32 {
    (0..ROUND).all(|_| search_step(slot) != 0).into()
}

/// Looks at one state, or moves to the next interpreter. It returns 0 when the search is over.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn search_step(slot: u32) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let (layout, search) = (&walk.attachment.python, &mut walk.python.search);
    if search.next == 0 {
        if search.interpreter == 0 {
            return 0;
        }
        search.next = read_user(search.interpreter.wrapping_add(layout.interpreter_threads.into()));
        search.interpreter = read_user(search.interpreter.wrapping_add(layout.interpreter_next.into()));
        return 1;
    }
    if try_state(slot, search.next) == 0 {
        walk.verdict = verdict::UNREADABLE;
        return 0;
    }
    u32::from(walk.python.frame == 0)
}

/// Sets the walk's first frame if the state is the thread's and has one. It returns 0 if the state can't be read.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn try_state(slot: u32, address: u64) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let (layout, state) = (&walk.attachment.python, &mut walk.python);
    if !state.object.read(address, usize::from(layout.thread_id) + 8) {
        return 0;
    }
    (state.search.last, state.search.next) = (address, state.object.word(layout.thread_next));
    if state.object.word(layout.thread_id) == state.search.thread_pointer {
        state.c_frame = state.object.word(layout.thread_frame);
        state.frame = match layout.linkage {
            linkage::C_FRAMES => read_user(state.c_frame.wrapping_add(C_FRAME_CURRENT)),
            linkage::C_FRAME_AND_SHIMS => read_user(state.c_frame),
            _ => state.c_frame,
        };
    }
    1
}
