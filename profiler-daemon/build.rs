//! Picks the target's eBPF object, and refuses to build the daemon around one that is older than its sources.

use std::path::Path;
use std::{env, fs, io};

#[path = "../profiler-ebpf/prebuilt/digest.rs"]
mod digest;

fn main() -> io::Result<()> {
    for path in digest::SOURCES.iter().chain([&digest::STAMP]) {
        println!("cargo::rerun-if-changed=../{path}");
    }
    println!("cargo::rustc-env=TARGET_ARCH={}", env::var("CARGO_CFG_TARGET_ARCH").map_err(io::Error::other)?);
    let workspace = Path::new("..");
    let wanted = digest::sources_line(workspace)?;
    if !fs::read_to_string(workspace.join(digest::STAMP))?.lines().any(|line| line == wanted) {
        println!("cargo::error=the eBPF sources have changed since their object was built: run `cargo xtask ebpf`");
    }
    Ok(())
}
