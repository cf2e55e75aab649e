//! Tests that drive the `profilerd` binary against the real kernel. They need root: run `cargo xtask test`.
#![cfg(test)]

mod access;
mod answers;
mod capabilities;
mod cli;
mod deploy;
mod dotnet;
mod endurance;
mod exact;
mod guest;
mod history;
mod hosts;
mod interpreters;
mod java;
mod labels;
mod metrics;
mod names;
mod node;
mod offline;
mod push;
mod python;
mod stacks;
mod support;
mod symbolizer;
mod waits;
