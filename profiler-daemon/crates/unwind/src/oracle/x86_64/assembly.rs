//! Writes functions as people do in assembly: `rbp` as scratch, pushes in mid-function, a stack pointer that is kept
//! in any register while the stack is realigned. Their unwind tables are exact.

use crate::oracle::platform::Assembly;
use crate::oracle::random::Random;
use crate::oracle::writer::Writer;

pub const ASSEMBLY: Assembly = Assembly {
    prelude: "#define SCALABLE\n",
    function,
    threaded,
    switcher,
    fiber_switch,
    fiber_start: include_str!("fibers.c"),
    opaque_marker: &OPAQUE_MARKER,
};

/// The bytes that `switch_fiber` pushes.
pub const SAVED_BY_SWITCH: u64 = 48;

const PRESERVED: [&str; 6] = ["%rbp", "%rbx", "%r12", "%r13", "%r14", "%r15"];
/// A `nop`.
const OPAQUE_MARKER: [u8; 7] = [0x0f, 0x1f, 0x80, b'o', b'p', b'a', b'q'];

fn start(name: &str) -> Writer {
    Writer::new(name, "", 8)
}

fn save(out: &mut Writer, register: &str) {
    out.grow(&format!("push {register}"), 8);
    out.line(&format!(".cfi_rel_offset {register}, 0"));
}

fn restore(out: &mut Writer, register: &str) {
    out.grow(&format!("pop {register}"), -8);
    out.line(&format!(".cfi_restore {register}"));
}

fn call(out: &mut Writer, callee: &str) {
    call_then(out, callee, "");
}

/// `next` is what the call returns to.
fn call_then(out: &mut Writer, callee: &str, next: &str) {
    let is_misaligned = !out.depth.is_multiple_of(16);
    if is_misaligned {
        out.grow("push %rdi", 8);
    }
    out.line(&format!("call {callee}@PLT; {next}"));
    out.line("mov %rax, %rdi");
    if is_misaligned {
        out.grow("pop %rcx", -8);
    }
}

fn function(random: &mut Random, name: &str, callees: &[String; 2]) -> String {
    let mut out = start(name);
    let mut saved = PRESERVED.to_vec();
    saved.rotate_left(random.below(PRESERVED.len()));
    saved.truncate(1 + random.below(PRESERVED.len()));
    for register in &saved {
        save(&mut out, register);
        out.line(&format!("{}, {register}", random.pick(&["mov %rdi", "lea 64(%rsp)", "mov $0"])));
    }

    let (anchor, size) = (random.pick(&saved), random.pick(&[8, 16, 40, 200, 4104]));
    let depth = out.depth;
    if random.one_in(3) {
        out.line(&format!("mov %rsp, {anchor}; .cfi_def_cfa_register {anchor}; sub ${size}, %rsp; and $-64, %rsp"));
        (out.is_anchored, out.depth) = (true, 0);
    } else if random.one_in(2) {
        out.grow(&format!("lea -{size}(%rsp), %rsp"), size);
    } else {
        out.grow(&format!("sub ${size}, %rsp"), size);
    }
    out.line("mov $2, %ecx; 1:");
    out.grow("push %rcx", 8);
    out.line("lea (%rdi,%rdi,2), %rdi");
    out.grow("pop %rcx", -8);
    out.line("dec %ecx; jnz 1b");
    call(&mut out, &callees[0]);
    let is_tail_call = random.one_in(3);
    if !is_tail_call {
        out.line("test $1, %dil; jz 2f");
        call(&mut out, &callees[1]);
        out.line("2:");
    }
    if out.is_anchored {
        out.line(&format!("mov {anchor}, %rsp; .cfi_def_cfa_register %rsp"));
        (out.is_anchored, out.depth) = (false, depth);
    } else {
        out.grow(&format!("add ${size}, %rsp"), -size);
    }

    saved.iter().rev().for_each(|register| restore(&mut out, register));
    out.line(&if is_tail_call { format!("jmp {}@PLT", callees[1]) } else { "ret".into() });
    out.end(name)
}

fn threaded(random: &mut Random, name: &str, callee: &str) -> String {
    let (mut out, next, size) = (start(name), random.pick(&PRESERVED), 8 * (2 + random.below(12)) as isize);
    save(&mut out, next);
    out.grow(&format!("sub ${size}, %rsp"), size);
    out.line(&format!("lea 2f(%rip), {next}; mov {next}, 8(%rsp); lea 1f(%rip), %rax"));
    let is_opaque = random.below(4) == 3;
    out.line(if is_opaque { "not %rax; not %rax; jmp *%rax; ud2" } else { "jmp *%rax; ud2" });
    out.line("2: .cfi_remember_state");
    out.grow(&format!("add ${size}, %rsp"), -size);
    restore(&mut out, next);
    out.line("ret; .cfi_restore_state; 1: mov $2, %ecx; 3: dec %ecx; jnz 3b");
    out.depth += size as usize + 8;
    let marker = OPAQUE_MARKER.map(|byte| byte.to_string()).join(", ");
    call_then(&mut out, callee, &if is_opaque { format!(".byte {marker}") } else { String::new() });
    out.line(&random.pick(&["jmp *NEXT", "jmp *8(%rsp)", "mov NEXT, %rcx; jmp *%rcx"]).replace("NEXT", next));
    out.end(name)
}

fn switcher(random: &mut Random, name: &str) -> String {
    let (mut out, anchor) = (start(name), random.pick(&PRESERVED));
    save(&mut out, anchor);
    out.line(&format!("mov %rsp, {anchor}; .cfi_def_cfa_register {anchor}"));
    if random.one_in(2) {
        out.line(&format!("mov %rdx, %rsp; call *%rsi; mov {anchor}, %rsp"));
    } else {
        // The CFA is 16 above the word on top of the stack.
        out.line(&format!("lea -16(%rdx), %rsp; mov {anchor}, (%rsp); .cfi_escape 0x0f, 5, 0x77, 0, 0x06, 0x23, 16"));
        out.line(&format!("mov $0, {anchor}; call *%rsi; mov (%rsp), %rsp"));
    }
    out.line(".cfi_def_cfa %rsp, 16");
    restore(&mut out, anchor);
    out.line("ret");
    out.end(name)
}

fn fiber_switch() -> String {
    let mut out = start("switch_fiber");
    PRESERVED.iter().for_each(|register| save(&mut out, register));
    out.line("mov %rsp, (%rdi); mov %rsi, %rsp; .globl switched; switched:");
    PRESERVED.iter().rev().for_each(|register| restore(&mut out, register));
    out.line("ret");
    out.end("switch_fiber")
}
