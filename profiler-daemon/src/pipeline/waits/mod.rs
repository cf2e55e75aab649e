//! Threads that wait: off-CPU time, and thread dumps.
//!
//! Their samples are unwound and named as all others are. On the sampling thread, `sweeps` and `dumps` run the kernel's
//! iterator over tasks, each a `pass` at a time. On the symbolization thread, the `ledger` makes slices of off-CPU time.

mod cadence;
mod dumps;
mod ledger;
mod pass;
mod sweeps;

pub use cadence::Pieces;
pub use dumps::{DumpError, DumpReply, Dumps};
pub use ledger::{Ledger, NamedStack, Swept};
pub use pass::Progress;
pub use sweeps::{FlushRequest, Sweeps};
