//! Writes functions as people do in assembly: `x29` as scratch, the return address signed with either key or kept in
//! another register, pushes in mid-function, a stack pointer that is kept in any register while the stack is realigned.
//! Their unwind tables are exact, but the veneers before some of them have none.

use crate::oracle::platform::Assembly;
use crate::oracle::random::Random;
use crate::oracle::writer::Writer;

pub const ASSEMBLY: Assembly = Assembly {
    prelude: "#ifdef __ARM_FEATURE_SVE
        #define SCALABLE __SVInt64_t scalable; ESCAPE(&scalable);
        #else
        #define SCALABLE
        #endif\n",
    function,
    threaded,
    switcher,
    fiber_switch,
    fiber_start: include_str!("fibers.c"),
    opaque_marker: &OPAQUE_MARKER.to_le_bytes(),
};

/// The bytes that `switch_fiber` pushes.
pub const SAVED_BY_SWITCH: u64 = 96;

const PRESERVED: [&str; 11] = ["x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29"];
/// `mov x15, #0x7061`.
const OPAQUE_MARKER: u32 = 0xd28e_0c2f;

fn start(name: &str, veneer: &str) -> Writer {
    Writer::new(name, &format!("{veneer}; 9: "), 0)
}

/// Pushes one register or two.
fn save(out: &mut Writer, registers: &[&str]) {
    let mnemonic = if registers.len() == 1 { "str" } else { "stp" };
    out.grow(&format!("{mnemonic} {}, [sp, #-16]!", registers.join(", ")), 16);
    for (index, register) in registers.iter().enumerate() {
        out.line(&format!(".cfi_offset {register}, -{}", out.depth - 8 * index));
    }
}

fn restore(out: &mut Writer, registers: &[&str]) {
    let mnemonic = if registers.len() == 1 { "ldr" } else { "ldp" };
    out.grow(&format!("{mnemonic} {}, [sp], #16", registers.join(", ")), -16);
    registers.iter().for_each(|register| out.line(&format!(".cfi_restore {register}")));
}

fn function(random: &mut Random, name: &str, callees: &[String; 2]) -> String {
    // The two kinds of veneer that GNU ld makes.
    let near = "adrp x16, 9f; add x16, x16, :lo12:9f; br x16";
    let far = "ldr x16, 8f; 7: adr x17, 7b; add x16, x16, x17; br x16; 8: .xword 9f - 7b";
    let mut out = start(name, random.pick(&["", "", near, far]));
    // `paciasp` and `autiasp`, or the same with key B.
    let key = random.pick(&[None, Some(("", 25, 29)), Some((".cfi_b_key_frame;", 27, 31))]);
    key.inspect(|(augmentation, sign, _)| out.line(&format!("{augmentation} hint {sign}; .cfi_negate_ra_state")));

    let mut scratch = PRESERVED.to_vec();
    scratch.rotate_right(random.below(4));
    scratch.truncate(2 + random.below(5));
    let mut saved = scratch.clone();
    let holder = if random.one_in(4) { scratch.pop() } else { None };
    if holder.is_none() {
        saved.insert(random.below(saved.len() + 1), "x30");
    }
    saved.chunks(2).for_each(|registers| save(&mut out, registers));
    holder.inspect(|holder| out.line(&format!("mov {holder}, x30; .cfi_register x30, {holder}")));
    for register in &scratch {
        out.line(&random.pick(&["mov R, x0", "add R, sp, #64", "mov R, #0"]).replace('R', register));
    }

    let (anchor, size, depth) = (random.pick(&scratch), random.pick(&[16, 48, 208, 4096]), out.depth);
    if random.one_in(3) {
        out.line(&format!("mov {anchor}, sp; .cfi_def_cfa_register {anchor}; sub x9, sp, #{size}; and sp, x9, #-64"));
        out.is_anchored = true;
    } else {
        out.grow(&format!("sub sp, sp, #{size}"), size);
    }
    out.line("mov w9, #2; 1:");
    out.grow("str x9, [sp, #-16]!", 16);
    out.line("add x0, x0, x0, lsl #1");
    out.grow("ldr x9, [sp], #16", -16);
    out.line(&format!("subs w9, w9, #1; b.ne 1b; bl {}", callees[0]));
    let is_tail_call = random.one_in(3);
    if !is_tail_call {
        out.line(&format!("tbz w0, #0, 2f; bl {}; 2:", callees[1]));
    }
    if out.is_anchored {
        out.line(&format!("mov sp, {anchor}; .cfi_def_cfa_register sp"));
        (out.is_anchored, out.depth) = (false, depth);
    } else {
        out.grow(&format!("add sp, sp, #{size}"), -size);
    }

    holder.inspect(|holder| out.line(&format!("mov x30, {holder}; .cfi_restore x30")));
    saved.chunks(2).rev().for_each(|registers| restore(&mut out, registers));
    key.inspect(|(.., authenticate)| out.line(&format!("hint {authenticate}; .cfi_negate_ra_state")));
    out.line(&if is_tail_call { format!("b {}", callees[1]) } else { "ret".into() });
    out.end(name)
}

