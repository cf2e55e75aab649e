//! Opens mapped files and finds out what they are. All but [`Files::pin`] can block.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use profiler_binary::{FrameTable, Pages, Root, Sketch};
use profiler_model::Module;
use profiler_support::clock::monotonic_nanos;
use profiler_support::metrics;
use prometheus::{IntCounter, IntGauge};

use super::binaries::{Binaries, Identity};
use super::descriptors::{Descriptors, Handle, HandleKey};
use super::locate::{self, ProcessLocator};
use super::mapping::{Loaded, MappedFile, Mapping};
use super::roots::Roots;

/// A file system that has kept a loader this long is taken to hang, and is given no more of them.
const HUNG_NANOS: u64 = 3_000_000_000;

static OPEN: LazyLock<IntGauge> =
    LazyLock::new(|| metrics::gauge("held_files", "Binaries and root directories of targets that are held open."));
static FAILURES: LazyLock<IntCounter> =
    LazyLock::new(|| metrics::counter("file_failures_total", "Times that a mapped file could not be opened or read."));

/// The files of all processes.
pub struct Files {
    /// What the unwinder has read lately.
    pub pages: Pages,
    /// Where debug files are looked for on the host, since they may have a `.debug_frame`.
    pub(super) debug_dirs: Vec<PathBuf>,
    roots: Roots,
    descriptors: Descriptors,
    binaries: Binaries,
    /// The devices that loaders are waiting for, and since when.
    waits: Mutex<Vec<(u64, u64)>>,
    vdso: Option<File>,
    hasher: RandomState,
    identified: AtomicU64,
}

/// Marks a device as being waited for.
pub struct Wait<'a>(&'a Files, (u64, u64));

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        let mut waits = self.0.waits.lock();
        if let Some(index) = waits.iter().position(|wait| *wait == self.1) {
            waits.swap_remove(index);
        }
    }
}

impl Default for Files {
    fn default() -> Self {
        Self::new(Vec::new())
    }
}

impl Files {
    /// `debug_dirs` are searched before `/usr/lib/debug`.
    pub fn new(mut debug_dirs: Vec<PathBuf>) -> Self {
        debug_dirs.push("/usr/lib/debug".into());
        let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX).min(4096)
            as usize;
        OPEN.set(0);
        LazyLock::force(&FAILURES);
        FrameTable::declare_metrics();
        Self {
            pages: Pages::default(),
            debug_dirs,
            // A root takes two descriptors. Half of them all are left to sockets, perf events and the symbolizer.
            roots: Roots::new(limit / 8),
            descriptors: Descriptors::new(limit / 4),
            binaries: Binaries::default(),
            waits: Mutex::default(),
            hasher: RandomState::new(),
            identified: AtomicU64::new(0),
            vdso: locate::copy_vdso().inspect_err(|error| tracing::warn!("cannot read the vDSO: {error}")).ok(),
        }
    }

    /// Keeps the process's root directory within reach.
    pub fn hold_root(&self, locator: &ProcessLocator) {
        self.roots.hold(locator);
    }

    /// The process's root directory.
    pub fn root(&self, locator: &ProcessLocator) -> Option<Arc<Root>> {
        self.roots.hold(locator);
        self.roots.candidates(locator).into_iter().next()
    }

    /// Goes up whenever a mapped file has been opened for the first time.
    pub fn identified(&self) -> u64 {
        self.identified.load(Ordering::Acquire)
    }

    /// Keeps a file open, if it is. This never blocks.
    pub fn pin(&self, loaded: &Loaded) -> Option<Arc<Handle>> {
        let key = *loaded.handle.lock();
        self.descriptors.get(&key)
    }

    /// To be held around I/O on `file`. It is refused if the file's device hangs.
    pub fn wait_for(&self, file: &MappedFile) -> Option<Wait<'_>> {
        let (now, mut waits) = (monotonic_nanos(), self.waits.lock());
        if waits.iter().any(|&(device, since)| device == file.key.device && now.saturating_sub(since) > HUNG_NANOS) {
            return None;
        }
        waits.push((file.key.device, now));
        Some(Wait(self, (file.key.device, now)))
    }

    /// Opens the file behind a mapping, whatever it holds and however it has changed.
    pub fn open_any(&self, mapping: &Mapping, locator: &ProcessLocator) -> Option<File> {
        let file = mapping.file.as_ref()?;
        if file.key.inode == 0 {
            return self.vdso.as_ref()?.try_clone().ok();
        }
        let found = locate::open(file, mapping, locator, &self.roots.candidates(locator));
        // An earlier run of the same program may have left it open, and so kept its number from going to another.
        found.or_else(|| self.descriptors.duplicate(file.key))
    }

    /// Opens the ELF file behind a mapping. After the first call, [`Mapping::content`] says what that is.
    pub fn open(&self, mapping: &Mapping, locator: &ProcessLocator) -> Option<Arc<Handle>> {
        let file = mapping.file.as_ref().filter(|file| !file.failed_lately(locator.pid))?;
        if let Some((_, None)) = file.opened.get() {
            return None;
        }
        let handle = self.wait_for(file).and_then(|_wait| self.open_elf(file, mapping, locator));
        if handle.is_none() && !matches!(file.opened.get(), Some((_, None))) {
            self.note_failure(file, locator.pid);
        }
        handle
    }

    /// Has the file left alone for a while, as far as this process goes.
    pub fn note_failure(&self, file: &MappedFile, pid: u32) {
        tracing::debug!("cannot read {:?} of process {pid}", file.path());
        FAILURES.inc();
        file.note_failure(pid);
    }

    fn open_elf(&self, mapped: &MappedFile, mapping: &Mapping, locator: &ProcessLocator) -> Option<Arc<Handle>> {
        let loaded = || mapped.opened.get().and_then(|(_, loaded)| loaded.as_ref());
        if let Some((loaded, handle)) = loaded().and_then(|loaded| Some((loaded, self.pin(loaded)?)))
            && HandleKey::of(&handle.file).is_ok_and(|key| key == *loaded.handle.lock())
        {
            return Some(handle);
        }
        let (began, file) = (monotonic_nanos(), self.open_any(mapping, locator)?);
        let key = HandleKey::of(&file).ok()?;
        if mapped.opened.get().is_none() {
            let loaded = self.binaries.identify(&file).ok()?.map(|Identity { binary, own, sketch }| {
                let module =
                    Module { path: mapped.path().to_string_lossy().into_owned(), build_id: binary.build_id.clone() };
                let written = if mapped.key.inode == 0 { 0 } else { written(&file).unwrap_or(0) };
                let name_id = self.hasher.hash_one((own, &module.path)) | 1 << 63;
                Loaded { binary, own, sketch, name_id, module: Arc::new(module), handle: key.into(), written }
            });
            let _ = mapped.opened.set((began, loaded));
            self.identified.fetch_add(1, Ordering::Release);
        }
        let root = self.roots.candidates(locator).into_iter().next();
        has_same_content(loaded()?, &file, key)
            .then(|| self.descriptors.keep(key, Handle { file: Arc::new(file), root }))
    }

    /// Forgets the binaries that no process maps, and all pages.
    pub fn evict(&self) {
        self.pages.clear();
        self.binaries.evict();
    }

    /// Whether any target's file is open. This never blocks.
    pub fn holds_files(&self) -> bool {
        !self.descriptors.is_empty()
    }

    /// Closes what is idle, in the `count`th second. It must be called in every tenth at least, with the sorted roots
    /// of live processes.
    pub fn evict_idle(&self, count: u64, live_roots: &[ProcessLocator]) {
        self.binaries.tick(count);
        OPEN.set((self.roots.evict_idle(live_roots) + self.descriptors.evict_idle(|| self.roots.addresses())) as i64);
    }
}

