//! ELF files, known by their content. Every byte of them is untrusted, so they are read with `pread`, never mapped.

pub mod debug_file;
pub mod headers;
mod identity;
mod read;
mod root;

pub use identity::{Fingerprint, OpenBinary};
pub use read::ReadAt;
pub use root::Root;