fn threaded(random: &mut Random, name: &str, callee: &str) -> String {
    let (mut out, next, size) = (start(name, ""), random.pick(&PRESERVED), 16 * (1 + random.below(6)) as isize);
    save(&mut out, &[next, "x30"]);
    out.grow(&format!("sub sp, sp, #{size}"), size);
    out.line(&format!("adr {next}, 2f; str {next}, [sp, #8]; adr x9, 1f"));
    let is_opaque = random.below(4) == 3;
    out.line(if is_opaque { "mvn x9, x9; mvn x9, x9; br x9; udf #0" } else { "br x9; udf #0" });
    out.line("2: .cfi_remember_state");
    out.grow(&format!("add sp, sp, #{size}"), -size);
    restore(&mut out, &[next, "x30"]);
    out.line(&format!("ret; .cfi_restore_state; 1: mov w9, #2; 3: subs w9, w9, #1; b.ne 3b; bl {callee}"));
    if is_opaque {
        out.line(&format!(".inst {OPAQUE_MARKER}"));
    }
    out.line(&random.pick(&["br NEXT", "ldr x9, [sp, #8]; br x9", "mov x16, NEXT; br x16"]).replace("NEXT", next));
    out.end(name)
}

fn switcher(random: &mut Random, name: &str) -> String {
    let (mut out, anchor) = (start(name, ""), random.pick(&PRESERVED));
    save(&mut out, &[anchor, "x30"]);
    out.line(&format!("mov {anchor}, sp; .cfi_def_cfa_register {anchor}"));
    if random.one_in(2) {
        out.line(&format!("mov sp, x2; blr x1; mov sp, {anchor}"));
    } else {
        // The CFA is 16 above the word on top of the stack.
        out.line(&format!("sub sp, x2, #16; str {anchor}, [sp]; .cfi_escape 0x0f, 5, 0x8f, 0, 0x06, 0x23, 16"));
        out.line(&format!("mov {anchor}, #0; blr x1; ldr x9, [sp]; mov sp, x9"));
    }
    out.line(".cfi_def_cfa sp, 16");
    restore(&mut out, &[anchor, "x30"]);
    out.line("ret");
    out.end(name)
}

fn fiber_switch() -> String {
    let (mut out, saved) = (start("switch_fiber", ""), [&PRESERVED[..], &["x30"]].concat());
    saved.chunks(2).rev().for_each(|registers| save(&mut out, registers));
    out.line("mov x9, sp; str x9, [x0]; mov sp, x1; .globl switched; switched:");
    saved.chunks(2).for_each(|registers| restore(&mut out, registers));
    out.line("ret");
    out.end("switch_fiber")
}
