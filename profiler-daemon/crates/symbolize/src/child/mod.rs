//! The child process. It can't open a file or reach anything but the daemon, whose requests bring the descriptors.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod debug_info_cache;
mod dwarf;
mod dwz;
mod files;
mod functions;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod inflate;
mod library;
mod memory;
mod plt;
mod sandbox;
mod source_line;
mod split;
mod symbols;
mod table;
mod vdso;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use super::protocol::{self, Handshake, Request};
#[cfg(target_arch = "aarch64")]
use aarch64 as arch;
use debug_info_cache::DebugInfoCache;
#[cfg(target_arch = "x86_64")]
use x86_64 as arch;

/// The hidden subcommand `profilerd symbolizer`. It serves the socket on its standard input until that closes.
pub fn child_main() -> ExitCode {
    match serve() {
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
            eprintln!("error: the symbolizer is only for profilerd itself to start: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn serve() -> io::Result<()> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (memory_limit, _) = protocol::receive(&socket)?;
    let mut cache = DebugInfoCache::new(memory_limit);
    sandbox::drop_privileges(memory_limit)?;
    let unconfined = sandbox::filter_system_calls().err().map(|error| error.to_string());
    let is_confined = unconfined.is_none();
    protocol::send(&socket, &Handshake { unconfined }, &[])?;
    loop {
        if cache.is_empty() || protocol::is_ready_within_a_second(&socket) {
            let (mut request, files) = protocol::receive::<Request>(&socket)?;
            request.dwarf &= is_confined;
            let answer = cache.answer(&request, &files)?;
            drop(files);
            protocol::send(&socket, &answer, &[])?;
        }
        cache.evict_idle();
    }
}

/// Lets the test binary stand in for `profilerd symbolizer`, so that unit tests get the real, confined child.
#[cfg(test)]
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn serve_if_asked() {
        if std::env::args().eq(["profilerd", "symbolizer"]) {
            std::process::exit(i32::from(child_main() != ExitCode::SUCCESS));
        }
    }
    serve_if_asked
};
