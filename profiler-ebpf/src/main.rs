//! profilerd's eBPF programs. [`programs`] has their entry points, which take a sample with [`stacks`] and [`runtimes`].
//!
//! They must pass the verifier of Linux 5.15, which has no `bpf_loop`. So the body of a long loop is a global function
//! (`#[unsafe(no_mangle)]`), which is verified once, and what it works on lives in a map, which the verifier does not
//! track.
#![no_std]
#![no_main]

#[cfg(bpf_target_arch = "aarch64")]
mod aarch64;
mod kernel;
mod maps;
mod memory;
mod programs;
mod runtimes;
mod stacks;
mod work;
#[cfg(bpf_target_arch = "x86_64")]
mod x86_64;

#[cfg(bpf_target_arch = "aarch64")]
use aarch64 as arch;
#[cfg(bpf_target_arch = "x86_64")]
use x86_64 as arch;

/// The kernel offers the helpers that read memory only to programs with a GPL-compatible licence.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // The verifier refuses a program that can get here.
    loop {}
}
