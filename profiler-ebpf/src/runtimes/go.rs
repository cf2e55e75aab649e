//! Finds the stacks of a Go thread, from the runtime's `g` (a goroutine) and `m` (a thread).

use profiler_common::SampleHead;

use crate::arch::{g_register, is_pointer, link_register, running_g};
use crate::memory::read_user;
use crate::work::Work;

/// Go's `g` starts with the low and the high end of its stack, and has done so in every release.
const G_STACK_HIGH: u64 = 8;
const G_M: u64 = 48;
const G_PARKED_SP: u64 = 56;
const G_PARKED_PC: u64 = 64;
/// Go 1.25 moved the link register a word down, and the frame pointer into its place.
const G_PARKED_LINK: u64 = 96;
/// `m.curg` has been at one of these offsets in each release. The right one holds a `g` that points back.
const M_CURRENT_G: [u64; 4] = [184, 192, 200, 176];
/// Go's own limit on a stack, rounded up.
const MAX_GO_STACK: u64 = 2 << 30;
const GO_FIRST_FRAMES: u64 = 256;

/// The end of the stack of `g`, if that could be a Go `g` whose stack holds `sp`, and otherwise 0.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn top_of_g(slot: u32, g: u64, sp: u64) -> u64 {
    if !is_pointer(g) || sp.wrapping_sub(read_user(slot, g)) >= MAX_GO_STACK {
        return 0;
    }
    let high = read_user(slot, g + G_STACK_HIGH);
    if sp < high && high - sp < MAX_GO_STACK { high } else { 0 }
}

/// The goroutine that the sampled thread works for, or 0.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn find_goroutine(slot: u32) -> u64 {
    let Some(work) = Work::get(slot) else { return 0 };
    let g = user_g(slot, running_g(slot, work.task, &work.sample.registers));
    // The register serves where C code in the program has thread-local data of its own.
    let (in_register, sp) = (g_register(&work.sample.registers), work.sample.registers.sp);
    if g == 0 && top_of_g(slot, in_register, sp) != 0 { user_g(slot, in_register) } else { g }
}

/// The end of the stack that Go itself gave the thread, if that holds `sp`, and otherwise 0.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn go_system_top(slot: u32, sp: u64) -> u64 {
    let Some(work) = Work::get(slot) else { return 0 };
    let g = running_g(slot, work.task, &work.sample.registers);
    let m = if is_pointer(g) { read_user(slot, g + G_M) } else { 0 };
    let top = if is_pointer(m) { top_of_g(slot, read_user(slot, m), sp) } else { 0 };
    // Go notes the end from inside the thread's first frames.
    if top == 0 { 0 } else { top + GO_FIRST_FRAMES }
}

/// The goroutine that the thread of `g` works for, or 0.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn user_g(slot: u32, g: u64) -> u64 {
    let m = if is_pointer(g) { read_user(slot, g + G_M) } else { 0 };
    // An `m` starts with its system goroutine, which points back.
    let system = if is_pointer(m) { read_user(slot, m) } else { 0 };
    if !is_pointer(system) || read_user(slot, system + G_M) != m {
        return 0;
    }
    for offset in M_CURRENT_G {
        let user = read_user(slot, m + offset);
        if is_pointer(user) && read_user(slot, user + G_M) == m {
            return user;
        }
    }
    0
}

/// Notes the registers with which the goroutine `g` left its stack.
#[inline(always)]
pub fn note_parked(slot: u32, g: u64, sample: &mut SampleHead) {
    (sample.parked_pc, sample.parked_sp) = (read_user(slot, g + G_PARKED_PC), read_user(slot, g + G_PARKED_SP));
    if link_register(&sample.registers).is_some() {
        let word = read_user(slot, g + G_PARKED_LINK);
        let is_frame_pointer = word == sample.parked_sp.wrapping_sub(8);
        sample.parked_link = if is_frame_pointer { read_user(slot, g + G_PARKED_LINK - 8) } else { word };
    }
}
