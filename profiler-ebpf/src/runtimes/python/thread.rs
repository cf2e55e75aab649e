//! Finds the sampled thread among the interpreters' thread states.
//!
//! A state holds its thread's `pthread_self()`. So this needs to know nothing of thread-local storage, and
//! finding a state proves that the interpreter is where it was said to be.
//!
//! A thread that has entered subinterpreters has a state in each, with a chain of frames of its own.

use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use profiler_common::interpreter::verdict;
use profiler_common::python::{Layout, linkage};

use super::state::{C_FRAME_CURRENT, Chain, Walk};
use crate::arch::pthread_self;
use crate::kernel::field;
use crate::maps::{entry, load};
use crate::memory::read_user;
use crate::runtimes::object::{read_word, read_words};
use crate::runtimes::walk::ROUND;
use crate::work::Work;

/// The usual size of a thread's stack. So no other thread's lies this near below the end of the sampled one's.
const STACK_SIZE: u64 = 8 << 20;

/// Each thread's state as of its last sample, by a digest of the thread's identity.
#[map]
static PYTHON_THREADS: LruHashMap<u64, u64> = LruHashMap::with_max_entries(1024, 0);

/// Finds the thread's chains of frames. It returns 0 if the verdict is in.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn find_thread(slot: u32) -> u32 {
    let (Some(walk), Some(work)) = (Walk::get(slot), Work::get(slot)) else { return 0 };
    let layout = walk.attachment.layout::<Layout>();
    let newest = read_word(slot, walk.attachment.address.wrapping_add(layout.runtime_interpreters.into()));
    let Some(newest) = newest.filter(|&newest| newest != 0) else {
        walk.verdict = if newest.is_some() { verdict::NOT_RUNNING } else { verdict::UNREADABLE };
        return 0;
    };
    let (task, search) = (work.task, &mut walk.state.search);
    let start_time: u64 = field!(task, task_start_time);
    let key = task ^ start_time.rotate_left(20) ^ newest.rotate_left(40);
    (search.pthread_self, search.has_state, search.found, search.taken) = (pthread_self(slot, task), 0, 0, 0);
    (search.interpreter, search.has_several) =
        (0, (read_user(slot, newest.wrapping_add(layout.interpreter_next.into())) != 0).into());
    if search.has_several != 0 {
        find_own_stack(slot);
    } else if let Some(known) = entry(PYTHON_THREADS.get_ptr_mut(key))
        && try_state(slot, *known) != 0
        && load(&search.found) != 0
    {
        return 1;
    }
    (search.interpreter, search.next, search.has_state) = (newest, 0, 0);
    if (0..ROUND).all(|_| search_round(slot) != 0) {
        walk.verdict = verdict::TOO_MANY_THREADS;
    } else if walk.verdict == verdict::COMPLETE && search.has_state == 0 {
        walk.verdict = verdict::UNKNOWN_THREAD;
    } else if search.found != 0 && search.has_several == 0 {
        let _ = PYTHON_THREADS.insert(key, search.last, 0);
    }
    (walk.verdict == verdict::COMPLETE).into()
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn find_own_stack(slot: u32) -> u32 {
    let (Some(walk), Some(work)) = (Walk::get(slot), Work::get(slot)) else { return 0 };
    let (search, sp) = (&mut walk.state.search, work.sample.registers.sp);
    let ends = [search.pthread_self, work.sample.task.start_stack];
    search.stack_start = sp;
    search.stack_end = ends.into_iter().find(|end| end.wrapping_sub(sp) <= STACK_SIZE).unwrap_or(0);
    1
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
    let (layout, search) = (walk.attachment.layout::<Layout>(), &mut walk.state.search);
    let is_read = if search.next != 0 {
        try_state(slot, search.next) != 0
    } else if search.interpreter != 0 {
        let [threads, next] = [layout.interpreter_threads, layout.interpreter_next].map(u64::from);
        let interpreter = search.interpreter;
        read_words(slot, core::slice::from_mut(&mut search.next), interpreter.wrapping_add(threads))
            && read_words(slot, core::slice::from_mut(&mut search.interpreter), interpreter.wrapping_add(next))
    } else {
        return 0;
    };
    if !is_read {
        walk.verdict = verdict::UNREADABLE;
    }
    u32::from(is_read && (search.found == 0 || search.has_several != 0))
}

/// Notes the state's chain if it is the thread's and has one. It returns 0 if the state can't be read.
#[inline(always)]
fn try_state(slot: u32, address: u64) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let (layout, object, search) = (walk.attachment.layout::<Layout>(), &mut walk.state.object, &mut walk.state.search);
    if !object.read(slot, address, usize::from(layout.thread_id) + 8) {
        return 0;
    }
    (search.last, search.next) = (address, object.word(layout.thread_next));
    let c_frame = object.word(layout.thread_frame);
    let has_c_frame = matches!(layout.linkage, linkage::C_FRAMES | linkage::C_FRAME_AND_SHIMS);
    // Before 3.13, any thread that enters a subinterpreter borrows the state of the one that created it. The main
    // interpreter is the last in the list.
    let is_own = if search.interpreter != 0 && has_c_frame && search.stack_end != 0 {
        (search.stack_start..search.stack_end).contains(&c_frame)
    } else {
        object.word(layout.thread_id) == search.pthread_self
    };
    if !is_own {
        return 1;
    }
    search.has_state = 1;
    let frame = match layout.linkage {
        _ if !has_c_frame => Some(c_frame),
        other => read_word(slot, c_frame.wrapping_add(if other == linkage::C_FRAMES { C_FRAME_CURRENT } else { 0 })),
    };
    let Some(frame) = frame else { return 0 };
    if let Some(free) = search.chains.get_mut(load(&search.found) as usize).filter(|_| frame != 0) {
        (*free, search.found) = (Chain { frame, c_frame }, search.found + 1);
    }
    1
}
