//! What the live tests share. Each test works in a [`Sandbox`], so it profiles only what it starts.
//!
//! ```text
//! let sandbox = Sandbox::new();
//! let spin = sandbox.compile("spin.c", &[]);
//! sandbox.record(&[], &[&spin, "0.3"]).stacks.assert_chain(&["main", "outer", "middle", "leaf"]);
//!
//! let daemon = sandbox.daemon(&[]);
//! let _running = sandbox.spawn(&mut sandbox.command(&spin));
//! daemon.wait_for_stacks("comm=spin", "leaf").assert_chain(&["middle", "leaf"]);
//! ```

pub mod arch;
mod cgroup;
mod daemon;
mod folded;
mod process;
mod record;
mod sandbox;
mod short_calls;

use std::time::{Duration, Instant};

pub use cgroup::Cgroups;
pub use daemon::Daemon;
pub use folded::{Folded, Stack};
pub use process::{Finished, Process};
pub use record::Recording;
pub use sandbox::Sandbox;

/// The binary under test.
pub const PROFILERD: &str = env!("CARGO_BIN_EXE_profilerd");
/// The sources of the programs that tests profile.
pub const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs");

/// The files that are shipped for deployment.
pub const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy");
/// What `cargo xtask test` has packaged of the binary under test.
pub const PACKAGES: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/packages");

/// Whether this is a guest of `cargo xtask vm`, which the tests have to themselves.
pub fn in_guest() -> bool {
    std::env::var_os("LIVE_TESTS_IN_GUEST").is_some()
}

/// Long enough for a busy machine or an emulated one. Only a failing test waits it out.
fn patience() -> Duration {
    Duration::from_secs(if in_guest() { 600 } else { 120 })
}

/// A port on loopback that was free a moment ago, for a server that cannot choose its own.
pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// The path of `program` in a conda-forge environment that `cargo xtask test --full` installs.
#[track_caller]
pub fn tool(environment: &str, program: &str) -> String {
    let target = env!("CARGO_TARGET_TMPDIR").trim_end_matches("/tmp");
    let path = format!("{target}/tools/{environment}/{program}");
    assert!(std::path::Path::new(&path).exists(), "{path} is missing; `cargo xtask test --full` installs it");
    path
}

/// Go builds `go tool pprof` at its first use, which can take longer than a test waits for a command.
pub fn build_pprof() {
    assert!(std::process::Command::new("go").args(["tool", "-n", "pprof"]).output().unwrap().status.success());
}

/// Polls until `attempt` gives a value. `what` completes "timed out waiting for".
#[track_caller]
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(started.elapsed() < patience(), "timed out waiting for {what}");
        std::thread::sleep((started.elapsed() / 8).clamp(Duration::from_millis(5), Duration::from_millis(500)));
    }
}

/// Polls until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}
