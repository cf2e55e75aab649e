//! The programs for off-CPU time and thread dumps.
//!
//! A thread's stack does not change while it waits. So the hook takes it at the *end* of a wait, just before the thread
//! runs again, when the length is known and no long wait can be missed. A sweep, which the daemon runs at the end of each
//! window, accounts for the waits that are still going on: with a stack the first time, and without one after that.
//!
//! ```text
//!   since               sweep            sweep       woken    on a CPU
//!     |-------------------|----------------|-----------|---------|
//!       piece, with stack   piece            piece, whose end is runnable
//! ```

mod hook;
mod iterator;
mod send;
mod waiters;
