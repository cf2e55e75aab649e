//! Gives each code object an id, and sends what its names need at the instant of the first sample that has it.
//!
//! By the time that the daemon could read the object, it may have been freed, or its process may have gone.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::python::{LINE_TABLE_PIECE, Layout, MAX_LINE_TABLE, MAX_TEXT, Piece, role};
use profiler_common::slot::CRASHING;

use super::state::Walk;
use crate::maps::{entry, load};
use crate::memory::{read_user, read_user_into};
use crate::work::Work;

/// Code is defined again every 2^34 ns, or 17 s, so that the daemon may forget what is not in use.
const EPOCH_BITS: u32 = 34;
const SETS: u32 = 2048;
const PIECE: u64 = LINE_TABLE_PIECE as u64;
/// The size of an instruction, which is the `tp_itemsize` of code objects.
const CODE_UNIT: u64 = 2;
/// The bits of a string's state, from the lowest of `kind`.
const KIND: u8 = 7;
const COMPACT: u8 = 8;
const ASCII: u8 = 16;
/// So many words at the end of a text go into its digest.
const DIGEST_WORDS: usize = 16;

/// Marks of the code that has been defined, two to a set with the newer first.
#[map]
static PYTHON_DEFINED: Array<[u64; 2]> = Array::with_max_entries(SETS, 0);

#[inline(always)]
fn mix(digest: u64, word: u64) -> u64 {
    let product = (digest ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ product >> 32
}

/// Forgets the last walk's objects.
#[inline(always)]
pub fn begin(slot: u32) {
    let (Some(walk), Some(work)) = (Walk::get(slot), Work::get(slot)) else { return };
    let (code, task) = (&mut walk.state.code, &work.sample.task);
    (code.address, code.file) = (u64::MAX, [0; 2]);
    code.process = mix(mix(task.start_time, task.exec_id << 32), task.pid.into());
    // Crashes travel in another ring, so they can neither count on the samples' definitions nor stand in for them.
    code.epoch = if slot == CRASHING { work.time() } else { work.time() >> EPOCH_BITS };
}

/// Reads the code object at `address`, and defines it if need be. It returns 0 if that is no code object.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn identify(slot: u32, address: u64) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let (layout, code) = (walk.attachment.layout::<Layout>(), &mut walk.state.code);
    if !code.object.read(slot, address, layout.code_bytecode.into()) {
        return 0;
    }
    let (name, file) = (code.object.word(layout.code_name), code.object.word(layout.code_file));
    let version = if layout.code_version == 0 { 0 } else { code.object.int(layout.code_version) };
    let mut id = mix(mix(code.process, address), code.object.word(layout.object_type));
    id = mix(mix(mix(id, name), file), code.object.word(layout.code_lines));
    id = mix(id, u64::from(version) << 32 | u64::from(code.object.int(layout.code_first_line)));
    (code.address, code.id) = (address, mix(id, code.object.size(layout)));
    // Only a version tells an object from a later one whose every part has come to lie at the same address.
    if version == 0 {
        if file != code.file[0] {
            code.file = [file, digest_text(slot, find_text(slot, file))];
        }
        code.id = mix(mix(code.id, digest_text(slot, find_text(slot, name))), code.file[1]);
    }

    let mark = code.id ^ code.epoch;
    let Some(set) = entry(PYTHON_DEFINED.get_ptr_mut((code.id >> 32) as u32 % SETS)) else { return 0 };
    if set[0] == mark || set[1] == mark {
        return 1;
    }
    if is_code(slot) == 0 {
        return 0;
    }
    // The mark follows the definition, so no other CPU can send a step that overtakes it.
    if define(slot) != 0 {
        *set = [mark, set[0]];
    }
    1
}

/// Whether the object's type has the sizes of `code`. The type's name may be in a page that was never touched.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn is_code(slot: u32) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let (layout, code) = (walk.attachment.layout::<Layout>(), &mut walk.state.code);
    // `ob_size` and `tp_name` come before `tp_basicsize` and `tp_itemsize`.
    let is_read = code.other.read(slot, code.object.word(layout.object_type), usize::from(layout.object_type) + 5 * 8);
    let sizes = (code.other.after_type(layout, 2), code.other.after_type(layout, 3));
    u32::from(is_read && sizes == (layout.code_bytecode.into(), CODE_UNIT))
}

