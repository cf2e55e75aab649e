//! Threads that the daemon can't do its job without. Once one has panicked, the health probes fail and systemd's watchdog
//! is no longer fed, so that the daemon is restarted.

use std::io;
use std::sync::OnceLock;
use std::thread::{self, JoinHandle};

static FIRST_DEAD: OnceLock<String> = OnceLock::new();

/// Is dropped when its thread ends.
struct Guard(String);

impl Drop for Guard {
    fn drop(&mut self) {
        if thread::panicking() {
            FIRST_DEAD.get_or_init(|| self.0.clone());
        }
    }
}

/// Starts such a thread.
pub fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> io::Result<JoinHandle<T>> {
    let name = name.to_owned();
    thread::Builder::new().name(name.clone()).spawn(|| {
        let _guard = Guard(name);
        work()
    })
}

/// The name of the first that has panicked.
pub fn dead_thread() -> Option<&'static str> {
    FIRST_DEAD.get().map(String::as_str)
}
