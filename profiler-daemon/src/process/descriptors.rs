//! The open files, bounded in number and in time.
//!
//! Closing a file can block as opening it can. So this table is always the last owner, and only loaders empty it.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use profiler_binary::Root;
use profiler_support::clock::monotonic_nanos;

use crate::capture::FileKey;

/// An open file keeps its mount busy, so it is closed soon. It can be opened again while its process lives.
const IDLE_NANOS: u64 = 3_000_000_000;

/// One version of one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HandleKey {
    device: u64,
    inode: u64,
    size: u64,
    written: (i64, i64),
    /// When the inode was made, where the file system says.
    pub born: Option<SystemTime>,
}

impl HandleKey {
    pub fn of(file: &File) -> io::Result<Self> {
        let status = file.metadata()?;
        Ok(Self {
            device: status.dev(),
            inode: status.ino(),
            size: status.len(),
            written: (status.mtime(), status.mtime_nsec()),
            born: status.created().ok(),
        })
    }
}

/// An open file.
pub struct Handle {
    /// Open for reading.
    pub file: Arc<File>,
    /// The root of the process for which it was opened.
    pub root: Option<Arc<Root>>,
}

pub struct Descriptors {
    open: Mutex<HashMap<HandleKey, (Arc<Handle>, u64)>>,
    /// Those that are handed out no more, until their last user is done.
    retired: Mutex<Vec<Arc<Handle>>>,
    capacity: usize,
}

impl Descriptors {
    pub fn new(capacity: usize) -> Self {
        Self { open: Mutex::default(), retired: Mutex::default(), capacity }
    }

    /// The file, if it is open. It stays so for as long as the answer is held.
    pub fn get(&self, key: &HandleKey) -> Option<Arc<Handle>> {
        let mut open = self.open.lock();
        let (handle, used) = open.get_mut(key)?;
        *used = monotonic_nanos();
        Some(handle.clone())
    }

    /// Another descriptor for a file that is open, whatever has become of its name and its content.
    pub fn duplicate(&self, file: FileKey) -> Option<File> {
        let is_it = |key: &HandleKey| (key.device, key.inode) == (file.device, file.inode);
        let handle = self.open.lock().iter().find(|(key, _)| is_it(key)).map(|(_, (handle, _))| handle.clone())?;
        handle.file.try_clone().ok()
    }

    /// Keeps a file that has just been opened, or the same one from before.
    pub fn keep(&self, key: HandleKey, handle: Handle) -> Arc<Handle> {
        if let Some(known) = self.get(&key) {
            return known;
        }
        let handle = Arc::new(handle);
        let mut open = self.open.lock();
        let oldest = if open.len() < self.capacity { Vec::new() } else { take_oldest(&mut open) };
        let displaced = (oldest, open.insert(key, (handle.clone(), monotonic_nanos())));
        drop(open);
        drop(displaced);
        handle
    }

    pub fn is_empty(&self) -> bool {
        self.open.lock().is_empty() && self.retired.lock().is_empty()
    }

    /// Closes the idle files, and returns how many stay open.
    ///
    /// It also retires those that were opened under a root which is no longer among `held_roots`. Other processes may
    /// use the same file for ever, and so would keep that root's mount busy.
    pub fn evict_idle(&self, held_roots: impl FnOnce() -> HashSet<*const Root>) -> usize {
        let now = monotonic_nanos();
        let is_unused = |handle: &Arc<Handle>| Arc::strong_count(handle) == 1;
        let (mut open, mut retired) = (self.open.lock(), self.retired.lock());
        // With the table locked, no file can be added under a root that this lacks.
        let held_roots = held_roots();
        let has_lost_root =
            |handle: &Handle| handle.root.as_ref().is_some_and(|it| !held_roots.contains(&Arc::as_ptr(it)));
        let expired = open.extract_if(|_, (handle, used)| {
            has_lost_root(handle) || is_unused(handle) && now.saturating_sub(*used) > IDLE_NANOS
        });
        retired.extend(expired.map(|(_, (handle, _))| handle));
        let closing: Vec<_> = retired.extract_if(.., |handle| is_unused(handle)).collect();
        let left = open.len() + retired.len();
        drop((open, retired));
        drop(closing);
        left
    }
}

/// Takes out the oldest eighth of the files that are not in use, so that one search makes room for many.
fn take_oldest(open: &mut HashMap<HandleKey, (Arc<Handle>, u64)>) -> Vec<Arc<Handle>> {
    let unused = open.iter().filter(|(_, (handle, _))| Arc::strong_count(handle) == 1);
    let mut unused: Vec<_> = unused.map(|(key, (_, used))| (*used, *key)).collect();
    unused.sort_unstable_by_key(|(used, _)| *used);
    unused.iter().take(unused.len().div_ceil(8)).filter_map(|(_, key)| Some(open.remove(key)?.0)).collect()
}
