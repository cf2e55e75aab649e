//! Keeps the daemon within the CPU time and the memory that its operator allows.

mod cpu;
mod memory;
mod shares;
mod waits;

pub use cpu::CpuBudget;
pub use memory::MemoryBudget;
pub use shares::Shares;
pub use waits::{WaitBudget, WaitOrder};
