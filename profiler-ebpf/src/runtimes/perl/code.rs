//! Gives each sub and each file's top level an id, and defines it.

use profiler_common::definition::role;
use profiler_common::perl::{Layout, build};

use super::state::Walk;
use crate::arch::is_pointer;
use crate::memory::{read_user, read_user_into};
use crate::runtimes::definition::{Bytes, define_once};
use crate::runtimes::digest::mix;

/// The fields of an SV's head, and some types in the lowest byte of its flags.
const HEAD_BODY: u8 = 0;
const HEAD_FLAGS: u8 = 12;
const HEAD_VALUE: u8 = 16;
const GLOB: u8 = 9;
const HASH: u8 = 12;
const CODE: u8 = 13;
const FORMAT: u8 = 14;
/// `SVf_OOK`: the hash has an `xpvhv_aux`.
const HAS_AUX: u32 = 0x0200_0000;
/// The fields of `XPVCV`.
const SUB_PACKAGE: u8 = 32;
const SUB_ROOT: u8 = 48;
const SUB_GLOB: u8 = 56;
const SUB_FILE: u8 = 64;
const SUB_SEQUENCE: u8 = 88;
const SUB_FLAGS: u8 = 92;
const SUB_DEPTH: u8 = 96;
/// Its flags: it has a name in the place of a glob, and it is in no package.
const NAMED: u32 = 0x8000;
const LEXICAL: u32 = 0x1_0000;
/// The fields of `XPVGV`.
const GLOB_NAME: u64 = 32;
const GLOB_PACKAGE: u64 = 40;
/// `XPVHV.xhv_max`, the size of that structure, and `xpvhv_aux.xhv_name_count`.
const HASH_MAX: u64 = 24;
const HASH_SIZE: u64 = 32;
const AUX_NAME_COUNT: u8 = 28;
/// `HEK.hek_key`, which follows a hash and a length. After its end come a zero and flags, of which the lowest is for UTF-8.
const KEY_BYTES: u64 = 8;
/// `COP.cop_file`. Without threads it is `cop_filegv`, a glob that is named `_<` and the path.
const STATEMENT_FILE: u64 = 48;
const GLOB_PREFIX: u64 = 2;
/// So many words of a path go into an id.
const PATH_WORDS: u8 = 31;

/// The body of an SV that has one of two types, or 0. Its head is left in the scratch space.
#[inline(always)]
fn body_of(slot: u32, walk: &mut Walk, value: u64, types: [u8; 2]) -> u64 {
    let is_read = is_pointer(value) && walk.scratch.read(slot, value, usize::from(HEAD_VALUE) + 8);
    if is_read && types.contains(&walk.scratch.byte(HEAD_FLAGS)) { walk.scratch.word(HEAD_BODY) } else { 0 }
}

/// Reads a CV, and defines it if need be. It returns 0 if that is none.
///
/// The sequence number tells it from each sub that was compiled at another time. Its closures all have its id.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn perl_identify_sub(slot: u32, sub: u64) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let (address, code) = (body_of(slot, walk, sub, [CODE, FORMAT]), &mut walk.state.code);
    if !code.body.read(slot, address, usize::from(SUB_DEPTH) + 4) {
        return 0;
    }
    let id = mix(mix(walk.process, code.body.word(SUB_ROOT)), code.body.int(SUB_SEQUENCE).into());
    let id = mix(mix(id, code.body.word(SUB_GLOB)), code.body.word(SUB_FILE));
    (code.id, code.depth) = (id, code.body.int(SUB_DEPTH).into());
    define_once(walk, id, || define_sub(slot));
    1
}

/// Sends the pieces of the sub. It returns 0 if there was no room for one.
///
/// Linux 6.1 lets calls nest 8 deep. From the walker down to a hidden page, that leaves none for this.
#[inline(always)]
fn define_sub(slot: u32) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let body = &walk.state.code.body;
    let (flags, glob, file) = (body.int(SUB_FLAGS), body.word(SUB_GLOB), body.word(SUB_FILE));
    let (name, package) = if flags & NAMED != 0 {
        (glob, body.word(SUB_PACKAGE))
    } else {
        match body_of(slot, walk, glob, [GLOB; 2]) {
            0 => (0, 0),
            glob => (read_user(slot, glob.wrapping_add(GLOB_NAME)), read_user(slot, glob.wrapping_add(GLOB_PACKAGE))),
        }
    };
    let package = if flags & LEXICAL != 0 { 0 } else { perl_package_name(slot, package) };
    (perl_send_key(slot, role::NAME.into(), name) != 0
        && perl_send_key(slot, role::SCOPE.into(), package) != 0
        && Bytes::of_c_string(slot, file).send_text(slot, role::FILE))
    .into()
}

