//! Writes a function in assembly, with the directives that keep its unwind table exact. Each architecture adds its pushes and calls.

pub struct Writer {
    text: String,
    /// The bytes on the stack, with the return address if a call pushes that.
    pub depth: usize,
    /// Whether the table counts from a register other than the stack pointer.
    pub is_anchored: bool,
}

impl Writer {
    /// `before_table` is the code at the function's start that its table leaves out.
    pub fn new(name: &str, before_table: &str, depth: usize) -> Self {
        let mut out = Self { text: String::new(), depth, is_anchored: false };
        out.line(&format!(".pushsection .text; .p2align 4; .globl {name}; .type {name}, @function"));
        out.line(&format!("{name}: {before_table}.cfi_startproc"));
        out
    }

    pub fn end(mut self, name: &str) -> String {
        self.line(&format!(".cfi_endproc; .size {name}, . - {name}; .popsection"));
        format!("__asm__({});\n", self.text)
    }

    pub fn line(&mut self, line: &str) {
        self.text += &format!("\"{line}\\n\"\n");
    }

    pub fn grow(&mut self, instruction: &str, bytes: isize) {
        self.line(instruction);
        self.depth = self.depth.strict_add_signed(bytes);
        if !self.is_anchored {
            self.line(&format!(".cfi_def_cfa_offset {}", self.depth));
        }
    }
}
