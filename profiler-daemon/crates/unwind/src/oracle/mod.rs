//! Unwinds random programs at every instruction, and compares each stack with the one that the program really has.

mod aarch64;
mod build;
mod examination;
mod fibers;
mod memory;
mod platform;
mod program;
mod random;
mod stepper;
mod subject;
mod target;
mod writer;
#[cfg(target_arch = "x86_64")]
mod x86_64;
