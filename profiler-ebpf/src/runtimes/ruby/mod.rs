//! Walks the sampled thread's Ruby frames, which are an array at the end of its fiber's VM stack.

mod class;
mod code;
mod value;

use profiler_common::interpreter::{NO_POSITION, kind, verdict};
use profiler_common::ruby::Layout;

use super::object::{Object, read_words};
use super::thread_local;
use super::walk::frame_loop;
use crate::arch::is_pointer;
use crate::memory::read_user;

/// The fields of `rb_execution_context_t`.
const CONTEXT_STACK: u8 = 0;
const CONTEXT_STACK_WORDS: u8 = 8;
const CONTEXT_FRAME: u8 = 16;
const CONTEXT_THREAD: u8 = 48;
/// Those of `rb_control_frame_t`.
const FRAME_PC: u8 = 0;
const FRAME_ISEQ: u8 = 16;
const FRAME_ENVIRONMENT: u8 = 32;

/// The bits of an environment's flags, which are a Fixnum.
const LOCAL: u64 = 0x2;
const FINISH: u64 = 0x20;
const C_FRAME: u64 = 0x80;
const MAGIC: u64 = 0x7fff_0001;
const MAGIC_CFUNC: u64 = 0x5555_0001;
const MAGIC_DUMMY: u64 = 0x7999_0001;
/// The lowest bits of the pointer to an outer environment are a tag.
const TAG_BITS: u64 = 3;
/// Blocks that are nested deeper in their method are not named after its class.
const MAX_NESTING: u32 = 16;

type Walk = super::walk::Walk<State>;

/// How far the walk has come.
#[repr(C)]
struct State {
    /// The `rb_thread_t`.
    thread: u64,
    /// The innermost control frame, the next, and where the last ends.
    first: u64,
    next: u64,
    end: u64,
    /// `ep[-2]` to `ep[0]`: the method entry, the outer environment and the flags.
    environment: [u64; 3],
    code: code::Code,
    /// Where the search of a class's variables is.
    cursor: u64,
    frame: Object,
}

/// Fills in the walk's steps and its verdict.
#[inline(always)]
pub fn walk(slot: u32) {
    if ruby_find_thread(slot) != 0 {
        walk_frames(slot);
    }
}

frame_loop!(walk_frames, ruby_round, ruby_frame);

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn ruby_find_thread(slot: u32) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let locals = &walk.attachment.layout::<Layout>().thread_locals;
    if thread_local::any(slot, walk.attachment.address, locals, |variable| ruby_try_context(slot, variable) != 0) {
        1
    } else {
        walk.end(verdict::UNKNOWN_THREAD)
    }
}

/// Starts at the innermost frame if `variable` is `ruby_current_ec`. A context is proven by a thread that runs it.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn ruby_try_context(slot: u32, variable: u64) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let (address, context, state) = (read_user(slot, variable), &mut walk.scratch, &mut walk.state);
    if !is_pointer(address) || !context.read(slot, address, usize::from(CONTEXT_THREAD) + 8) {
        return 0;
    }
    (state.thread, state.first) = (context.word(CONTEXT_THREAD), context.word(CONTEXT_FRAME));
    state.next = state.first;
    state.end = context.word(CONTEXT_STACK).wrapping_add(context.word(CONTEXT_STACK_WORDS).wrapping_mul(8));
    let link = state.thread.wrapping_add(walk.attachment.layout::<Layout>().thread_context.into());
    // Another variable has the thread, which points at its context in the same way. Its second word is no size.
    let has_stack = context.word(CONTEXT_STACK_WORDS) <= u32::MAX.into()
        && (context.word(CONTEXT_STACK)..=state.end).contains(&state.first);
    (has_stack && is_pointer(state.thread) && read_user(slot, link) == address).into()
}

/// Takes one frame. It returns 0 when the verdict is in.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn ruby_frame(slot: u32) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    if walk.state.next >= walk.state.end || !walk.make_room(slot) {
        return 0;
    }
    let (size, state) = (walk.attachment.layout::<Layout>().frame_size, &mut walk.state);
    let is_innermost = state.next == state.first;
    if !state.frame.read(slot, state.next, size.into())
        || !read_words(slot, &mut state.environment, state.frame.word(FRAME_ENVIRONMENT).wrapping_sub(16))
    {
        return walk.end(verdict::BAD_FRAME);
    }
    state.next += u64::from(size);
    let (pc, flags) = (state.frame.word(FRAME_PC), state.environment[2]);
    // YJIT stores the program counter only before a call. It sets `jit_return` in the frames that it runs.
    let is_compiled = state.frame.word(size.wrapping_sub(8)) != 0;
    let is_c_method = flags & MAGIC == MAGIC_CFUNC;
    if !is_c_method && (flags & C_FRAME != 0 || flags & MAGIC == MAGIC_DUMMY || pc == 0 && !is_compiled) {
        return 1;
    }
    let iseq = if is_c_method { 0 } else { state.frame.word(FRAME_ISEQ) };
    if flags & 1 == 0 || code::ruby_identify(slot, iseq, ruby_local_entry(slot)) == 0 {
        return walk.end(verdict::BAD_FRAME);
    }
    let position = match walk.state.code.position(pc) {
        _ if is_c_method || is_innermost && is_compiled => NO_POSITION,
        Some(position) => position,
        None => return walk.end(verdict::BAD_FRAME),
    };
    walk.push(kind::CALL, walk.state.code.id, position);
    if flags & FINISH != 0 && !is_c_method {
        walk.push_loop();
    }
    1
}

/// `ep[-2]` of the frame's outermost environment. For a block, that is the one of the method in which it is written.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn ruby_local_entry(slot: u32) -> u64 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let environment = &mut walk.state.environment;
    for _ in 0..MAX_NESTING {
        let [entry, outer, flags] = *environment;
        if flags & LOCAL != 0 {
            return entry;
        } else if !read_words(slot, environment, (outer & !TAG_BITS).wrapping_sub(16)) {
            break;
        }
    }
    0
}
