//! What particular language runtimes need, a folder to each.

pub mod go;
pub mod interpreter;
pub mod jit;
pub mod python;
