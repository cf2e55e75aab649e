//! Knows each process's code as of each sample's time, and opens the files behind it.
//!
//! [`Processes`] belongs to the sampling thread and does no I/O. All that can block is in [`Files`] and [`ProcSnapshot`],
//! which loader threads run.

mod binaries;
mod chunks;
mod descriptors;
mod files;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod identity;
mod known_binary;
mod locate;
mod mapping;
mod proc_snapshot;
mod procfs;
mod reader;
mod reconcile;
mod rereads;
mod roots;
mod selected;
mod space;
mod state;
mod table;
mod target;
#[cfg(test)]
mod tests;

pub use descriptors::Handle;
pub use files::Files;
pub use locate::ProcessLocator;
pub use mapping::{Content, Loaded, MappedFile, Mapping};
pub use proc_snapshot::{ProcSnapshot, Scope};
pub use reader::LiveProcess;
pub use selected::selected_pids;
pub use space::AddressSpace;
pub use state::{Process, task_name};
pub use table::{ProcessKey, Processes};
pub use target::{Access, ProcessTarget};
