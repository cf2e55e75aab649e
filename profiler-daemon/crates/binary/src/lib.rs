//! ELF files, and what tells them apart. Every byte of them is untrusted, so they are read with `pread`, never mapped.

pub mod aarch64;
pub mod debug_file;
mod elf;
mod exports;
mod frame_table;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
pub mod gopclntab;
pub mod headers;
mod identity;
mod pages;
mod read;
mod root;
mod sealed;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
use aarch64 as arch;
pub use elf::Binary;
pub use exports::Exports;
pub use frame_table::{Fde, FrameTable, TableKind};
pub use identity::{Fingerprint, OVERLAYFS_MAGIC, OpenBinary, Sketch};
pub use pages::Pages;
pub use read::{ReadAt, Watched};
pub use root::Root;
pub use sealed::SealedCopy;
#[cfg(target_arch = "x86_64")]
use x86_64 as arch;