/// The HEK that names a stash, or 0.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn perl_package_name(slot: u32, stash: u64) -> u64 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let body = body_of(slot, walk, stash, [HASH; 2]);
    if body == 0 || walk.scratch.int(HEAD_FLAGS) & HAS_AUX == 0 {
        return 0;
    }
    let aux = if walk.attachment.layout::<Layout>().has_aux_after_buckets != 0 {
        let buckets = read_user(slot, body.wrapping_add(HASH_MAX)).wrapping_add(1);
        walk.scratch.word(HEAD_VALUE).wrapping_add(buckets.wrapping_mul(8))
    } else {
        body.wrapping_add(HASH_SIZE)
    };
    if !walk.scratch.read(slot, aux, usize::from(AUX_NAME_COUNT) + 4) {
        return 0;
    }
    // A stash that has several names has an array of them, and its own is the first.
    if walk.scratch.int(AUX_NAME_COUNT) == 0 { walk.scratch.word(0) } else { read_user(slot, walk.scratch.word(0)) }
}

#[inline(always)]
fn key_bytes(slot: u32, key: u64) -> Bytes {
    if is_pointer(key) {
        Bytes { address: key + KEY_BYTES, size: read_user(slot, key) >> 32 }
    } else {
        Bytes::default()
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn perl_send_key(slot: u32, role: u32, key: u64) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let (text, mut flags) = (key_bytes(slot, key), [0]);
    if text.address != 0 {
        read_user_into(slot, &mut flags, text.address + text.size + 1);
    }
    walk.piece.format = (flags[0] & 1).into();
    text.send_text(slot, role as u16).into()
}

/// Gives an id to the top level of the file that a statement is in, and defines it if need be. It returns 1.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn perl_identify_file(slot: u32, code_kind: i32, statement: u64) -> u32 {
    let Some(walk) = Walk::get(slot) else { return 0 };
    let mut path = read_user(slot, statement.wrapping_add(STATEMENT_FILE));
    if walk.attachment.layout::<Layout>().build < build::GLIBC_THREADS {
        let glob = body_of(slot, walk, path, [GLOB; 2]);
        path = if glob == 0 { 0 } else { read_user(slot, glob.wrapping_add(GLOB_NAME)) };
        path = if path == 0 { 0 } else { path.wrapping_add(KEY_BYTES + GLOB_PREFIX) };
    }
    let path = if path == 0 { Bytes::default() } else { Bytes::of_c_string(slot, path) };
    let id = mix(mix(walk.process, code_kind as u64), perl_digest_path(slot, path.address, path.size));
    (walk.state.code.id, walk.state.code.depth) = (id, 0);
    define_once(walk, id, || {
        let Some(walk) = Walk::get(slot) else { return 0 };
        walk.piece.detail = code_kind;
        (Bytes::default().send_text(slot, role::NAME) && path.send_text(slot, role::FILE)).into()
    });
    1
}

/// A digest of a C string, of which `size` bytes can be read. What follows its end in the same word does no harm.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn perl_digest_path(slot: u32, address: u64, size: u64) -> u64 {
    const ONES: u64 = u64::MAX / 0xff;
    let Some(walk) = Walk::get(slot).filter(|_| address != 0) else { return 0 };
    walk.scratch.read_padded(slot, address, size.min(8 * u64::from(PATH_WORDS)) as usize);
    let mut digest = 0;
    for index in 0..PATH_WORDS {
        let word = walk.scratch.word(index * 8);
        digest = mix(digest, word);
        if word.wrapping_sub(ONES) & !word & (ONES << 7) != 0 {
            break;
        }
    }
    digest
}
