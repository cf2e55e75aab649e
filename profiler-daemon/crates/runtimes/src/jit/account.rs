//! Counts the memory that is spent on what is read of each runtime.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use profiler_support::{capacity, metrics};
use prometheus::IntGauge;

/// The memory for one runtime in one process, and that for all of them.
const MAX_BYTES: usize = 10 << 20;
const MAX_BYTES_IN_ALL: usize = 64 << 20;
/// However many there are, each may take this much.
const FAIR_BYTES: usize = 512 << 10;

/// What no sample has needed for twice this long is forgotten.
pub const AGE_NANOS: u64 = 300_000_000_000;

pub static BYTES: LazyLock<IntGauge> =
    LazyLock::new(|| metrics::gauge("runtime_cache_bytes", "Memory of what was read of runtimes' code and methods."));
static ACCOUNTS: AtomicUsize = AtomicUsize::new(0);

/// One runtime's bytes.
pub struct Account(Arc<AtomicUsize>);

/// Bytes that count until it is dropped.
pub struct Charge(Arc<AtomicUsize>, usize);

impl Account {
    pub fn new() -> Self {
        ACCOUNTS.fetch_add(1, Relaxed);
        Self(Arc::default())
    }

    pub fn charge(&self, bytes: usize) -> Charge {
        self.0.fetch_add(bytes, Relaxed);
        BYTES.add(bytes as i64);
        Charge(self.0.clone(), bytes)
    }

    /// Whether it has more than its share.
    pub fn is_overdrawn(&self) -> bool {
        let (bytes, in_all) = (self.0.load(Relaxed), || capacity::scaled(MAX_BYTES_IN_ALL));
        bytes > MAX_BYTES
            || bytes > FAIR_BYTES && BYTES.get() > in_all() as i64 && bytes > in_all() / ACCOUNTS.load(Relaxed)
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        ACCOUNTS.fetch_sub(1, Relaxed);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
        BYTES.sub(self.1 as i64);
    }
}
