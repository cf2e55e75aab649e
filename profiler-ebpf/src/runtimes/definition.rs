//! Sends what the names of some code need, at the instant of the first sample that has it.
//!
//! By the time that the daemon could read the code, it may have been freed, or its process may have gone. A walker makes
//! the code's id from enough of it that no later code at the same address has the same.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::arch::PAGE;
use profiler_common::definition::{MAX_TABLE, MAX_TEXT, Piece, TABLE_PIECE};
use profiler_common::part;

use super::digest::mix;
use super::walk::{AnyWalk, Walk};
use crate::maps::{entry, load};
use crate::memory::read_user_into;
use crate::work::Work;

const SETS: u32 = 8192;
/// So many words at the end of a text go into its digest.
const DIGEST_WORDS: u8 = 16;

/// Marks of the code that has been defined, two to a set with the newer first.
#[map]
static DEFINED: Array<[u64; 2]> = Array::with_max_entries(SETS, 0);

/// Some bytes of the process. Those of a text that can't be found are at 0.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Bytes {
    pub address: u64,
    pub size: u64,
}

impl Bytes {
    /// As much of a C string as surely lies in its page or the next. The daemon looks for its end.
    #[inline(always)]
    pub fn of_c_string(slot: u32, address: u64) -> Self {
        const MAX_PATH: u64 = 512;
        let rest_of_page = PAGE - address % PAGE;
        let goes_on = || read_user_into(slot, &mut [0], address.wrapping_add(rest_of_page));
        Self { address, size: if rest_of_page >= MAX_PATH || goes_on() { MAX_PATH } else { rest_of_page } }
    }

    /// Sends them as a text. It returns false if there was no room.
    #[inline(always)]
    pub fn send_text(self, slot: u32, role: u16) -> bool {
        let size = if self.address == 0 { 0 } else { self.size.min(MAX_TEXT as u64) };
        send_piece(slot, role.into(), self.address, size, 0) != 0
    }

    /// Sends them as a table, likewise.
    #[inline(always)]
    pub fn send_table(self, slot: u32, role: u16) -> bool {
        const PIECE: u64 = TABLE_PIECE as u64;
        let offsets = (0..MAX_TABLE as u64 / PIECE).map(|index| index * PIECE);
        offsets.take_while(|&offset| offset < self.size).all(|offset| {
            send_piece(slot, role.into(), self.address.wrapping_add(offset), (self.size - offset).min(PIECE), offset)
                != 0
        })
    }

    /// A digest of their number and their end.
    #[inline(always)]
    pub fn digest(self, slot: u32) -> u64 {
        digest_bytes(slot, self.address, self.size)
    }
}

/// Has `define` send the pieces of the code `id`, unless that has been done lately. It returns 0 if there was no room.
#[inline(always)]
pub fn define_once<State>(walk: &mut Walk<State>, id: u64, define: impl FnOnce() -> u32) {
    let mark = id ^ walk.epoch;
    let Some(set) = entry(DEFINED.get_ptr_mut((id >> 32) as u32 % SETS)) else { return };
    if set[0] == mark || set[1] == mark || walk.allowance == 0 {
        return;
    }
    walk.piece = Piece { code: id, ..Piece::default() };
    // The mark follows the definition, so no other CPU can send a step that overtakes it.
    if define() != 0 {
        *set = [mark, set[0]];
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn digest_bytes(slot: u32, address: u64, size: u64) -> u64 {
    let Some(walk) = AnyWalk::get(slot).filter(|_| address != 0) else { return 0 };
    let end = size.min(8 * u64::from(DIGEST_WORDS));
    walk.scratch.read_padded(slot, address.wrapping_add(size - end), end as usize);
    let words = (0..DIGEST_WORDS).take_while(|&index| u64::from(index) * 8 < end);
    words.fold(size, |digest, index| mix(digest, walk.scratch.word(index * 8)))
}

/// Sends `size` bytes from `address`, or none if they are not in memory. It returns 0 if there was no room.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn send_piece(slot: u32, role: u32, address: u64, size: u64, offset: u64) -> u32 {
    let (Some(walk), Some(work)) = (AnyWalk::get(slot), Work::get(slot)) else { return 0 };
    (walk.piece.role, walk.piece.offset) = (role as u16, offset as u32);
    // SAFETY: the payload is longer than a piece's head, and follows words, so it is aligned.
    unsafe { work.payload.as_mut_ptr().cast::<Piece>().write(walk.piece) };
    let size = load(&(size as usize));
    let Some(bytes) = work.payload[size_of::<Piece>()..].get_mut(..size) else { return 0 };
    let length = size_of::<Piece>() + if size != 0 && read_user_into(slot, bytes, address) { size } else { 0 };
    let is_allowed = length as u64 <= walk.allowance;
    walk.allowance = walk.allowance.saturating_sub(length as u64);
    (is_allowed && work.send(part::DEFINITION, walk.attachment.runtime.into(), length)).into()
}
