//! What machine code shows of a frame, on any architecture.

use std::ops::Range;
use std::sync::Arc;

use profiler_binary::Fde;

use crate::rule::Rule;
use crate::trace::Position;

/// The instruction that ends at a return address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Call {
    /// It is no call.
    #[default]
    None,
    /// It calls the address this far from the return address.
    Direct(i32),
    /// It calls through a register or memory.
    Indirect,
    /// The code could not be read.
    Unknown,
}

/// What is special about a frame at this address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// Nothing.
    #[default]
    Ordinary,
    /// It is the outermost frame of a thread or a fiber.
    Root,
    /// It is the return address that `makecontext` plants under a fiber.
    FiberRoot,
    /// It is just past a program's entry point, and so the root if it stands at the start of the stack.
    NearEntry,
    /// It follows a `clone` system call and has no table, as in glibc. The result, in DWARF register 0, is 0 in the new thread.
    AfterClone,
    /// It clears the frame pointer before its call, as the ABI asks of a thread's first frame.
    ClearsFramePointer,
    /// Its caller did not call it, but was interrupted.
    Interrupts,
    /// Its table calls it a signal frame, but has the return address where a call puts it. OCaml marks its switches of
    /// stack so, to keep debuggers from stopping at them.
    MayInterrupt,
    /// It is the return from a signal handler. No call leads here, and its caller was interrupted.
    SignalReturn,
    /// A runtime has left a fiber's stack here to grow it, and has noted where the fiber is parked.
    ResumesParked,
    /// A runtime moves to another stack in this function, with no frame pointer to rely on. Its rule holds for the
    /// stack pointer from before that.
    SwitchesStack,
}

/// How sure it is that a path through the instructions leaves the function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Confidence {
    /// It ends in a return.
    Returns,
    /// It ends in a jump through a pointer, after an epilogue or as in a PLT stub. Or it returns on a stack that a
    /// scratch register points at, which may be another fiber's.
    Jumps,
    /// It is no way out, but the way in from what looks like a prologue. A way out agrees with it.
    EntersAndLeaves,
    /// The same, where none does.
    Enters,
    /// It ends in a jump through a pointer with no epilogue. Threaded code leaves its frame in place at those.
    BareJump,
    /// It ends in a jump through a table, as a `switch` does.
    TableJump,
    /// It passes a call that may never return, and so may have run into the next function.
    Doubtful,
}

/// Whether a call to one address can lead to a frame at another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reach {
    /// It does.
    Proven {
        /// The frame's rule, on the path that was followed.
        rule: Arc<Rule>,
        /// If so, another path may leave a larger frame, as one does that pushes arguments in a loop.
        has_frame_pointer: bool,
    },
    /// Every path was followed, and none gets there.
    Never,
    /// Some path could not be followed.
    Unknown,
}

/// What one instruction does to the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackStep {
    /// It adds this to the stack pointer.
    Moves(i64),
    /// It computes the stack pointer.
    Computes,
    /// It pushes the frame pointer.
    PushesFramePointer,
    /// It stores the frame pointer in the frame.
    StoresFramePointer,
    /// It pops the frame pointer.
    PopsFramePointer,
}

/// The bytes of code, in whichever addresses its reader counts.
pub trait Text {
    /// Fills as much of `buffer` as can be read from `address` on, and returns how much that is.
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize;
}

/// What an architecture's machine code shows, where no table does.
pub(crate) trait Instructions: Sync {
    /// What precedes a return address.
    fn call_before(&self, text: &dyn Text, address: u64) -> Call;
    /// The role that the bytes around `pc` give it.
    fn role(&self, text: &dyn Text, pc: u64, position: Position) -> Role;
    /// Whether [`Self::role`] finds no role that comes before a table's at any of these addresses, when it is interrupted.
    fn is_ordinary_throughout(&self, text: &dyn Text, addresses: Range<u64>) -> bool;
    /// What `code` does to the stack up to its first jump or return, if no branch is taken.
    fn stack_steps(&self, code: &[u8]) -> Box<[StackStep]>;
    /// Whether the entry's plain rules can be taken to hold at every instruction, and not only at calls.
    fn is_table_exact(&self, text: &dyn Text, entry: &Fde) -> bool;
    /// The entry's rule for `pc`, corrected where tables are known to get it wrong.
    fn repair_table_rule(&self, text: &dyn Text, entry: &Fde, pc: u64, position: Position, rule: Rule) -> Rule;
}

/// What the paths through an architecture's machine code show.
pub(crate) trait Paths: Sync {
    /// The ways out of the function from `pc`, the surest first.
    fn exits(&self, text: &dyn Text, pc: u64, position: Position) -> Vec<(Confidence, Rule)>;
    /// Those, and the ways in from what looks like a prologue. Only a compiler's code is regular enough for that.
    fn exits_or_entries(&self, text: &dyn Text, pc: u64, position: Position) -> Vec<(Confidence, Rule)>;
    /// Follows the instructions from the start of a function to `pc`.
    fn reach(&self, text: &dyn Text, function: u64, pc: u64) -> Reach;
    /// The first address on the likeliest path from `pc` that `is_wanted`. That path goes round each loop once.
    fn first_on_path(&self, text: &dyn Text, pc: u64, is_wanted: &dyn Fn(u64) -> bool) -> Option<u64>;
}
