//! What becomes of waiting threads' samples. On the symbolization thread, the `ledger` makes slices of off-CPU time.

mod cadence;
mod ledger;
mod reply;

pub use cadence::{Cadence, Pieces};
pub use ledger::{Ledger, NamedStack, Swept};
pub use reply::{DumpError, DumpReply};
