//! Gives each instruction sequence (iseq) and each C method an id, and defines it.

use profiler_common::definition::role;
use profiler_common::ruby::{
    BLOCK_BYTES, BLOCK_POSITIONS, C_METHOD, IMMEDIATE_POSITIONS, LINE_ENTRY, Layout, position_of,
};

use super::class;
use super::state::Walk;
use super::value::{self, ruby_id_name, ruby_read};
use crate::runtimes::definition::{Bytes, define_once};
use crate::runtimes::digest::mix;
use crate::runtimes::object::read_words;

/// `rb_iseq_t.body`, and the fields of that.
const ISEQ_BODY: u8 = 16;
const BODY_TYPE: u8 = 0;
const BODY_SIZE: u8 = 4;
const BODY_CODE: u8 = 8;
const BODY_PATH: u8 = 64;
const BODY_LABEL: u8 = 80;
const BODY_FIRST_LINE: u8 = 88;
/// `ISEQ_TYPE_EVAL`, whose code is not that of the method around it.
const TYPE_EVAL: u32 = 6;
/// Those of its `insns_info`, after the entries.
const LINES_COUNT: u8 = 16;
const LINES_INDEX: u8 = 24;
/// `vm_svar.cref_or_me`, which stands for the method entry once a method has set `$~`.
const SVAR_ENTRY: u8 = 8;
/// The fields of `rb_callable_method_entry_t`.
const ENTRY_DEFINITION: u8 = 16;
const ENTRY_OWNER: u8 = 32;
/// `rb_method_definition_t.original_id`, which `method_serial` follows.
const DEFINITION_ID: u64 = 32;

/// Gives a frame's code an id, and defines it if need be. `iseq` is 0 for a C method. It returns 0 if there is no such code.
///
/// A method's serial number tells it from all others, so its iseq is read only to define it.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn ruby_identify(slot: u32, iseq: u64, entry: u64, is_method: u32) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let is_in_method = read_method(slot, walk, entry);
    if if is_method != 0 { !is_in_method } else { ruby_read_body(slot, iseq) == 0 } {
        return 0;
    }
    let code = &walk.state.code;
    let mut id = mix(mix(mix(walk.process, code.owner), code.method[1]), iseq);
    if is_method == 0 {
        let body = &code.body;
        id = mix(mix(id, body.word(BODY_CODE)), body.word(BODY_TYPE));
        id = mix(mix(mix(id, body.word(BODY_LABEL)), body.word(BODY_PATH)), body.int(BODY_FIRST_LINE).into());
        // Without a serial number, only its texts tell it from later code whose every part lies at the same address.
        if !is_in_method || body.int(BODY_TYPE) == TYPE_EVAL {
            id = mix(id, ruby_digest(slot));
        }
    }
    walk.state.code.id = id;
    define_once(walk, id, || if iseq == 0 || ruby_read_body(slot, iseq) != 0 { define(slot, iseq != 0) } else { 0 });
    1
}

/// Reads an iseq's body. It returns 0 if that is no iseq.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn ruby_read_body(slot: u32, iseq: u64) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let size = usize::from(walk.attachment.layout::<Layout>().body_lines) + usize::from(LINES_INDEX) + 8;
    (value::read_as(slot, walk, iseq, value::ISEQ).is_some()
        && walk.state.code.body.read(slot, walk.scratch.word(ISEQ_BODY), size))
    .into()
}

/// Notes the method that `entry` is of, if it is a method entry.
#[inline(always)]
fn read_method(slot: u32, walk: &mut Walk, entry: u64) -> bool {
    (walk.state.code.owner, walk.state.code.method) = (0, [0; 2]);
    if ruby_read(slot, entry) == 0
        || value::type_of(walk) == value::SVAR && ruby_read(slot, walk.scratch.word(SVAR_ENTRY)) == 0
        || value::type_of(walk) != value::METHOD_ENTRY
    {
        return false;
    }
    walk.state.code.owner = walk.scratch.word(ENTRY_OWNER);
    read_words(slot, &mut walk.state.code.method, walk.scratch.word(ENTRY_DEFINITION).wrapping_add(DEFINITION_ID))
}

/// The string that is the iseq's path. It is alone, or the first of an array with the real path.
#[inline(always)]
fn path(slot: u32, walk: &Walk) -> u64 {
    let path = walk.state.code.body.word(BODY_PATH);
    Some(value::element(slot, walk, path, 0)).filter(|&first| first != 0).unwrap_or(path)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn ruby_digest(slot: u32) -> u64 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let label = value::text(slot, walk, walk.state.code.body.word(BODY_LABEL)).digest(slot);
    mix(label, value::text(slot, walk, path(slot, walk)).digest(slot))
}

/// Sends the pieces of the code. It returns 0 if there was no room for one.
///
/// Linux 6.1 lets calls nest 8 deep. From the walker down to a hidden page, that leaves none for this.
#[inline(always)]
fn define(slot: u32, has_iseq: bool) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let (code, body) = (&walk.state.code, &walk.state.code.body);
    walk.piece.detail = if has_iseq { body.int(BODY_TYPE) as i32 } else { C_METHOD };
    walk.piece.first_line = position_of(body.word(BODY_CODE));
    let name = if has_iseq { body.word(BODY_LABEL) } else { ruby_id_name(slot, code.method[0]) };
    if !value::text(slot, walk, name).send_text(slot, role::NAME)
        || !value::text(slot, walk, class::ruby_class_name(slot, code.owner)).send_text(slot, role::SCOPE)
    {
        return 0;
    } else if !has_iseq {
        return 1;
    }
    let lines = walk.attachment.layout::<Layout>().body_lines;
    let size = u64::from(body.int(lines.wrapping_add(LINES_COUNT))) * LINE_ENTRY as u64;
    let index = Bytes { address: body.word(lines.wrapping_add(LINES_INDEX)), size: index_size(body.int(BODY_SIZE)) };
    (value::text(slot, walk, path(slot, walk)).send_text(slot, role::FILE)
        && Bytes { address: body.word(lines), size }.send_table(slot, role::LINES)
        && index.send_table(slot, role::LINE_INDEX))
    .into()
}

/// The bytes of the `succ_index_table` of an iseq that has this many words.
#[inline(always)]
fn index_size(words: u32) -> u64 {
    let (immediate, rest) =
        ((words as usize).min(IMMEDIATE_POSITIONS), (words as usize).saturating_sub(IMMEDIATE_POSITIONS));
    (immediate.div_ceil(9) * 8 + rest.div_ceil(BLOCK_POSITIONS) * BLOCK_BYTES) as u64
}
