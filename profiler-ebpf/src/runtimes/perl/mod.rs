//! Walks the sampled thread's Perl contexts, as `caller` does. They are a list of stacks, each an array.

mod code;
mod state;

use profiler_common::interpreter::{NO_POSITION, kind, verdict};
use profiler_common::perl::{Layout, build, code_kind};

use self::state::Walk;
use super::object::read_word;
use super::thread_local::{glibc_specific, musl_specific};
use super::walk::frame_loop;
use crate::arch;
use crate::maps::load;
use crate::memory::read_user;
use crate::work::Work;

/// The fields of `PERL_SI`.
const STACK_CONTEXTS: u8 = 8;
const STACK_PREVIOUS: u8 = 16;
const STACK_TOP: u8 = 32;
const STACK_TOP_CALL: u8 = 40;
const STACK_TYPE: u8 = 44;
/// `PERLSI_MAIN`: the type of the outermost.
const MAIN_STACK: u32 = 1;
/// The size of `PERL_CONTEXT`, and its fields after the first byte, which is its type.
const CONTEXT_SIZE: u64 = 104;
const CONTEXT_OLD_STATEMENT: u64 = 16;
const CONTEXT_RETURN: u64 = 48;
const CONTEXT_SUB: u64 = 72;
/// The lowest bits of its type. A sort block's is `NULL`.
const TYPE: u8 = 0xf;
const NULL: u8 = 0;
const BLOCK: u8 = 2;
const SUB: u8 = 9;
const FORMAT: u8 = 10;
const EVAL: u8 = 11;
const DEFER: u8 = 13;
/// The higher bits, for a sub and for an eval.
const MULTICALL: u8 = 0x10;
const SUB_RE_FAKE: u8 = 0x80;
const REAL: u8 = 0x20;
const EVAL_BLOCK: u8 = 0x40;
/// `COP.cop_line`.
const STATEMENT_LINE: u64 = 36;
/// `PTHREAD_KEYS_MAX`.
const MAX_KEYS: u32 = 1024;

/// Fills in the walk's steps and its verdict.
#[inline(always)]
pub fn walk(slot: u32) {
    if perl_find_thread(slot) != 0 {
        walk_contexts(slot);
    }
}

frame_loop!(walk_contexts, perl_round, perl_context);

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn perl_find_thread(slot: u32) -> u32 {
    let (Some(walk), Some(work)) = (Walk::get(slot), Work::get(slot)) else { return 0 };
    let (layout, address, task) = (walk.attachment.layout::<Layout>(), walk.attachment.address, &work.sample.task);
    let key = || read_user(slot, address) as u32 % MAX_KEYS;
    let variables = match layout.build {
        build::GLOBALS => address,
        build::MULTIPLICITY => read_user(slot, address),
        build::GLIBC_THREADS => glibc_specific(slot, key()),
        _ => musl_specific(slot, key()),
    };
    if !arch::is_pointer(variables) {
        return walk.end(verdict::UNKNOWN_THREAD);
    }
    let (has_threads, is_main_thread) = (layout.build >= build::GLIBC_THREADS, task.tid == task.pid);
    walk.verdict = if has_threads || is_main_thread { verdict::COMPLETE } else { verdict::ANY_THREAD };
    let has_stack = perl_enter_interpreter(slot, variables) != 0;
    let is_idle = !has_stack || load(&walk.state.left) == 0 && walk.state.stack.int(STACK_TYPE) == MAIN_STACK;
    // While a thread builds or destroys another's interpreter, that one is its own.
    if is_idle && has_threads && is_main_thread {
        let first = read_user(slot, address.wrapping_add_signed(layout.first_interpreter.into()));
        if first != variables {
            walk.verdict = verdict::ANY_THREAD;
            return perl_enter_interpreter(slot, first);
        }
    }
    has_stack.into()
}

