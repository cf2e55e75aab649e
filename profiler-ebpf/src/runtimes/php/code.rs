//! Gives each function an id, and defines it.
//!
//! PHP frees its functions after each request, and the next one's come to lie in their places. So an id is made from
//! names and lines, never from addresses. It also holds for every worker of a pool.

use profiler_common::Task;
use profiler_common::definition::role;
use profiler_common::php::{Layout, code_kind};

use super::state::{Code, Walk};
use crate::memory::read_user;
use crate::runtimes::definition::{Bytes, define_once};
use crate::runtimes::digest::mix;
use crate::runtimes::object::read_words;

/// The fields that every `zend_function` has.
const FUNCTION_TYPE: u8 = 0;
const FUNCTION_NAME: u8 = 8;
const FUNCTION_SCOPE: u8 = 16;
const FUNCTION_ARGUMENTS: u8 = 40;
/// The values of its type.
const INTERNAL_FUNCTION: u8 = 1;
const USER_FUNCTION: u8 = 2;
const EVAL_CODE: u8 = 4;
/// `zend_class_entry.name`.
const CLASS_NAME: u64 = 8;
/// `zend_string.h`, which the length and the bytes follow.
const STRING_HASH: u64 = 8;
const STRING_BYTES: u64 = 24;
const OPLINE_SIZE: u64 = 32;

impl Code {
    /// Forgets the last walk's functions.
    #[inline(always)]
    pub fn begin(&mut self, task: &Task) {
        self.family = mix(mix(mix(0, task.start_stack), task.cgroup), task.uid.into());
        (self.class, self.file) = ([0; 2], [0; 2]);
    }

    /// Whether it is `zend_fiber_function`, which has nothing but its type.
    #[inline(always)]
    pub fn is_fiber_bottom(&self) -> bool {
        self.kind == code_kind::INTERNAL
            && self.function.word(FUNCTION_NAME) | self.function.word(FUNCTION_ARGUMENTS) == 0
    }

    /// Whether one of its instructions is at `opline`.
    #[inline(always)]
    pub fn has_opline(&self, layout: &Layout, opline: u64) -> bool {
        let offset = opline.wrapping_sub(self.function.word(layout.function_code));
        offset.is_multiple_of(OPLINE_SIZE) && offset / OPLINE_SIZE < self.function.int(layout.function_length).into()
    }

    #[inline(always)]
    fn path(&self, layout: &Layout) -> u64 {
        if self.kind == code_kind::INTERNAL { 0 } else { self.function.word(layout.function_file) }
    }
}

/// Reads the function at `address`, and defines it if need be. It returns 0 if that is no function.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn php_identify(slot: u32, address: u64, is_outermost: u32) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let (layout, code) = (walk.attachment.layout::<Layout>(), &mut walk.state.code);
    // An internal function is shorter, and may be the last thing in its page.
    let is_whole = code.function.read(slot, address, usize::from(layout.function_file) + 16);
    if !is_whole && !code.function.read(slot, address, usize::from(FUNCTION_ARGUMENTS) + 8) {
        return 0;
    }
    let name = code.function.word(FUNCTION_NAME);
    code.kind = match code.function.byte(FUNCTION_TYPE) {
        INTERNAL_FUNCTION => code_kind::INTERNAL,
        _ if !is_whole => return 0,
        USER_FUNCTION if name != 0 => code_kind::FUNCTION,
        USER_FUNCTION if is_outermost != 0 => code_kind::MAIN,
        USER_FUNCTION => code_kind::INCLUDE,
        EVAL_CODE => code_kind::EVAL,
        _ => return 0,
    };
    let (class, file) = (code.function.word(FUNCTION_SCOPE), code.path(layout));
    if class != code.class[0] {
        code.class = [class, php_digest(slot, class_name(slot, class))];
    }
    if file != code.file[0] {
        code.file = [file, php_digest(slot, file)];
    }
    code.id = mix(mix(mix(mix(code.family, code.kind as u64), php_digest(slot, name)), code.class[1]), code.file[1]);
    // Names as alike as `Ez` and `FY` have the same hash, but hardly the same first and last lines.
    if code.kind != code_kind::INTERNAL {
        code.id = mix(code.id, code.function.word(layout.function_file.wrapping_add(8)));
    }
    let id = code.id;
    define_once(walk, id, || php_define(slot));
    1
}

#[inline(always)]
fn class_name(slot: u32, class: u64) -> u64 {
    if class == 0 { 0 } else { read_user(slot, class.wrapping_add(CLASS_NAME)) }
}

/// A string's own hash, or 0 if it has none, and its bytes.
#[inline(always)]
fn text(slot: u32, string: u64) -> (u64, Bytes) {
    let mut head = [0; 2];
    let is_read = string != 0 && read_words(slot, &mut head, string.wrapping_add(STRING_HASH));
    (head[0], if is_read { Bytes { address: string + STRING_BYTES, size: head[1] } } else { Bytes::default() })
}

/// A string's own hash and its length. One that is not interned may have no hash yet, and then its end counts.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn php_digest(slot: u32, string: u64) -> u64 {
    let (hash, text) = text(slot, string);
    if hash != 0 { mix(hash, text.size) } else { text.digest(slot) }
}

/// Sends the pieces of the function. It returns 0 if there was no room for one.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn php_define(slot: u32) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let code = &walk.state.code;
    walk.piece.detail = code.kind;
    let send = |string, role| text(slot, string).1.send_text(slot, role);
    (send(code.function.word(FUNCTION_NAME), role::NAME)
        && send(class_name(slot, code.function.word(FUNCTION_SCOPE)), role::SCOPE)
        && send(code.path(walk.attachment.layout()), role::FILE))
    .into()
}
