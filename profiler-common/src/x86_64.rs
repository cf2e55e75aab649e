//! What both sides know of x86-64.

use bytemuck::{Pod, Zeroable};

/// The unit in which memory is present or absent.
pub const PAGE: u64 = 4096;

/// A leaf function may keep data this far below the stack pointer.
pub const RED_ZONE: u64 = 128;

/// A saved return address is the last word of its callee's frame.
pub const RETURN_SLOT_SLACK: u64 = 0;

/// Where the kernel puts a position-independent program, its heap, its libraries and its stacks at random.
pub const RANDOMIZED: core::ops::Range<u64> = 0x5500_0000_0000..1 << 47;

/// Where the kernel keeps a task's thread pointer.
pub const THREAD_POINTER: &str = "task_struct.thread.fsbase";

/// How many guesses find the kernel's direct map at the latest: one for each gibibyte that four levels can map.
pub const DIRECT_MAP_GUESSES: u64 = 64 << 10;

/// The kernel's `struct pt_regs`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[expect(missing_docs, reason = "the fields are the registers of these names")]
pub struct PtRegs {
    pub r15: u64,
    pub r14: u64,
    pub r13: u64,
    pub r12: u64,
    pub bp: u64,
    pub bx: u64,
    pub r11: u64,
    pub r10: u64,
    pub r9: u64,
    pub r8: u64,
    pub ax: u64,
    pub cx: u64,
    pub dx: u64,
    pub si: u64,
    pub di: u64,
    /// The system call's number, or -1 outside one.
    pub orig_ax: u64,
    /// `rip`.
    pub pc: u64,
    pub cs: u64,
    pub flags: u64,
    pub sp: u64,
    pub ss: u64,
}

impl PtRegs {
    /// Whether they are those of 32-bit user code.
    pub fn is_32_bit(&self) -> bool {
        self.cs & 0xffff == 0x23
    }

    /// Whether the thread has just been made by `clone` or `clone3`, and has run no instruction yet.
    pub fn is_new_thread(&self) -> bool {
        matches!(self.orig_ax, 56 | 435) && self.ax == 0
    }
}

/// The bits of a pointer that are its address: all of them.
#[inline(always)]
pub fn address_mask(_start_stack: u64) -> u64 {
    u64::MAX
}

/// A pointer without its tag. There are none.
#[inline(always)]
pub fn untagged(pointer: u64) -> u64 {
    pointer
}

/// The frame that the kernel pushes for a signal handler, `struct rt_sigframe`.
pub mod signal_frame {
    /// Where its saved registers start: `r8` to `r15`, `rdi`, `rsi`, `rbp`, `rbx`, `rdx`, `rax`, `rcx`, `rsp`, `rip`.
    pub const REGISTERS: u64 = 48;
    /// Where it keeps the interrupted stack pointer.
    pub const STACK_POINTER: u64 = REGISTERS + 15 * 8;
    /// Where it keeps the address of the saved vector registers.
    pub const VECTOR_POINTER: u64 = REGISTERS + 23 * 8;
    /// How far above the frame's start those lie.
    pub const VECTOR_DISTANCE: u64 = 456;
    /// Their alignment.
    pub const VECTOR_ALIGNMENT: u64 = 64;
    /// Their greatest size, which they have with AMX.
    pub const VECTOR_MAX_SIZE: u64 = 12 * 1024;
}

const _: () = assert!(size_of::<PtRegs>() == 168);
