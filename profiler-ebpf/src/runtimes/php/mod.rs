//! Walks the sampled thread's PHP frames, a list of `zend_execute_data` that starts in the executor's globals.

mod code;
mod state;

use profiler_common::interpreter::{NO_POSITION, kind, verdict};
use profiler_common::php::{Layout, code_kind};

use self::state::{MAX_DELEGATES, Walk};
use super::object::read_word;
use super::thread_local;
use super::walk::frame_loop;
use crate::arch::{is_pointer, opline_register};
use crate::maps::load;
use crate::memory::read_user;
use crate::work::Work;

/// The fields of `zend_execute_data`.
const FRAME_OPLINE: u64 = 0;
const FRAME_FUNCTION: u64 = 24;
const FRAME_THIS: u64 = 32;
const FRAME_INFO: u64 = 40;
const FRAME_PREVIOUS: u64 = 48;
/// In its call info: the type of `This`, and the flag of the frame that `execute_ex` was called for.
const IS_OBJECT: u8 = 8;
const CALL_TOP: u32 = 1 << 17;
/// `zend_op.lineno`.
const OPLINE_LINE: u64 = 24;
/// `tsrm_tls_entry.thread_id`. The thread's globals follow the entry.
const ENTRY_THREAD: u64 = 16;

/// Fills in the walk's steps and its verdict.
#[inline(always)]
pub fn walk(slot: u32) {
    if php_find_thread(slot) != 0 {
        walk_frames(slot);
    }
}

frame_loop!(walk_frames, php_round, php_frame);

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn php_find_thread(slot: u32) -> u32 {
    let (Some(walk), Some(work)) = (Walk::get(slot), Work::get(slot)) else { return 0 };
    let (layout, address, task) = (walk.attachment.layout::<Layout>(), walk.attachment.address, &work.sample.task);
    let globals = if layout.thread_locals.words == 0 {
        walk.verdict = if task.tid == task.pid { verdict::COMPLETE } else { verdict::ANY_THREAD };
        address
    } else if thread_local::any(slot, address, &layout.thread_locals, |variable| php_try_entry(slot, variable) != 0) {
        load(&walk.state.next).wrapping_add(read_user(slot, address))
    } else {
        return walk.end(verdict::UNKNOWN_THREAD);
    };
    let Some(frame) = read_word(slot, globals.wrapping_add(layout.globals_frame.into())) else {
        return walk.end(verdict::UNREADABLE);
    };
    (walk.state.first, walk.state.next, walk.state.pending) = (frame, frame, 0);
    walk.state.code.begin(task);
    1
}

/// Whether `variable` is `_tsrm_ls_cache`, whose value it leaves in `next`. An entry is proven by its thread's id.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn php_try_entry(slot: u32, variable: u64) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let entry = read_user(slot, variable);
    walk.state.next = entry;
    (is_pointer(entry) && read_user(slot, entry + ENTRY_THREAD) == thread_local::pthread_self(slot)).into()
}

/// Takes one frame. It returns 0 when the verdict is in.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn php_frame(slot: u32) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let delegate = walk.state.delegates.get(load(&walk.state.pending).wrapping_sub(1) as usize).copied();
    let address = delegate.unwrap_or(walk.state.next);
    if address == 0 || !walk.make_room(slot) {
        return 0;
    }
    let field = |offset: u64| walk.stack_word(slot, 0, address.wrapping_add(offset));
    let (previous, info, this) = (field(FRAME_PREVIOUS), field(FRAME_INFO) as u32, field(FRAME_THIS));
    let (function, opline) = (field(FRAME_FUNCTION), field(FRAME_OPLINE));
    if function | previous == 0 && read_word(slot, address).is_none() {
        return walk.end(verdict::BAD_FRAME);
    }
    let state = &mut walk.state;
    match delegate {
        Some(_) => state.pending -= 1,
        None => state.next = previous,
    }
    if function == 0 {
        return if info as u8 == IS_OBJECT { php_find_delegates(slot, this) } else { 1 };
    }
    let is_entry = info & CALL_TOP != 0 && delegate.is_none();
    if code::php_identify(slot, function, (state.next == 0).into()) == 0 {
        return walk.end(verdict::BAD_FRAME);
    }
    let code = &walk.state.code;
    if code.is_fiber_bottom() {
        walk.push(kind::OTHER_STACK, 0, 0);
    } else if code.kind == code_kind::INTERNAL {
        walk.push(kind::CALL, code.id, NO_POSITION);
    } else {
        walk.push(kind::CALL, code.id, php_line(slot, opline, (address == walk.state.first).into()));
        if is_entry {
            walk.push_loop();
        }
    }
    1
}

/// The line that the frame is at. The innermost keeps its place in a register, and stores it only before a call.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn php_line(slot: u32, stored: u64, is_innermost: u32) -> i32 {
    let (Some(walk), Some(work)) = (Walk::get(slot), Work::get(slot)) else { return NO_POSITION };
    let live = if is_innermost != 0 { opline_register(&work.sample.registers) } else { 0 };
    let is_own = |opline: &u64| walk.state.code.has_opline(walk.attachment.layout(), *opline);
    let opline = [live, stored].into_iter().find(is_own);
    opline.map_or(NO_POSITION, |opline| read_user(slot, opline + OPLINE_LINE) as i32)
}

/// Lists the generators that a placeholder frame stands for: from its own, up to the one before that which runs.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn php_find_delegates(slot: u32, mut generator: u64) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    for _ in 0..MAX_DELEGATES {
        generator = php_add_delegate(slot, generator);
        if generator == 0 {
            return 1;
        }
    }
    walk.end(verdict::TOO_DEEP)
}

/// Lists a generator if it waits for another, and returns that one or 0.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn php_add_delegate(slot: u32, generator: u64) -> u64 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let (layout, state) = (walk.attachment.layout::<Layout>(), &mut walk.state);
    walk.scratch.read(slot, generator, usize::from(layout.generator_parent) + 8);
    let parent = walk.scratch.word(layout.generator_parent);
    if let Some(free) = state.delegates.get_mut(load(&state.pending) as usize).filter(|_| parent != 0) {
        (*free, state.pending) = (walk.scratch.word(layout.generator_frame), state.pending + 1);
    }
    parent
}
