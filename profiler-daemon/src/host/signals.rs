//! Takes the signals that mean "stop" by waiting for them, so that no handler is needed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{mem, ptr};

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGTERM, c_int, sigset_t};

static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

/// Rust's runtime ignores SIGPIPE before `main`, so what we inherited can only be seen from a constructor.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_SIGPIPE: extern "C" fn() = {
    extern "C" fn note() {
        SIGPIPE_WAS_IGNORED.store(is_ignored(SIGPIPE), Ordering::Relaxed);
    }
    note
};

/// The blocked signals, and the state from before.
#[derive(Clone, Copy)]
pub struct Signals {
    awaited: sigset_t,
    original_mask: sigset_t,
    sigchld_was_ignored: bool,
}

impl Signals {
    /// Blocks SIGINT, SIGTERM, SIGHUP and SIGCHLD. Call it before any thread starts, so that all inherit the mask.
    pub fn block() -> Self {
        let sigchld_was_ignored = is_ignored(SIGCHLD);
        // SAFETY: all zeroes is the empty set, and every pointer is to a live local.
        unsafe {
            let (mut awaited, mut original_mask) = (mem::zeroed(), mem::zeroed());
            for signal in [SIGINT, SIGTERM, SIGCHLD] {
                libc::sigaddset(&mut awaited, signal);
            }
            // `nohup` asks us to outlive the terminal.
            if !is_ignored(SIGHUP) {
                libc::sigaddset(&mut awaited, SIGHUP);
            }
            // While it is ignored, the kernel discards our children's exit statuses.
            libc::signal(SIGCHLD, libc::SIG_DFL);
            libc::pthread_sigmask(libc::SIG_BLOCK, &awaited, &mut original_mask);
            Self { awaited, original_mask, sigchld_was_ignored }
        }
    }

    /// Returns whether we were told to stop. A child's exit ends the wait early.
    pub fn wait_for_stop(&self, limit: Duration) -> bool {
        let timeout = libc::timespec { tv_sec: limit.as_secs() as _, tv_nsec: limit.subsec_nanos().into() };
        // SAFETY: both pointers are to live values, and the signal's details may be left out.
        matches!(unsafe { libc::sigtimedwait(&self.awaited, ptr::null_mut(), &timeout) }, SIGINT | SIGTERM | SIGHUP)
    }

    /// Puts back what this process inherited. It is safe to call between `fork` and `exec`.
    pub fn restore(&self) {
        let inherited = [(SIGCHLD, self.sigchld_was_ignored), (SIGPIPE, SIGPIPE_WAS_IGNORED.load(Ordering::Relaxed))];
        // SAFETY: no handler is installed, and the mask is one that the kernel gave us.
        unsafe {
            for (signal, ignored) in inherited {
                libc::signal(signal, if ignored { libc::SIG_IGN } else { libc::SIG_DFL });
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.original_mask, ptr::null_mut());
        }
    }
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
