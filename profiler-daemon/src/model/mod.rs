//! The plain data that the stages hand to one another. Nothing here does I/O.

mod address;
mod crash;
mod location;
mod outcome;
mod process;
mod slice;

pub use address::{ElfAddress, FileOffset};
pub use crash::{CrashFrame, CrashReport};
pub use location::{FrameKind, Line, Location, Module};
pub use outcome::{Outcome, Truncation};
pub use process::{Labels, ProcessId, ProcessInfo, label};
pub use slice::{Slice, Stack, StackCount, WINDOW};
