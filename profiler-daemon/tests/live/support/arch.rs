//! What differs between architectures.

#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

#[cfg(target_arch = "x86_64")]
mod x86_64 {
    /// Debian's name for it.
    pub const DEBIAN: &str = "amd64";
    pub const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";
    /// A kernel function that every system call passes through.
    pub const SYSTEM_CALL: &str = "do_syscall_64";
    /// What the name of a system call's own function starts with.
    pub const SYSTEM_CALL_PREFIX: &str = "__x64_sys_";
    /// The kernel's handler of page faults.
    pub const PAGE_FAULT: &str = "exc_page_fault";
    pub const VDSO_CLOCK_GETTIME: &str = "__vdso_clock_gettime";
    /// Where a signal handler returns to, in a program with glibc.
    pub const SIGNAL_RETURN: &str = "__restore_rt";
    /// The outermost frame of a program with musl.
    pub const MUSL_ROOT: &str = "_start";
    /// `mov $30000000, %ecx; 1: dec %ecx; jnz 1b; ret`
    pub const LONG_LOOP: &[u8] = &[0xb9, 0x80, 0xc3, 0xc9, 0x01, 0xff, 0xc9, 0x75, 0xfc, 0xc3];
    /// The `e_machine` and `e_flags` of a 32-bit program, and its code for `1: jmp 1b`.
    pub const ENDLESS_32_BIT: (u32, u32, u32) = (3, 0, 0xfeeb);
}

#[cfg(target_arch = "aarch64")]
mod aarch64 {
    pub const DEBIAN: &str = "arm64";
    pub const LOADER: &str = "/lib/ld-linux-aarch64.so.1";
    pub const SYSTEM_CALL: &str = "el0_svc";
    pub const SYSTEM_CALL_PREFIX: &str = "__arm64_sys_";
    pub const PAGE_FAULT: &str = "do_mem_abort";
    pub const VDSO_CLOCK_GETTIME: &str = "__kernel_clock_gettime";
    pub const SIGNAL_RETURN: &str = "__kernel_rt_sigreturn";
    /// `_start` and the functions after it end in jumps.
    pub const MUSL_ROOT: &str = "libc_start_main_stage2";
    /// `mov w0, #0x1c90000; 1: subs w0, w0, #1; b.ne 1b; ret`
    pub const LONG_LOOP: &[u8] = b"\x20\x39\xa0\x52\x00\x04\x00\x71\xe1\xff\xff\x54\xc0\x03\x5f\xd6";
    pub const ENDLESS_32_BIT: (u32, u32, u32) = (40, 0x0500_0000, 0xeaff_fffe);
}
