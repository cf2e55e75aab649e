//! Holds root directories, so that files can still be opened for a few seconds after their container has gone.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use profiler_binary::Root;
use profiler_support::clock::monotonic_nanos;

use super::locate::ProcessLocator;

/// How long a root outlasts its last process. It must exceed the time for which the kernel does not announce it again.
const LINGER_NANOS: u64 = 4_000_000_000;

struct Held {
    root: Arc<Root>,
    used: u64,
    /// Whether it had a process at the last call of [`Roots::evict_idle`].
    is_live: bool,
    /// The process through which it was opened, or last checked.
    opener: u32,
}

fn key_of(locator: &ProcessLocator) -> (u64, u64) {
    (locator.mount_namespace, locator.root)
}

fn namespace_of(id: u32) -> Option<u64> {
    std::fs::metadata(format!("/proc/{id}/ns/mnt")).ok().map(|namespace| namespace.ino())
}

/// The process's root as of now, unless it has left `namespace`.
fn open(locator: &ProcessLocator, namespace: u64) -> Option<Root> {
    locator.tasks().find_map(|id| Root::of_task(id).ok().filter(|_| namespace_of(id) == Some(namespace)))
}

/// By mount namespace and [`profiler_common::Task::root`], which is 0 where it is unknown.
pub struct Roots {
    held: Mutex<HashMap<(u64, u64), Held>>,
    capacity: usize,
}

impl Roots {
    pub fn new(capacity: usize) -> Self {
        Self { held: Mutex::default(), capacity }
    }

    /// Opens the process's root unless that is held already.
    pub fn hold(&self, locator: &ProcessLocator) {
        let Some(namespace) =
            Some(locator.mount_namespace).filter(|&known| known != 0).or_else(|| namespace_of(locator.pid))
        else {
            return;
        };
        let (key, used) = ((namespace, locator.root), monotonic_nanos());
        if self.held.lock().get_mut(&key).map(|held| held.used = used).is_some() {
            return;
        }
        let Some(root) = open(locator, namespace) else { return };
        let new = Held { root: Arc::new(root), used, is_live: false, opener: locator.pid };
        let mut held = self.held.lock();
        let candidates = (held.len() >= self.capacity).then(|| held.iter()).into_iter().flatten();
        let oldest = candidates.min_by_key(|(_, held)| held.used).map(|(key, _)| *key);
        let displaced = (oldest.and_then(|oldest| held.remove(&oldest)), held.insert(key, new));
        // The end of a mount namespace takes milliseconds.
        drop(held);
        drop(displaced);
    }

    /// The roots in which the process's files may be: its own, then the others of its mount namespace.
    pub fn candidates(&self, locator: &ProcessLocator) -> Vec<Arc<Root>> {
        let held = self.held.lock();
        let mut found: Vec<_> =
            held.iter().filter(|((namespace, _), _)| *namespace == locator.mount_namespace).collect();
        found.sort_by_key(|((_, root), _)| *root != locator.root);
        found.into_iter().take(4).map(|(_, held)| held.root.clone()).collect()
    }

    /// The addresses of the roots that are held.
    pub fn addresses(&self) -> HashSet<*const Root> {
        self.held.lock().values().map(|held| Arc::as_ptr(&held.root)).collect()
    }

    /// Opens a root again through `user`, one of its processes, and keeps that one if it is another directory.
    fn check(&self, known: &Root, user: &ProcessLocator) {
        let other = open(user, user.mount_namespace).filter(|root| root.is_same(known).is_ok_and(|is_same| !is_same));
        let mut other = other.map(Arc::new);
        if let Some(held) = self.held.lock().get_mut(&key_of(user)) {
            held.opener = user.pid;
            other.iter_mut().for_each(|other| std::mem::swap(&mut held.root, other));
        }
    }

    /// Lets go of the roots that no process has had for a while. `live` are the sampled processes, sorted by mount
    /// namespace and root.
    ///
    /// A root is opened after its sample, when the process may have called `chroot`. So it is checked once its opener is
    /// no longer among its processes.
    pub fn evict_idle(&self, live: &[ProcessLocator]) -> usize {
        let (now, mut doubtful) = (monotonic_nanos(), Vec::new());
        let mut held = self.held.lock();
        for (&key, held) in held.iter_mut() {
            let users =
                &live[live.partition_point(|it| key_of(it) < key)..live.partition_point(|it| key_of(it) <= key)];
            if let Some(user) = users.first().filter(|_| users.iter().all(|user| user.pid != held.opener)) {
                doubtful.push((held.root.clone(), user));
            }
            // No sample has said which root the opener has, so it lasts as long as that process.
            let is_live = !users.is_empty() || key.1 == 0 && super::procfs::exists(held.opener);
            if std::mem::replace(&mut held.is_live, is_live) || is_live {
                held.used = now;
            }
        }
        let expired: Vec<_> = held.extract_if(|_, held| now.saturating_sub(held.used) > LINGER_NANOS).collect();
        let left = held.len();
        drop(held);
        drop(expired);
        doubtful.into_iter().for_each(|(root, user)| self.check(&root, user));
        left
    }
}
