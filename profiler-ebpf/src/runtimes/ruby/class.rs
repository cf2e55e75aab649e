//! Finds the name of the class that has a method.

use profiler_common::ruby::{Layout, class_format};

use super::state::Walk;
use super::value::{self, ruby_read};
use crate::memory::read_user;
use crate::runtimes::object::read_words;

/// The most instance variables of a class that are searched, from the newest.
const MAX_VARIABLES: u64 = 256;
/// The bits of an ID that say what it names, and their value for a local. Ruby's own variables have such names.
const ID_SCOPE: u64 = 0xf;
const ID_LOCAL: u64 = 0x1;

/// In 3.1: `RClass.ptr`, its `iv_tbl`, and the `entries_bound` and `entries` of that.
const CLASS_EXTENSION: u8 = 24;
const EXTENSION_TABLE: u64 = 8;
const TABLE_BOUND: u64 = 40;
const TABLE_ENTRIES: u64 = 48;
/// The hash of an entry that has been deleted.
const DELETED: u64 = u64::MAX;
/// In 3.2: the class's `iv_ptr`, `rb_thread_t.vm`, and its `shape_list`.
const CLASS_VARIABLES: u8 = 32;
const THREAD_VM: u64 = 32;
const VM_SHAPES: u64 = 376;

/// The string that names `class`, or 0. For a singleton class it is that of its object, which sets the piece's format.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn ruby_class_name(slot: u32, class: u64) -> u64 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let layout = walk.attachment.layout::<Layout>();
    let mut class = ruby_read(slot, class);
    if class != 0 && value::type_of(walk) == value::CLASS && walk.scratch.int(0) & layout.singleton_flag != 0 {
        class = ruby_read(slot, property(slot, walk, class, layout.class_attached, value::CLASS));
        if let Some(walk) = Walk::get(slot) {
            walk.piece.format = 1;
        }
    }
    let is_class = class != 0 && matches!(value::type_of(walk), value::CLASS | value::MODULE);
    if is_class { property(slot, walk, class, layout.class_path, value::STRING) } else { 0 }
}

/// A field of the class that was read last, or where it has none, the hidden variable that has the type `wanted`.
#[inline(always)]
fn property(slot: u32, walk: &Walk, class: u64, field: u8, wanted: u32) -> u64 {
    if walk.attachment.layout::<Layout>().class_format == class_format::FIELDS {
        read_user(slot, class + u64::from(field))
    } else {
        hidden_variable(slot, wanted)
    }
}

/// The IDs of `__classpath__` and `__attached__` vary by run, but no other hidden variable has their types.
#[inline(always)]
fn hidden_variable(slot: u32, wanted: u32) -> u64 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let (list, values) = if walk.attachment.layout::<Layout>().class_format == class_format::TABLE {
        let table = read_user(slot, walk.scratch.word(CLASS_EXTENSION).wrapping_add(EXTENSION_TABLE));
        walk.state.cursor = if table == 0 { 0 } else { read_user(slot, table.wrapping_add(TABLE_BOUND)) };
        (read_user(slot, table.wrapping_add(TABLE_ENTRIES)), 0)
    } else {
        walk.state.cursor = walk.scratch.word(0) >> 32;
        let vm = read_user(slot, walk.state.thread.wrapping_add(THREAD_VM));
        (read_user(slot, vm.wrapping_add(VM_SHAPES)), walk.scratch.word(CLASS_VARIABLES))
    };
    for _ in 0..MAX_VARIABLES {
        let found = ruby_next_variable(slot, wanted, list, values);
        if found != 0 || walk.state.cursor == 0 {
            return found;
        }
    }
    0
}

/// Moves to the variable before, and returns its value if it is the one that is wanted. `list` has the table's entries,
/// or the shapes.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn ruby_next_variable(slot: u32, wanted: u32, list: u64, values: u64) -> u64 {
    let Some(walk) = Walk::get(slot).filter(|walk| walk.state.cursor != 0) else { return 0 };
    let cursor = &mut walk.state.cursor;
    let (id, value) = if walk.attachment.layout::<Layout>().class_format == class_format::TABLE {
        let mut entry = [0; 3];
        *cursor -= 1;
        read_words(slot, &mut entry, list.wrapping_add(cursor.wrapping_mul(24)));
        let [hash, id, value] = entry;
        (if hash == DELETED { 0 } else { id }, value)
    } else {
        let mut shape = [0; 4];
        read_words(slot, &mut shape, list.wrapping_add(cursor.wrapping_mul(32)));
        let [_, id, next_index, parent] = shape;
        *cursor = if id == 0 { 0 } else { parent >> 32 };
        let index = u64::from(next_index as u32).wrapping_sub(1);
        (id, if id & ID_SCOPE == ID_LOCAL { read_user(slot, values.wrapping_add(index.wrapping_mul(8))) } else { 0 })
    };
    if id & ID_SCOPE != ID_LOCAL || ruby_read(slot, value) == 0 {
        return 0;
    }
    let found = value::type_of(walk);
    if found == wanted || (found, wanted) == (value::MODULE, value::CLASS) { value } else { 0 }
}