/// Starts at the innermost context of the interpreter that has these variables. It returns 0 if the verdict is in.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn perl_enter_interpreter(slot: u32, variables: u64) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let (layout, state) = (walk.attachment.layout::<Layout>(), &mut walk.state);
    state.has_calls = 0;
    state.statement = read_user(slot, variables.wrapping_add_signed(layout.statement.into()));
    match read_word(slot, variables.wrapping_add_signed(layout.stack.into())) {
        None => walk.end(verdict::UNREADABLE),
        Some(0) => walk.end(verdict::NOT_RUNNING),
        Some(stack) => perl_enter_stack(slot, stack),
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn perl_enter_stack(slot: u32, stack: u64) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    if !walk.state.stack.read(slot, stack, usize::from(STACK_TYPE) + 4) {
        return walk.end(verdict::BAD_FRAME);
    }
    (walk.state.left, walk.state.is_after_return) = (walk.state.stack.int(STACK_TOP).wrapping_add(1).into(), 0);
    1
}

/// Takes one context, or moves to the next stack. It returns 0 when the verdict is in.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn perl_context(slot: u32) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    if !walk.make_room(slot) {
        return 0;
    }
    let state = &mut walk.state;
    let is_main = state.stack.int(STACK_TYPE) == MAIN_STACK;
    let Some(index) = state.left.checked_sub(1) else {
        return if is_main { 0 } else { perl_enter_stack(slot, state.stack.word(STACK_PREVIOUS)) };
    };
    state.left = index;
    let address = state.stack.word(STACK_CONTEXTS).wrapping_add(index * CONTEXT_SIZE);
    // A context is counted before it is filled in, so one above the last call may be what an earlier call left there.
    let is_live = index < state.stack.int(STACK_TOP_CALL).wrapping_add(1).into();
    let head = walk.stack_word(slot, 0, address);
    if head == 0 && read_word(slot, address).is_none() {
        return walk.end(verdict::BAD_FRAME);
    }
    let bits = head as u8;
    match bits & TYPE {
        SUB if is_live && bits & SUB_RE_FAKE != 0 => push_block_loop(walk),
        SUB | FORMAT if is_live => perl_call(slot, address, code_kind::SUB),
        EVAL if is_live && bits & EVAL_BLOCK == 0 => {
            perl_call(slot, address, if bits & REAL != 0 { code_kind::EVAL } else { code_kind::REQUIRE })
        }
        BLOCK if is_main && index == 0 => perl_call(slot, address, code_kind::MAIN),
        NULL | DEFER => push_block_loop(walk),
        _ => 1,
    }
}

/// Sends the loop that runs a block of a sub for `sort`, `defer` or a pattern.
///
/// A call that ends such a block has nowhere to return to, as if C had made it. Its loop was this one, then.
#[inline(always)]
fn push_block_loop(walk: &mut Walk) -> u32 {
    if core::mem::take(&mut walk.state.is_after_return) == 0 {
        walk.push_loop();
    }
    1
}

/// Sends the call that a context is of, and its loop if it has one of its own. It returns 0 for a bad one.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn perl_call(slot: u32, context: u64, code_kind: i32) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let field = |offset: u64| walk.stack_word(slot, 0, context.wrapping_add(offset));
    let (statement, bits, caller) = (walk.state.statement, field(0) as u8, field(CONTEXT_OLD_STATEMENT));
    let is_multicall = bits & (TYPE | MULTICALL) == SUB | MULTICALL;
    let has_loop = code_kind == code_kind::MAIN || is_multicall || field(CONTEXT_RETURN) == 0;
    let is_known = if code_kind == code_kind::SUB {
        code::perl_identify_sub(slot, field(CONTEXT_SUB))
    } else {
        code::perl_identify_file(slot, code_kind, statement)
    };
    let state = &mut walk.state;
    let is_innermost = core::mem::replace(&mut state.has_calls, 1) == 0;
    state.statement = caller;
    // Until its first statement and after its last, a call is still at its caller's. So is one that recurses there.
    let is_at_caller = code_kind != code_kind::MAIN && statement == caller && state.code.depth <= 1;
    let is_outside = if code_kind == code_kind::SUB { is_known == 0 || state.code.depth == 0 } else { is_at_caller };
    if is_innermost && is_outside {
        return 1;
    } else if is_known == 0 {
        return walk.end(verdict::BAD_FRAME);
    }
    state.is_after_return = (has_loop && !is_multicall).into();
    let line = if is_at_caller { NO_POSITION } else { read_user(slot, statement.wrapping_add(STATEMENT_LINE)) as i32 };
    walk.push(kind::CALL, walk.state.code.id, line);
    if has_loop {
        walk.push_loop();
    }
    1
}
