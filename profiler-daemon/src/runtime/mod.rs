//! What particular language runtimes need, a folder to each.

pub mod go;
pub mod jit;
