//! What the runtimes share whose frames are on the native stack, and whose records are read after each sample.

#[cfg(any(target_arch = "aarch64", test))]
pub mod a64;
pub mod account;
#[cfg(any(test, feature = "fuzzing"))]
pub mod image;
pub mod lines;
pub mod memory;
mod pages;
pub mod proof;

use std::sync::LazyLock;

pub fn declare_metrics() {
    LazyLock::force(&account::BYTES);
}
