//! The entry points that the daemon attaches, and the selection of tasks that they share.

mod crash;
mod lifecycle;
mod oom;
mod sampler;
mod select;
mod waits;
