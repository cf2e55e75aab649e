//! Walks the sampled thread's CPython frames. The thread stands still meanwhile, so it needs neither the GIL nor a lock.
//!
//! A frame costs two reads, its own and its code object's, and one in a recursion.

mod code;
mod state;
mod thread;

use profiler_common::interpreter::{kind, verdict};
use profiler_common::python::{Layout, linkage};

use self::state::{C_FRAME_CURRENT, Walk};
use super::object::read_words;
use super::walk::{ROUND, frame_loop};
use crate::memory::read_user;

/// `owner` is at least this in the shim that an evaluation loop keeps on the native stack.
const OWNED_BY_LOOP: u8 = 3;
/// From 3.14, a frame's reference to its code has a tag in its lowest bits.
const TAG_BITS: u64 = 3;
/// In 3.10, the offset of `f_stackdepth`, which is -1 while the frame runs.
const STACK_DEPTH: u8 = 80;
/// The offset of `_PyCodeArray.entries`.
const COPIES_ENTRIES: u64 = 8;

/// Fills in the walk's steps and its verdict.
#[inline(always)]
pub fn walk(slot: u32) {
    if thread::find_thread(slot) == 0 || next_chain(slot) == 0 {
        return;
    }
    walk_frames(slot);
    enter_cut_run(slot);
}

frame_loop!(walk_frames, python_round, python_frame);

/// Where the walk was cut in the middle of a run, finds the entry of that run.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn enter_cut_run(slot: u32) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    if walk.verdict != verdict::TOO_DEEP || walk.state.is_open == 0 {
        return 0;
    }
    if walk.attachment.layout::<Layout>().linkage == linkage::C_FRAMES {
        walk.push_entry(walk.state.c_frame);
        return 1;
    }
    (0..ROUND).any(|_| pass_frames(slot) == 0).into()
}

/// Passes some frames on the way to a shim. It returns 0 when there is no more to do.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn pass_frames(slot: u32) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let (layout, state) = (walk.attachment.layout::<Layout>(), &mut walk.state);
    for _ in 0..ROUND {
        if !state.object.read(slot, state.frame, layout.frame_size.into()) {
            return 0;
        }
        if state.object.byte(layout.frame_owner) >= OWNED_BY_LOOP {
            walk.push_entry(walk.state.frame);
            return 0;
        }
        state.frame = state.object.word(layout.frame_previous);
    }
    1
}

/// Moves to the frames of the thread's next state. It returns 0 if there is none.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn next_chain(slot: u32) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let Some((chain, is_first)) = walk.state.search.take() else { return 0 };
    (walk.state.frame, walk.state.c_frame, walk.state.is_open) = (chain.frame, chain.c_frame, 0);
    if is_first {
        (walk.state.code.address, walk.state.code.file) = (u64::MAX, [0; 2]);
    } else if walk.attachment.layout::<Layout>().linkage >= linkage::C_FRAMES {
        walk.push(kind::NEXT_CHAIN, 0, 0);
    }
    if walk.attachment.layout::<Layout>().linkage == linkage::C_FRAMES {
        let outer = read_user(slot, walk.state.c_frame.wrapping_add(C_FRAME_CURRENT + 8));
        read_words(slot, &mut walk.state.outer, outer.wrapping_add(C_FRAME_CURRENT));
        walk.state.outer_c_frame = outer;
    }
    1
}

/// Takes one frame. It returns 0 when the verdict is in.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn python_frame(slot: u32) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    if !walk.make_room(slot) {
        return 0;
    }
    let (layout, state) = (walk.attachment.layout::<Layout>(), &mut walk.state);
    let frame = state.frame;
    if !state.object.read(slot, frame, layout.frame_size.into()) {
        return walk.end(verdict::BAD_FRAME);
    }
    state.frame = state.object.word(layout.frame_previous);
    let is_frame_object = layout.linkage < linkage::C_FRAMES;
    if layout.linkage == linkage::SHIMS_AND_BASE && state.frame == 0 {
        // It is the sentinel.
    } else if !is_frame_object && state.object.byte(layout.frame_owner) >= OWNED_BY_LOOP {
        state.is_open = 0;
        walk.push_entry(frame);
    } else {
        let code = state.object.word(layout.frame_code) & !TAG_BITS;
        if code != state.code.address && code::python_identify(slot, code) == 0 {
            return walk.end(verdict::BAD_FRAME);
        } else if is_frame_object {
            if !push_frame_object(walk) {
                return walk.end(verdict::BAD_FRAME);
            }
        } else if push_call(slot) == 0 {
            return walk.end(verdict::BAD_FRAME);
        }
    }
    if walk.state.frame != 0 {
        return 1;
    }
    if walk.state.is_open != 0 { walk.end(verdict::BAD_FRAME) } else { next_chain(slot) }
}

/// Before 3.11: sends the frame that was read, and its loop.
///
/// While `throw` passes through a suspended generator, that ends the list, and the thrower is in none. It returns false then.
#[inline(always)]
fn push_frame_object(walk: &mut Walk) -> bool {
    let (layout, frame) = (walk.attachment.layout::<Layout>(), &walk.state.object);
    let (last, state) = (frame.int(layout.frame_instruction) as i32, frame.byte(layout.frame_owner) as i8);
    // 3.10 counts instructions, and the versions before it bytes.
    let (position, has_loop) =
        if layout.linkage == linkage::STARTED_FRAMES { (last, state >= 0) } else { (last >> 1, state != 0) };
    let is_suspended = !has_loop || layout.linkage == linkage::STARTED_FRAMES && frame.int(STACK_DEPTH) as i32 >= 0;
    walk.push(kind::CALL, walk.state.code.id, position);
    if has_loop {
        walk.push_loop();
    }
    !is_suspended || walk.state.frame != 0
}

/// Sends the frame that was read, and in 3.11 its entry if it is its loop's outermost. It returns 0 for a bad frame.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn push_call(slot: u32) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let (layout, state) = (walk.attachment.layout::<Layout>(), &mut walk.state);
    let mut bytecode = state.code.address + u64::from(layout.code_bytecode);
    let copy = if layout.frame_copy == 0 { 0 } else { state.object.int(layout.frame_copy) };
    if copy != 0 {
        let copies = state.code.object.word(layout.code_copies);
        bytecode = read_user(slot, copies.wrapping_add(COPIES_ENTRIES + 8 * u64::from(copy)));
    }
    let position = state.object.word(layout.frame_instruction).wrapping_sub(bytecode) as i64 >> 1;
    // Before 3.13 a frame points at the instruction before its next, so a new one is at -1.
    if position.wrapping_add(1) as u64 > code::size(&state.code.object, layout) {
        return 0;
    }
    let (code, is_outermost) = (state.code.id, layout.linkage == linkage::C_FRAMES && state.frame == state.outer[0]);
    state.is_open = u64::from(!is_outermost);
    walk.push(kind::CALL, code, position as i32);
    // `is_entry` won't do for this: a generator keeps it while `throw` lends it to the thrower's loop.
    if is_outermost {
        walk.push_entry(walk.state.c_frame);
        let state = &mut walk.state;
        (state.c_frame, state.outer_c_frame) = (state.outer_c_frame, state.outer[1]);
        if state.frame != 0 {
            read_words(slot, &mut state.outer, state.outer_c_frame.wrapping_add(C_FRAME_CURRENT));
        }
    }
    1
}
