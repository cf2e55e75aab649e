//! A process's files and memory, as a runtime reads them. The daemon answers from the live process, and a fixture from
//! a recording.

use profiler_binary::ReadAt;
use profiler_common::Task;

/// A file that a process has written.
pub struct OpenFile<'a> {
    /// Its bytes.
    pub content: Box<dyn ReadAt + 'a>,
    /// Its size when it was opened.
    pub size: u64,
    /// Its owner's user ID.
    pub owner: u32,
    /// When it was last written, on the samples' clock. It is `None` if that was before the boot.
    pub written: Option<u64>,
}

/// Reads a process's files and memory. Any call can block, so only a loader thread has one.
pub trait ProcessReader {
    /// The thread that was sampled last.
    fn task(&self) -> &Task;
    /// The present time on the samples' clock.
    fn now(&self) -> u64;
    /// By how many nanoseconds the process's `CLOCK_MONOTONIC` is ahead of the samples' clock.
    fn clock_offset(&self) -> Option<i64>;
    /// Opens a regular file under the process's root directory.
    fn open(&self, path: &str) -> Option<OpenFile<'_>>;
    /// Opens a file that the process itself has mapped as code, and not inherited, by its last path component.
    fn open_mapped(&self, is_wanted: fn(&[u8]) -> bool) -> Option<OpenFile<'_>>;
    /// Whether `address` is in an executable mapping. This does no I/O.
    fn is_code(&self, address: u64) -> bool;
    /// Whether it is in one that has no file. This does no I/O.
    fn is_generated(&self, _address: u64) -> bool {
        false
    }
    /// The last path component of the file that is mapped as code at `address`. This does no I/O.
    fn mapped_name(&self, _address: u64) -> Option<&[u8]> {
        None
    }
    /// The process's memory, in which an offset is an address. It is `None` once the process has gone.
    fn memory(&self) -> Option<&dyn ReadAt>;
}
