//! What tells one file from another. Paths and inodes repeat, and any file can claim a build ID.

use std::fs::File;
use std::sync::Arc;

use super::Root;
use crate::model::Module;

/// A digest of a file's size and content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint(pub u128);

/// A file that a process mapped, with all that is needed to name its addresses after the process has gone.
///
/// It keeps the process's mounts alive, so hold it only while it is in use.
#[derive(Clone, Debug)]
pub struct OpenBinary {
    /// Its identity.
    pub fingerprint: Fingerprint,
    /// Its path, as the process saw it, and its build ID.
    pub module: Arc<Module>,
    /// Open for reading. The vDSO is a copy in a memfd.
    pub file: Arc<File>,
    /// The process's root directory, where that could be opened.
    pub root: Option<Arc<Root>>,
}
