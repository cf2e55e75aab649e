//! Turns the snapshots of a dying process into one report, on the fault or the OOM kill that began its death.

mod address;
mod fold;
mod kills;
mod oom;
mod origin;
mod report;
mod signal;
mod tracker;

pub use report::Unnamed;
pub use tracker::Crashes;
