//! One CPU's ring of perf side-band records, which aya does not open.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU64, Ordering};

use perf_event_open_sys::bindings as perf;
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags};
use rustix::param::page_size;

use super::event::time_of;
use super::throttle::Throttle;

/// A record with the longest path.
const MAX_RECORD: u64 = 4096 + 128;

static KERNEL_CODE_CHANGES: AtomicU64 = AtomicU64::new(0);

/// Goes up when the kernel may have generated or freed code, such as a BPF program.
pub fn kernel_code_changes() -> u64 {
    KERNEL_CODE_CHANGES.load(Ordering::Relaxed)
}

/// Tells of forks, execs, exits and executable mappings.
pub struct Sideband {
    event: OwnedFd,
    map: NonNull<perf::perf_event_mmap_page>,
    /// The size of the data pages, which follow the head page. The kernel takes only a power of two of them.
    size: usize,
    /// A copy of the last record that wrapped around the end of the ring.
    wrapped: Vec<u8>,
    /// Whether the loss that the kernel is about to report has been passed on already.
    is_loss_reported: bool,
    /// The time of the last record that was read.
    last_time: u64,
    /// The event's count and the time for which it has been enabled.
    last_reading: [u8; 16],
}

// SAFETY: the mapping belongs to this value alone, and is tied to no thread.
unsafe impl Send for Sideband {}

impl Sideband {
    /// Starts to record on `cpu`, into a ring of `size` bytes. If so much may not be locked, it fails with `QuotaExceeded`.
    pub fn open(cpu: u32, size: usize) -> io::Result<Self> {
        let mut attributes = perf::perf_event_attr {
            type_: perf::PERF_TYPE_SOFTWARE,
            size: size_of::<perf::perf_event_attr>() as u32,
            config: perf::PERF_COUNT_SW_DUMMY.into(),
            sample_type: perf::PERF_SAMPLE_TIME.into(),
            read_format: perf::PERF_FORMAT_TOTAL_TIME_ENABLED.into(),
            clockid: libc::CLOCK_MONOTONIC,
            ..Default::default()
        };
        attributes.set_mmap(1);
        attributes.set_mmap2(1);
        attributes.set_comm(1);
        attributes.set_comm_exec(1);
        attributes.set_task(1);
        attributes.set_ksymbol(1);
        attributes.set_sample_id_all(1);
        attributes.set_use_clockid(1);
        attributes.set_watermark(1);
        attributes.__bindgen_anon_2.wakeup_watermark = size as u32 / 4;
        let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: the attributes are initialised, and state their own size.
        let descriptor =
            unsafe { perf_event_open_sys::perf_event_open(&raw mut attributes, -1, cpu as i32, -1, flags) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, and nothing else owns it.
        let event = unsafe { OwnedFd::from_raw_fd(descriptor) };
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks an unused address.
        let map = unsafe { rustix::mm::mmap(ptr::null_mut(), page_size() + size, access, MapFlags::SHARED, &event, 0) };
        let map = map.map_err(|error| match error {
            Errno::PERM => io::ErrorKind::QuotaExceeded.into(),
            other => io::Error::from(other),
        })?;
        let map = NonNull::new(map.cast()).ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(Self { event, map, size, wrapped: Vec::new(), is_loss_reported: false, last_time: 0, last_reading: [0; 16] })
    }

    /// Where the kernel writes next, and where we read next.
    fn positions(&self) -> (&AtomicU64, &AtomicU64) {
        let page = self.map.as_ptr();
        // SAFETY: both words are aligned and live as long as `self`, and the kernel treats them as atomic.
        unsafe { (AtomicU64::from_ptr(&raw mut (*page).data_head), AtomicU64::from_ptr(&raw mut (*page).data_tail)) }
    }

    /// The bytes at `position`, which must lie between the tail and the head.
    #[inline]
    fn bytes(&mut self, position: u64, length: usize) -> &[u8] {
        let start = position as usize & (self.size - 1);
        let first = length.min(self.size - start);
        // SAFETY: a piece lies in the data pages, between the tail and the head, where the kernel does not write. The
        // tail can't move while the result borrows `self`.
        let piece = |offset: usize, length| unsafe {
            std::slice::from_raw_parts(self.map.as_ptr().cast::<u8>().add(page_size() + offset), length)
        };
        if first == length {
            return piece(start, length);
        }
        self.wrapped = [piece(start, first), piece(0, length - first)].concat();
        &self.wrapped
    }

    /// Passes on all that has happened since the last call.
    pub fn drain(&mut self, throttle: &mut Throttle) {
        let (head, tail) = self.positions();
        let (head, old_tail) = (head.load(Ordering::Acquire), tail.load(Ordering::Relaxed));
        let mut tail = old_tail;
        while tail < head {
            let size = self.bytes(tail + 6, 2).first_chunk().map_or(0, |size| u16::from_ne_bytes(*size)).max(8);
            let record = self.bytes(tail, size.into());
            let time = time_of(record).unwrap_or(0);
            match record.first_chunk().map(|kind| u32::from_ne_bytes(*kind)) {
                Some(perf::PERF_RECORD_KSYMBOL) => _ = KERNEL_CODE_CHANGES.fetch_add(1, Ordering::Relaxed),
                Some(perf::PERF_RECORD_LOST) => {
                    KERNEL_CODE_CHANGES.fetch_add(1, Ordering::Relaxed);
                    if !self.is_loss_reported {
                        throttle.lost(self.last_time, time);
                    }
                }
                _ => throttle.record(record),
            }
            (self.last_time, self.is_loss_reported) = (time, false);
            tail += u64::from(size);
        }
        self.positions().1.store(tail, Ordering::Release);
        // The kernel owns up to a loss only with its next record, which is too late for the samples in between.
        if self.positions().0.load(Ordering::Acquire) - old_tail + MAX_RECORD > self.size as u64 {
            self.is_loss_reported = true;
            throttle.lost(self.last_time, profiler_support::clock::monotonic_nanos());
        }
    }

    /// Whether the event has run since the last call. It stops for good when its CPU goes offline.
    pub fn is_alive(&mut self) -> bool {
        let mut reading = [0u8; 16];
        let advanced = rustix::io::read(&self.event, &mut reading).is_ok() && reading != self.last_reading;
        self.last_reading = reading;
        advanced
    }
}

impl AsFd for Sideband {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }
}

impl Drop for Sideband {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `open` made, and no reference into it is left.
        let _ = unsafe { rustix::mm::munmap(self.map.as_ptr().cast(), page_size() + self.size) };
    }
}
