//! Runtimes that describe the frames of the code which they generate, and the tools that they get for the rest.

use profiler_model::Snapshot;

use crate::arch::Arch;
use crate::instructions::{Call, Confidence, Reach, StackStep, Text};
use crate::memory::Memory;
use crate::registers::Registers;
use crate::rule::Rule;
use crate::thread::Thread;
use crate::trace::{Position, Trace};

/// How a run of a runtime's frames ends.
#[expect(clippy::large_enum_variant, reason = "a box would be allocated for each frame")]
pub enum JitExit {
    /// Its outermost frame returns to other code, with these registers.
    Caller(Registers),
    /// The snapshot lacks the word at this address.
    Lacks(u64),
    /// The runtime's records show no caller.
    Stuck,
}

/// Unwinds and names one runtime's generated code in one process.
pub trait JitUnwinder {
    /// Whether the runtime keeps its code at `address`.
    fn owns(&self, address: u64) -> bool;
    /// Whether it also maps its code from files, such as the part of an ELF file that no segment covers.
    fn runs_from_files(&self) -> bool {
        false
    }
    /// Adds the frame that has these registers to `trace`, and perhaps those of its callers that are the runtime's too.
    fn unwind(&self, thread: &Thread<'_>, registers: &Registers, position: Position, trace: &mut Trace) -> JitExit;
}

impl Arch {
    /// Whether a call ends at `address`, as far as `text` can be read.
    pub fn may_follow_call(&self, text: &dyn Text, address: u64) -> bool {
        self.instructions.call_before(text, address) != Call::None
    }

    /// Where the direct call that ends at `address` leads.
    pub fn call_target(&self, text: &dyn Text, address: u64) -> Option<u64> {
        let Call::Direct(distance) = self.instructions.call_before(text, address) else { return None };
        Some(address.wrapping_add_signed(distance.into()))
    }

    /// The rules that the instructions from `pc` on suggest, the surest first. Each must be checked.
    pub fn likely_rules(&self, text: &dyn Text, pc: u64, position: Position) -> Box<[Rule]> {
        let exits = self.paths.exits(text, pc, position).into_iter();
        exits.filter(|(confidence, _)| *confidence != Confidence::Doubtful).map(|(_, rule)| rule).collect()
    }

    /// What `code` does to the stack up to its first jump or return, if no branch is taken. That takes a small part of
    /// the time of [`Self::likely_rules`].
    pub fn stack_steps(&self, code: &[u8]) -> Box<[StackStep]> {
        self.instructions.stack_steps(code)
    }

    /// The first address on the likeliest path from `pc` that `is_wanted`. That path goes round each loop once.
    pub fn first_on_path(&self, text: &dyn Text, pc: u64, is_wanted: &dyn Fn(u64) -> bool) -> Option<u64> {
        self.paths.first_on_path(text, pc, is_wanted)
    }

    /// Whether a path leads from the start of `function` to `pc`.
    pub fn leads_to(&self, text: &dyn Text, function: u64, pc: u64) -> bool {
        matches!(self.paths.reach(text, function, pc), Reach::Proven { .. })
    }
}

impl Rule {
    /// The caller's registers, if the snapshot has what the rule needs.
    pub fn caller(&self, callee: &Registers, stack: &Snapshot) -> Option<Registers> {
        self.apply(callee, &mut Memory::new(stack, 0)).ok()
    }
}
