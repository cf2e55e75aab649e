//! Writes functions as people do in assembly: `rbp` as scratch, pushes in mid-function, a stack pointer that is kept
//! in any register while the stack is realigned. Their unwind tables are exact.

use super::random::Random;

const PRESERVED: [&str; 6] = ["%rbp", "%rbx", "%r12", "%r13", "%r14", "%r15"];

#[derive(Default)]
struct Writer {
    text: String,
    /// The bytes on the stack, the return address included.
    depth: usize,
    /// Whether the table counts from a register other than the stack pointer.
    is_anchored: bool,
}

impl Writer {
    fn line(&mut self, line: &str) {
        self.text += &format!("\"{line}\\n\"\n");
    }

    fn grow(&mut self, instruction: &str, bytes: isize) {
        self.line(instruction);
        self.depth = self.depth.strict_add_signed(bytes);
        if !self.is_anchored {
            self.line(&format!(".cfi_adjust_cfa_offset {bytes}"));
        }
    }

    fn call(&mut self, callee: &str) {
        let is_misaligned = !self.depth.is_multiple_of(16);
        if is_misaligned {
            self.grow("push %rdi", 8);
        }
        self.line(&format!("call {callee}@PLT"));
        self.line("mov %rax, %rdi");
        if is_misaligned {
            self.grow("pop %rcx", -8);
        }
    }
}

/// A top-level `asm` that defines `word name(word)`. It calls the first callee, and calls or jumps to the second.
pub fn function(random: &mut Random, name: &str, callees: &[String; 2]) -> String {
    let mut out = Writer { depth: 8, ..Writer::default() };
    out.line(&format!(
        ".pushsection .text; .p2align 4; .globl {name}; .type {name}, @function; {name}: .cfi_startproc"
    ));
    let mut saved = PRESERVED.to_vec();
    saved.rotate_left(random.below(PRESERVED.len()));
    saved.truncate(1 + random.below(PRESERVED.len()));
    for register in &saved {
        out.grow(&format!("push {register}"), 8);
        out.line(&format!(".cfi_rel_offset {register}, 0"));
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
    out.call(&callees[0]);
    let is_tail_call = random.one_in(3);
    if !is_tail_call {
        out.line("test $1, %dil; jz 2f");
        out.call(&callees[1]);
        out.line("2:");
    }
    if out.is_anchored {
        out.line(&format!("mov {anchor}, %rsp; .cfi_def_cfa_register %rsp"));
        (out.is_anchored, out.depth) = (false, depth);
    } else {
        out.grow(&format!("add ${size}, %rsp"), -size);
    }

    for register in saved.iter().rev() {
        out.grow(&format!("pop {register}"), -8);
        out.line(&format!(".cfi_restore {register}"));
    }
    out.line(&if is_tail_call { format!("jmp {}@PLT", callees[1]) } else { "ret".into() });
    out.line(&format!(".cfi_endproc; .size {name}, . - {name}; .popsection"));
    format!("__asm__({});\n", out.text)
}
