//! What both sides know of arm64.

use bytemuck::{Pod, Zeroable};

/// Memory is present or absent in units of at least this size. A kernel's own pages have 4, 16 or 64 KiB.
pub const PAGE: u64 = 4096;

/// The ABI has no red zone. But Go saves a frame pointer below the stack pointer, and the registers that a frame has
/// saved lie up to this far below its CFA.
pub const RED_ZONE: u64 = 128;

/// A saved return address lies within its callee's frame, and is taken to be no further than this from the top of that.
pub const RETURN_SLOT_SLACK: u64 = 512;

/// Where the kernel puts a position-independent program, its heap, its libraries and its stacks at random: from two
/// thirds of the smallest address space, which has 39 bits, to the end of the usual one.
pub const RANDOMIZED: core::ops::Range<u64> = 0x55_0000_0000..1 << 48;

/// Where the kernel saves a task's thread pointer when it leaves the CPU.
pub const THREAD_POINTER: &str = "task_struct.thread.uw.tp_value";

/// How many guesses find the kernel's direct map at the latest: four for each 512 MiB of a 48-bit physical address.
pub const DIRECT_MAP_GUESSES: u64 = 2 << 20;

/// The start of the kernel's `struct pt_regs`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct PtRegs {
    /// `x0` to `x30`. The last two are the frame pointer and the link register.
    pub x: [u64; 31],
    /// The stack pointer.
    pub sp: u64,
    /// The program counter.
    pub pc: u64,
    /// The processor's state, with its exception level.
    pub pstate: u64,
    /// `x0` as a system call got it.
    pub orig_x0: u64,
    /// The system call's number, or -1 outside one.
    pub syscall: i32,
    /// The length of the thread's SVE vectors, or 0. It takes the place of a word of the kernel's own.
    pub vector_bytes: u32,
}

impl PtRegs {
    /// Whether they are those of 32-bit user code (`PSR_MODE32_BIT`).
    pub fn is_32_bit(&self) -> bool {
        self.pstate & 0x10 != 0
    }

    /// Whether the thread has just been made by `clone` or `clone3`, and has run no instruction yet.
    pub fn is_new_thread(&self) -> bool {
        matches!(self.syscall, 220 | 435) && self.x[0] == 0
    }
}

/// The bits of a pointer that are its address. The others hold a tag, or a pointer authentication code.
///
/// How many those are depends on the kernel's configuration. The main stack starts in the upper half of whatever the
/// kernel gives a process unasked, so `start_stack` tells.
#[inline(always)]
pub fn address_mask(start_stack: u64) -> u64 {
    let bits = match start_stack {
        1..0x80_0000_0000 => 39,
        0x80_0000_0000..0x400_0000_0000 => 42,
        0x400_0000_0000..0x8000_0000_0000 => 47,
        _ => 48,
    };
    (1 << bits) - 1
}

/// A pointer without its top byte, which the CPU ignores.
#[inline(always)]
pub fn untagged(pointer: u64) -> u64 {
    pointer & u64::MAX >> 8
}

/// The frame that the kernel pushes for a signal handler, `struct rt_sigframe`. A frame record lies right above it.
pub mod signal_frame {
    /// Where it keeps the alternate stack's start. Its size is 16 bytes further.
    pub const ALTERNATE_STACK: u64 = 144;
    /// Where its saved registers start: `x0` to `x30`, `sp`, `pc`.
    pub const REGISTERS: u64 = 312;
    /// Where it keeps the interrupted frame pointer.
    pub const FRAME_POINTER: u64 = REGISTERS + 29 * 8;
    /// Where it keeps the interrupted stack pointer.
    pub const STACK_POINTER: u64 = REGISTERS + 31 * 8;
    /// Its size, unless the state of SVE or SME overflows it.
    pub const SIZE: u64 = 4688;
    /// What those add at most: SVE's widest registers, and the matrix of a 512-bit SME.
    pub const MAX_EXTRA_SIZE: u64 = 12 * 1024;
}

const _: () = assert!(size_of::<PtRegs>() == 288);
