//! Gives each code object an id, and defines it.

use profiler_common::definition::role;
use profiler_common::python::{HAS_LNOTAB, Layout, linkage};

use super::state::Walk;
use crate::memory::read_user;
use crate::runtimes::definition::{Bytes, define_once};
use crate::runtimes::digest::mix;
use crate::runtimes::object::Object;

/// The size of an instruction, which from 3.11 is the `tp_itemsize` of code objects.
const CODE_UNIT: u64 = 2;
/// The bits of a string's state, from the lowest of `kind`.
const KIND: u8 = 7;
const COMPACT: u8 = 8;
const ASCII: u8 = 16;

/// The `index`th word after an object's type.
#[inline(always)]
fn after_type(object: &Object, layout: &Layout, index: u8) -> u64 {
    object.word(layout.object_type.wrapping_add(8 + 8 * index))
}

/// The number of items in an object: instructions, bytes or characters.
#[inline(always)]
pub fn size(object: &Object, layout: &Layout) -> u64 {
    after_type(object, layout, 0)
}

/// Reads the code object at `address`, and defines it if need be. It returns 0 if that is no code object.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn python_identify(slot: u32, address: u64) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let (layout, code) = (walk.attachment.layout::<Layout>(), &mut walk.state.code);
    if !code.object.read(slot, address, layout.code_bytecode.into()) {
        return 0;
    }
    let (name, file) = (code.object.word(layout.code_name), code.object.word(layout.code_file));
    let version = if layout.code_version == 0 { 0 } else { code.object.int(layout.code_version) };
    let mut id = mix(mix(walk.process, address), code.object.word(layout.object_type));
    id = mix(mix(mix(id, name), file), code.object.word(layout.code_lines));
    id = mix(id, u64::from(version) << 32 | u64::from(code.object.int(layout.code_first_line)));
    (code.address, code.id) = (address, mix(id, size(&code.object, layout)));
    // Only a version tells an object from a later one whose every part has come to lie at the same address.
    if version == 0 {
        if file != code.file[0] {
            code.file = [file, python_digest(slot, file)];
        }
        code.id = mix(mix(code.id, python_digest(slot, name)), code.file[1]);
    }
    let (id, mut is_code) = (code.id, 1);
    define_once(walk, id, || {
        is_code = python_is_code(slot);
        if is_code != 0 { define(slot) } else { 0 }
    });
    is_code
}

/// Whether the object's type has the sizes of `code`. The type's name may be in a page that was never touched.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn python_is_code(slot: u32) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let (layout, class) = (walk.attachment.layout::<Layout>(), &mut walk.scratch);
    // `ob_size` and `tp_name` come before `tp_basicsize` and `tp_itemsize`.
    let is_read =
        class.read(slot, walk.state.code.object.word(layout.object_type), usize::from(layout.object_type) + 5 * 8);
    let sizes = (after_type(class, layout, 2), after_type(class, layout, 3));
    let item = if layout.linkage < linkage::C_FRAMES { 0 } else { CODE_UNIT };
    u32::from(is_read && sizes == (layout.code_bytecode.into(), item))
}

/// Reads the head of a string into the scratch space, and finds its characters.
#[inline(always)]
fn find_text(slot: u32, walk: &mut Walk, string: u64) -> Bytes {
    let layout = walk.attachment.layout::<Layout>();
    if !walk.scratch.read(slot, string, layout.text_ascii_size.into()) {
        return Bytes::default();
    }
    let state = walk.scratch.byte(layout.text_state) >> (layout.text_kind_shift % 8);
    walk.piece.format = (state & KIND).into();
    let after_head = string + u64::from(layout.text_compact_size);
    let address = match state & (COMPACT | ASCII) {
        COMPACT => after_head,
        0 | ASCII => read_user(slot, after_head),
        _ => string + u64::from(layout.text_ascii_size),
    };
    Bytes { address, size: size(&walk.scratch, layout).wrapping_mul((state & KIND).into()) }
}

/// A string's own hash if it has one, as all interned names do, and otherwise a digest of its end.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn python_digest(slot: u32, string: u64) -> u64 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let text = find_text(slot, walk, string);
    let hash = after_type(&walk.scratch, walk.attachment.layout::<Layout>(), 1);
    if hash != u64::MAX && text.address != 0 { hash } else { text.digest(slot) }
}

/// Sends the pieces of the code object. It returns 0 if there was no room for one.
#[inline(always)]
fn define(slot: u32) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let (layout, code) = (walk.attachment.layout::<Layout>(), &walk.state.code.object);
    walk.piece.first_line = code.int(layout.code_first_line) as i32;
    if layout.code_first_traceable != 0 {
        walk.piece.detail = code.int(layout.code_first_traceable) as i32;
    } else if layout.linkage == linkage::EXECUTING_FRAMES {
        walk.piece.detail = HAS_LNOTAB;
    }
    if python_send_text(slot, role::NAME.into(), code.word(layout.code_name)) == 0
        || python_send_text(slot, role::FILE.into(), code.word(layout.code_file)) == 0
    {
        return 0;
    }
    let (table, head) = (code.word(layout.code_lines), &mut walk.scratch);
    let size = if head.read(slot, table, layout.bytes_data.into()) { size(head, layout) } else { 0 };
    walk.piece.format = layout.linkage.into();
    Bytes { address: table.wrapping_add(layout.bytes_data.into()), size }.send_table(slot, role::LINES).into()
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn python_send_text(slot: u32, role: u32, string: u64) -> u32 {
    Walk::get(slot).is_some_and(|walk| find_text(slot, walk, string).send_text(slot, role as u16)).into()
}
