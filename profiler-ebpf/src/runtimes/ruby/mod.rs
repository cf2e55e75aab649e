//! Walks the sampled thread's Ruby frames, which are an array at the end of its fiber's VM stack.

mod class;
mod code;
mod state;
mod value;

use profiler_common::interpreter::{NO_POSITION, kind, verdict};
use profiler_common::ruby::{Layout, position_of};

use self::state::Walk;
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
const FRAME_PC: u64 = 0;
const FRAME_ISEQ: u64 = 16;
const FRAME_ENVIRONMENT: u64 = 32;
/// The windows by which the two ends of the stack are read.
const FRAMES: usize = 0;
const ENVIRONMENTS: usize = 1;

/// The bits of an environment's flags, which are a Fixnum.
const LOCAL: u64 = 0x2;
const FINISH: u64 = 0x20;
const C_FRAME: u64 = 0x80;
const MAGIC: u64 = 0x7fff_0001;
const MAGIC_METHOD: u64 = 0x1111_0001;
const MAGIC_CFUNC: u64 = 0x5555_0001;
const MAGIC_DUMMY: u64 = 0x7999_0001;
/// The lowest bits of the pointer to an outer environment are a tag.
const TAG_BITS: u64 = 3;
/// Blocks that are nested deeper in their method are not named after its class.
const MAX_NESTING: u32 = 16;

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
    let (frame, size) = (walk.state.next, u64::from(walk.attachment.layout::<Layout>().frame_size));
    walk.state.next += size;
    let field = |offset: u64| walk.stack_word(slot, FRAMES, frame.wrapping_add(offset));
    let (pc, iseq, environment) = (field(FRAME_PC), field(FRAME_ISEQ), field(FRAME_ENVIRONMENT));
    // YJIT stores the program counter only before a call. It sets `jit_return` in the frames that it runs.
    let is_compiled = field(size.wrapping_sub(8)) != 0;
    let flags = walk.stack_word(slot, ENVIRONMENTS, environment);
    let is_c_method = flags & MAGIC == MAGIC_CFUNC;
    if flags & 1 == 0 {
        return walk.end(verdict::BAD_FRAME);
    } else if !is_c_method && (flags & C_FRAME != 0 || flags & MAGIC == MAGIC_DUMMY || pc == 0 && !is_compiled) {
        return 1;
    }
    let (iseq, is_method) = (if is_c_method { 0 } else { iseq }, is_c_method || flags & MAGIC == MAGIC_METHOD);
    if code::ruby_identify(slot, iseq, ruby_local_entry(slot, environment), is_method.into()) == 0 {
        return walk.end(verdict::BAD_FRAME);
    }
    let has_position = !(is_c_method || is_compiled && frame == walk.state.first);
    walk.push(kind::CALL, walk.state.code.id, if has_position { position_of(pc) } else { NO_POSITION });
    if flags & FINISH != 0 && !is_c_method {
        walk.push_loop();
    }
    1
}

/// The method entry of the outermost environment. For a block, that is the one of the method in which it is written.
///
/// An environment's address is that of its flags. The pointer to the next outer one comes before, and then the entry.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn ruby_local_entry(slot: u32, mut environment: u64) -> u64 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    for _ in 0..MAX_NESTING {
        let word = |back: u64| walk.stack_word(slot, ENVIRONMENTS, environment.wrapping_sub(8 * back));
        if word(0) & LOCAL != 0 {
            return word(2);
        }
        environment = word(1) & !TAG_BITS;
        if environment == 0 {
            break;
        }
    }
    0
}
