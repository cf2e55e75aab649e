//! Refuses to build the daemon around an eBPF object that is older than its sources.

use std::path::Path;
use std::{fs, io};

#[path = "../profiler-ebpf/prebuilt/digest.rs"]
mod digest;

fn main() -> io::Result<()> {
    for path in digest::SOURCES.iter().chain([&digest::STAMP]) {
        println!("cargo::rerun-if-changed=../{path}");
    }
    let workspace = Path::new("..");
    let wanted = digest::sources_line(workspace)?;
    if !fs::read_to_string(workspace.join(digest::STAMP))?.lines().any(|line| line == wanted) {
        println!("cargo::error=the eBPF sources have changed since their object was built: run `cargo xtask ebpf`");
    }
    Ok(())
}
