//! Opens files as a process would see them, without ever leaving its root directory.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, FileType, Mode, OFlags, ResolveFlags, StatxFlags};

/// A process's root directory. It stays usable after the process has gone.
#[derive(Debug)]
pub struct Root {
    directory: OwnedFd,
    /// When a mount namespace ends, its mounts are cut loose from one another, even under an open directory.
    _namespace: Option<File>,
}

impl Root {
    /// The root of the process or thread `id`.
    pub fn of_task(id: u32) -> io::Result<Self> {
        let namespace = File::open(format!("/proc/{id}/ns/mnt")).ok();
        Ok(Self { _namespace: namespace, ..Self::at(format!("/proc/{id}/root"))? })
    }

    /// The directory `path`, taken as a root.
    pub fn at(path: impl AsRef<Path>) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(Self { directory: rustix::fs::open(path.as_ref(), flags, Mode::empty())?, _namespace: None })
    }

    /// Whether both are the same directory of the same mount.
    pub fn is_same(&self, other: &Self) -> io::Result<bool> {
        let place = |root: &Self| {
            let (flags, wanted) =
                (AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC, StatxFlags::MNT_ID | StatxFlags::INO);
            rustix::fs::statx(&root.directory, "", flags, wanted).map(|status| (status.stx_mnt_id, status.stx_ino))
        };
        Ok(place(self)? == place(other)?)
    }

    /// Opens a regular file for reading. Symbolic links and `..` resolve inside this root.
    pub fn open(&self, path: impl AsRef<Path>) -> io::Result<File> {
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        // The kernel gives up on `..` when anything on the host is renamed or mounted meanwhile.
        let mut attempts =
            (0..8).map(|_| rustix::fs::openat2(&self.directory, path.as_ref(), flags, Mode::empty(), resolve));
        let found = attempts.find(|result| !matches!(result, Err(rustix::io::Errno::AGAIN)));
        Self::reopen(&found.unwrap_or(Err(rustix::io::Errno::AGAIN))?)
    }

    /// Opens for reading what an `O_PATH` descriptor refers to, if it is a regular file. Merely opening a device or
    /// a FIFO could block or have effects.
    pub fn reopen(handle: &OwnedFd) -> io::Result<File> {
        if FileType::from_raw_mode(rustix::fs::fstat(handle)?.st_mode) != FileType::RegularFile {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
        }
        // Without NONBLOCK, a lease on the file would hold us for 45 s.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        Ok(rustix::fs::open(format!("/proc/self/fd/{}", handle.as_raw_fd()), flags, Mode::empty())?.into())
    }
}