/// Reads the head of a string, and returns where its characters are, or 0.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn find_text(slot: u32, string: u64) -> u64 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let (layout, code) = (walk.attachment.layout::<Layout>(), &mut walk.state.code);
    if !code.other.read(slot, string, layout.text_ascii_size.into()) {
        return 0;
    }
    let state = code.other.byte(layout.text_state) >> (layout.text_kind_shift % 8);
    code.text_width = (state & KIND).into();
    code.text_size = code.other.size(layout).wrapping_mul(code.text_width);
    let after_head = string + u64::from(layout.text_compact_size);
    match state & (COMPACT | ASCII) {
        COMPACT => after_head,
        0 | ASCII => read_user(slot, after_head),
        _ => string + u64::from(layout.text_ascii_size),
    }
}

/// A string's own hash if it has one, as all interned names do, and otherwise a digest of its end. `text` is what
/// [`find_text`] has just returned for it.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn digest_text(slot: u32, text: u64) -> u64 {
    let Some(walk) = Walk::get(slot).filter(|_| text != 0) else { return 0 };
    let code = &mut walk.state.code;
    let hash = code.other.after_type(walk.attachment.layout::<Layout>(), 1);
    if hash != u64::MAX {
        return hash;
    }
    let size = code.text_size.min(8 * DIGEST_WORDS as u64);
    code.other.read_padded(slot, text.wrapping_add(code.text_size - size), size as usize);
    let words = (0..DIGEST_WORDS as u8).take_while(|&index| u64::from(index) * 8 < size);
    words.fold(code.text_size, |digest, index| mix(digest, code.other.word(index * 8)))
}

/// Sends the pieces of the code object. It returns 0 if there was no room for one.
#[inline(always)]
fn define(slot: u32) -> u32 {
    let Some(walk) = Walk::get(slot).filter(|walk| walk.allowance > 0) else { return 0 };
    let (layout, code) = (walk.attachment.layout::<Layout>(), &mut walk.state.code);
    if send_text(slot, role::NAME.into(), code.object.word(layout.code_name)) == 0
        || send_text(slot, role::FILE.into(), code.object.word(layout.code_file)) == 0
    {
        return 0;
    }
    let table = code.object.word(layout.code_lines);
    let size = if code.other.read(slot, table, layout.bytes_data.into()) { code.other.size(layout) } else { 0 };
    let bytes = table.wrapping_add(layout.bytes_data.into());
    let offsets = (0..MAX_LINE_TABLE as u64 / PIECE).map(|index| index * PIECE);
    (offsets.take_while(|&offset| offset < size))
        .all(|offset| send_piece(slot, role::LINES.into(), bytes + offset, (size - offset).min(PIECE), offset) != 0)
        .into()
}

#[inline(always)]
fn send_text(slot: u32, role: u32, string: u64) -> u32 {
    let text = find_text(slot, string);
    let Some(walk) = Walk::get(slot) else { return 0 };
    send_piece(slot, role, text, if text == 0 { 0 } else { walk.state.code.text_size.min(MAX_TEXT as u64) }, 0)
}

/// Sends `size` bytes from `address`, or none if they are not in memory. It returns 0 if there was no room.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn send_piece(slot: u32, role: u32, address: u64, size: u64, offset: u64) -> u32 {
    let (Some(walk), Some(work)) = (Walk::get(slot), Work::get(slot)) else { return 0 };
    let (layout, code) = (walk.attachment.layout::<Layout>(), &walk.state.code);
    let piece = Piece {
        code: code.id,
        first_line: code.object.int(layout.code_first_line) as i32,
        first_traceable: code.object.int(layout.code_first_traceable) as i32,
        role: role as u16,
        width: code.text_width as u16,
        offset: offset as u32,
    };
    // SAFETY: the payload is longer than a piece's head, and follows words, so it is aligned.
    unsafe { work.payload.as_mut_ptr().cast::<Piece>().write(piece) };
    let size = load(&(size as usize));
    let Some(bytes) = work.payload[size_of::<Piece>()..].get_mut(..size) else { return 0 };
    let size = if read_user_into(slot, bytes, address) { size } else { 0 };
    walk.define(work, size_of::<Piece>() + size).into()
}
