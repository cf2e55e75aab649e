//! Runs the kernel's iterator over tasks on the sampling thread: `sweeps` for off-CPU time, and `dumps` of threads. Their
//! samples are unwound and named as all others are.

mod dumps;
mod paced;
mod sweeps;

pub use dumps::Dumps;
pub use paced::Progress;
pub use sweeps::{FlushRequest, Sweeps};
