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

mod daemon;
mod folded;
mod process;
mod record;
mod sandbox;

use std::time::{Duration, Instant};

pub use daemon::Daemon;
pub use folded::Folded;
pub use process::{Finished, Process};
pub use sandbox::Sandbox;

/// The binary under test.
pub const PROFILERD: &str = env!("CARGO_BIN_EXE_profilerd");
/// The sources of the programs that tests profile.
pub const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs");

/// Long enough for a busy machine or an emulated one. Only a failing test waits it out.
const PATIENCE: Duration = Duration::from_secs(120);

/// The path of `program` in a conda-forge environment that `cargo xtask test --full` installs.
#[track_caller]
pub fn tool(environment: &str, program: &str) -> String {
    let target = env!("CARGO_TARGET_TMPDIR").trim_end_matches("/tmp");
    let path = format!("{target}/tools/{environment}/{program}");
    assert!(std::path::Path::new(&path).exists(), "{path} is missing; `cargo xtask test --full` installs it");
    path
}

/// Polls until `attempt` gives a value. `what` completes "timed out waiting for".
#[track_caller]
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "timed out waiting for {what}");
        std::thread::sleep((started.elapsed() / 8).clamp(Duration::from_millis(5), Duration::from_millis(500)));
    }
}

/// Polls until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}