/// Whether `file`, which has `key` now, is what was loaded. It may have been touched, or put back after some damage.
fn has_same_content(loaded: &Loaded, file: &File, key: HandleKey) -> bool {
    let known = *loaded.handle.lock();
    // A write to an image's file makes a new inode under the same number. Other containers still share the old one.
    let is_same = key == known || key.born == known.born && Sketch::of(file).is_ok_and(|it| it == loaded.sketch);
    if is_same {
        *loaded.handle.lock() = key;
    }
    is_same
}

/// When the file's content was last written or the file was made, on the samples' clock.
///
/// Any time can be set as the time of writing, but doing so also sets the time of change.
fn written(file: &File) -> Option<u64> {
    let status = file.metadata().ok()?;
    let changed =
        SystemTime::UNIX_EPOCH + Duration::new(status.ctime().try_into().ok()?, status.ctime_nsec().try_into().ok()?);
    let written = status.modified().ok()?.min(changed).max(status.created().unwrap_or(SystemTime::UNIX_EPOCH));
    let now = monotonic_nanos();
    now.checked_sub(written.elapsed().ok()?.as_nanos().try_into().ok()?)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use profiler_binary::{Fingerprint, ReadAt};
    use profiler_model::FileOffset;

    use super::*;
    use crate::capture::{FileKey, MappedCode};
    use crate::process::known_binary::KnownBinary;

    const PROGRAM: &str = "/bin/true";

    /// Fails one read, by its number.
    struct Flaky(File, Cell<i32>);

    impl ReadAt for Flaky {
        fn read_at(&self, offset: FileOffset, buffer: &mut [u8]) -> std::io::Result<()> {
            match self.1.replace(self.1.get() - 1) {
                0 => Err(std::io::Error::from_raw_os_error(libc::EIO)),
                _ => self.0.read_at(offset, buffer),
            }
        }
    }

    #[test]
    fn no_failed_read_gives_a_binary_with_parts_missing() {
        for failing in 0.. {
            let file = Flaky(File::open(PROGRAM).unwrap(), Cell::new(failing));
            let parsed = KnownBinary::read(&file, Fingerprint(0));
            if file.1.get() >= 0 {
                return assert!(failing > 3 && parsed.is_ok());
            }
            assert!(parsed.is_err(), "the failure of read {failing} was passed over");
        }
    }

    #[test]
    fn a_file_that_was_damaged_and_put_back_can_be_read_again() {
        let (files, copy) = (Files::default(), tempfile::NamedTempFile::new().unwrap());
        let content = std::fs::read(PROGRAM).unwrap();
        std::fs::write(&copy, &content).unwrap();
        copy.as_file().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        let status = copy.as_file().metadata().unwrap();
        let code = MappedCode {
            file: FileKey { device: status.dev(), inode: status.ino(), generation: 0 },
            path: copy.path().as_os_str().as_encoded_bytes().into(),
            ..MappedCode::anonymous(0..4096)
        };
        let mapping = Mapping { file: MappedFile::of(&code).map(Arc::new), ..Mapping::anonymous(0..4096, u64::MAX) };
        // A file that has failed is left alone for a while, but only for the same process.
        let opens = |pid| files.open(&mapping, &ProcessLocator::of_pid(pid)).is_some();
        assert!(opens(u32::MAX));
        std::fs::write(&copy, vec![0; content.len()]).unwrap();
        assert!(!opens(u32::MAX));
        std::fs::write(&copy, &content).unwrap();
        assert!(opens(u32::MAX - 1));
    }
}
