//! Counts stacks by process and thread, before they have names.

mod batch;
mod dump;
mod resolve;
#[cfg(test)]
mod tests;

pub use batch::{Batch, FrameId, RawFrame, Source, Timing};
pub use dump::UnnamedDump;
pub use resolve::{Resolver, Unwound};
