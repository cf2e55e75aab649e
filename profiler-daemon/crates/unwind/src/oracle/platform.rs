//! What the oracle takes to know of an architecture.

use std::path::Path;

use profiler_model::Sample;

use super::memory::ProcessMemory;
use super::random::Random;
use crate::thread::Thread;

/// How programs are built. Each command may have arguments.
pub struct Toolchain {
    /// Pairs of a compiler, and the command that links what it has made.
    pub compilers: [(&'static str, &'static str); 2],
    pub objcopy: &'static str,
    /// Each of these is given to some of the programs.
    pub flags: &'static [&'static str],
}

/// The parts of a program that are not plain C. Each function returns top-level C.
pub struct Assembly {
    /// Defines `SCALABLE`, a statement that puts a scalable vector in the frame if there are any.
    pub prelude: &'static str,
    /// Defines `word name(word)` as people write it. It calls the first callee, and calls or jumps to the second.
    pub function: fn(&mut Random, name: &str, callees: &[String; 2]) -> String,
    /// Defines `word name(word)` as threaded code: it reserves stack and leaves that dirty, and its parts are joined by
    /// jumps through pointers. No path can be followed from its body to its end, and at times none from its entry to that.
    pub threaded: fn(&mut Random, name: &str, callee: &str) -> String,
    /// Defines `word name(word x, word (*function)(word), char *top)`, which calls `function` on the stack at `top`. It
    /// keeps the way back in a register, as psm does, or on the new stack, as OCaml and Wasmtime do.
    pub switcher: fn(&mut Random, name: &str) -> String,
    /// Defines `switch_fiber(void **from, void *to)`, with the label `switched` where the other fiber goes on.
    pub fiber_switch: fn() -> String,
    /// Defines `make_fiber`, and the labels at which fibers start and end.
    pub fiber_start: &'static str,
    /// An instruction that follows the call in a function whose frame nothing but a table can prove.
    pub opaque_marker: &'static [u8],
}

/// A frame that has called, or been interrupted.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Caller {
    /// Where it goes on: a return address, or the instruction that a signal interrupted.
    pub pc: u64,
    /// Its stack pointer then.
    pub sp: u64,
}

/// What an instruction has done.
pub enum Event {
    Call(Caller),
    Return,
    /// It has set the handler of this signal.
    SetsHandler(i32),
    SignalReturn,
    Other,
}

/// A stopped program. It is killed when this is dropped.
pub trait Debuggee {
    const TOOLCHAIN: Toolchain;
    const ASSEMBLY: Assembly;

    /// Runs `program` up to its entry point, with the same addresses every time.
    fn start(program: &Path, random: &mut Random) -> Self;
    fn memory(&self) -> &ProcessMemory;
    fn pc(&self) -> u64;
    fn sp(&self) -> u64;
    /// Its thread, with its present registers.
    fn thread<'a>(&self, sample: &'a Sample) -> Thread<'a>;
    /// Runs one instruction.
    fn step(&mut self) -> Event;
    /// Whether [`Self::step`] could bring it back here from a signal handler.
    fn can_resume_here(&self) -> bool {
        true
    }
    /// Delivers a signal, and stops at its handler's first instruction. It returns what that handler returns to.
    fn interrupt(&mut self, signal: i32) -> Caller;
    /// What `switch_fiber` returns to from the label `switched`, if its stack pointer is `sp` there.
    fn caller_of_switch(&self, sp: u64) -> Caller;
    /// What a fiber that stands at its first instruction would return to.
    fn caller_of_fiber(&self) -> Caller;
}
