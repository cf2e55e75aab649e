//! A CPU architecture, as a parameter of the unwinder. Each is tested on every host.

use std::ops::Range;
use std::sync::LazyLock;

use gimli::{Register, Vendor};

use crate::chain::Chain;
use crate::go::GoFrames;
use crate::instructions::{Instructions, Paths};
use crate::rule::{Rule, Value};

/// The most callee-saved registers that any architecture has.
pub(crate) const MAX_CALLEE_SAVED: usize = 11;

/// The registers and the calling convention of an architecture. Registers have their DWARF numbers.
pub struct Arch {
    /// The stack pointer.
    pub(crate) sp: Register,
    /// The frame pointer.
    pub(crate) fp: Register,
    /// The program counter, which a rule sets to the return address. All general registers have lower numbers.
    pub(crate) pc: Register,
    /// The register in which a call leaves the return address. Without one, a call pushes it.
    pub(crate) link: Option<Register>,
    /// The registers that a function must give back as it got them.
    pub(crate) callee_saved: &'static [Register],
    /// Compilers keep the stack pointer a multiple of this at a call, unless they know that the callee doesn't care.
    pub(crate) call_alignment: u64,
    /// Every instruction's address is a multiple of this.
    pub(crate) instruction_alignment: u64,
    /// A return address is looked for in the last word of its callee's frame, and this far below that.
    pub(crate) return_slot_slack: u64,
    /// Whose extensions its unwind tables have.
    pub(crate) dwarf_vendor: Vendor,
    /// No page is smaller.
    pub(crate) page: u64,
    /// Where code can be mapped.
    pub(crate) code_addresses: Range<u64>,
    /// The rule of a frame that has saved its caller's frame pointer and pointed its own at that.
    pub(crate) frame_pointer_rule: LazyLock<Rule>,
    /// Finds the interrupted registers in the kernel's signal frame, once the handler has returned.
    pub(crate) signal_frame_rule: LazyLock<Rule>,
    pub(crate) go: GoFrames,
    pub(crate) instructions: &'static dyn Instructions,
    pub(crate) paths: &'static dyn Paths,
}

impl Arch {
    /// The rule of a frame that keeps a frame pointer. With a link register, its CFA holds only if the frame record
    /// is at the top of the frame.
    pub fn frame_pointer_rule(&self) -> Rule {
        self.frame_pointer_rule.clone()
    }

    /// Whether the rule takes the return address from the link register.
    pub(crate) fn returns_by_link(&self, rule: &Rule) -> bool {
        self.link.is_some_and(|link| rule.value_of(self.pc) == Some(&Value::Chain(Chain::of(link))))
    }

    /// Whether the rule loads the link register from a stack that a scratch register points at, as a switch of fibers does.
    pub(crate) fn may_change_fiber(&self, rule: &Rule) -> bool {
        let is_scratch = |base: Register| base < self.sp && !self.callee_saved.contains(&base);
        self.link.is_some() && !self.returns_by_link(rule) && rule.cfa_chain().is_some_and(|cfa| is_scratch(cfa.base))
    }

    /// Whether a call leaves the return address in a register.
    pub fn has_link_register(&self) -> bool {
        self.link.is_some()
    }

    /// The rule of a frame that has lowered the stack pointer by `size` since its function's entry.
    pub fn fixed_frame_rule(&self, size: u32) -> Option<Rule> {
        (self.go.fixed)(size)
    }

    /// The same, for a function that Go's signal handler has made the interrupted code seem to call.
    pub fn injected_frame_rule(&self, size: u32) -> Option<Rule> {
        (self.go.injected)(size)
    }

    /// The rule of Go's `morestack`, until it leaves the goroutine's stack.
    pub fn morestack_rule(&self) -> Option<Rule> {
        (self.go.morestack)()
    }
}
