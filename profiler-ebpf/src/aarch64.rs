//! All that the programs assume of arm64: its registers, its signal frames, and where runtimes keep their threads' state.
//!
//! ```text
//!  stack | struct pthread | thread pointer: 16 bytes | thread-local variables
//!        ^ pthread_self()
//! ```
//!
//! A program sets its thread pointer without the kernel, which notes it only as the thread leaves the CPU. So until
//! then a new program's main thread seems to have that of the old program.

use aya_ebpf::helpers::generated as helpers;
use aya_ebpf::programs::PerfEventContext;
use profiler_common::aarch64::{PAGE, PtRegs, signal_frame, untagged};

use crate::kernel::{TypedTask, copy, field, read};
use crate::maps::setting;
use crate::memory::read_user;

/// The memory of a thread's stack ends within this distance above its control block, past its thread-local variables.
pub const ABOVE_CONTROL_BLOCK: u64 = 16 << 20;
/// Where glibc's control block has `specific`, and musl's `tsd`.
pub const GLIBC_SPECIFIC: u64 = 0x310;
pub const MUSL_TSD: u64 = 0x70;
/// How many registers a callee saves, and how many of them it may save above its return address.
pub const CALLEE_SAVED: usize = 11;
pub const SAVED_ABOVE_RETURN: u64 = 10;

/// Where glibc's control block has the head of its list of robust mutexes, which it registers with the kernel.
const GLIBC_ROBUST_HEAD: u64 = 0xe0;
/// The sizes that glibc's control block may have. It has had 0x700 to 0x900 bytes.
const GLIBC_BLOCK_SIZES: core::ops::Range<u64> = 0x600..0xc00;
const MUSL_BLOCK_SIZE: u64 = 200;
/// The first thread-local variable lies this far above the thread pointer, unless it is aligned to more.
const FIRST_THREAD_LOCAL: u64 = 16;
/// The stack pointer is a multiple of this, and so is each part of a signal frame.
const ALIGNMENT: u64 = 16;

/// Reads the registers with which the task last entered the kernel.
#[inline(always)]
pub fn read_registers(registers: &mut PtRegs, task: TypedTask) {
    // SAFETY: the verifier knows the pointer for a task.
    copy(registers, unsafe { helpers::bpf_task_pt_regs(task.0 as *mut _) } as *const PtRegs);
    registers.sp = if registers.is_32_bit() { registers.x[13] } else { untagged(registers.sp) };
    let offset = setting!(task_vector_length);
    registers.vector_bytes = if offset == 0 { 0 } else { read(task.0 + u64::from(offset)) };
}

/// The program counter, if the CPU was in kernel mode when the sample interrupted it.
#[inline(always)]
pub fn interrupted_kernel(ctx: &PerfEventContext) -> Option<u64> {
    const MODE: u64 = 0xf;
    let registers = ctx.ctx.cast::<PtRegs>();
    // SAFETY: the context starts with the interrupted registers. The verifier allows only whole words of them.
    let (state, pc) =
        unsafe { ((&raw const (*registers).pstate).read_volatile(), (&raw const (*registers).pc).read_volatile()) };
    (state & MODE != 0).then_some(pc)
}

/// The register that starts a chain of frames, in code that keeps one.
#[inline(always)]
pub fn frame_pointer(registers: &PtRegs) -> u64 {
    registers.x[29]
}

/// The register in which a call leaves its return address.
#[inline(always)]
pub fn link_register(registers: &PtRegs) -> Option<u64> {
    Some(registers.x[30])
}

/// Whether the program counter is past a uprobe's breakpoint. A trap never leaves it there.
#[inline(always)]
pub fn follows_breakpoint(_: u32, _: &PtRegs) -> bool {
    false
}

/// The stack pointer in the first signal frame on the alternate stack that ends at `top`, or 0.
///
/// At the top is a frame record, with the interrupted frame pointer. The signal frame below it has a size that depends
/// on the thread's use of SVE and SME. It repeats that frame pointer, and the bounds of the stack.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn interrupted_stack(slot: u32, top: u64) -> u64 {
    let record = top.wrapping_sub(16) & !(ALIGNMENT - 1);
    for index in 0..=signal_frame::MAX_EXTRA_SIZE / ALIGNMENT {
        let frame = record.wrapping_sub(signal_frame::SIZE + index * ALIGNMENT);
        if is_signal_frame(slot, frame, record, top) != 0 {
            return read_user(slot, frame.wrapping_add(signal_frame::STACK_POINTER));
        }
    }
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn is_signal_frame(slot: u32, frame: u64, record: u64, top: u64) -> u32 {
    let word = |offset: u64| read_user(slot, frame.wrapping_add(offset));
    let end = word(signal_frame::ALTERNATE_STACK).wrapping_add(word(signal_frame::ALTERNATE_STACK + 16));
    (end == top && word(signal_frame::FRAME_POINTER) == read_user(slot, record)).into()
}

/// A failed read costs a page fault, so words that are plainly no pointers are not followed.
#[inline(always)]
pub fn is_pointer(word: u64) -> bool {
    untagged(word) > 16 * PAGE && untagged(word) < 1 << 48 && word.is_multiple_of(8)
}

/// The callee-saved register of this index, which is below [`CALLEE_SAVED`].
#[inline(always)]
pub fn callee_saved(registers: &PtRegs, index: usize) -> u64 {
    registers.x.get(29 - index).map_or(0, |value| *value)
}

/// Whether the instruction before `address` is a call: `bl`, or `blr` with or without authentication.
#[inline(always)]
pub fn follows_call(slot: u32, address: u64) -> bool {
    let call = address.wrapping_sub(4);
    let pair = if call.is_multiple_of(4) && is_pointer(call & !7) { read_user(slot, call & !7) } else { 0 };
    let instruction = (pair >> (8 * (call % 8))) as u32;
    instruction & 0xfc00_0000 == 0x9400_0000 || instruction & 0xfeff_f000 == 0xd63f_0000
}

/// The running `g`, if the program is in Go. Only one with C code keeps it in its first thread-local word.
#[inline(always)]
pub fn running_g(slot: u32, task: u64, registers: &PtRegs) -> u64 {
    let thread_pointer: u64 = field!(task, task_thread_pointer);
    if thread_pointer == 0 { g_register(registers) } else { read_user(slot, thread_pointer + FIRST_THREAD_LOCAL) }
}

/// The register in which Go code has the running `g`.
#[inline(always)]
pub fn g_register(registers: &PtRegs) -> u64 {
    registers.x[28]
}

/// The address from which the thread's local variables are found.
#[inline(always)]
pub fn thread_pointer(slot: u32, task: u64) -> u64 {
    let (saved, block): (u64, _) = (field!(task, task_thread_pointer), glibc_block(task));
    let is_current = block == 0 || GLIBC_BLOCK_SIZES.contains(&saved.wrapping_sub(block));
    if is_current { saved } else { end_of_glibc_block(slot, block) }
}

/// At the thread pointer is the address of the dynamic thread vector, whose first entry leads to just above it.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn end_of_glibc_block(slot: u32, block: u64) -> u64 {
    for index in GLIBC_BLOCK_SIZES.start / ALIGNMENT..GLIBC_BLOCK_SIZES.end / ALIGNMENT {
        let end = block.wrapping_add(index * ALIGNMENT);
        let vector = read_user(slot, end);
        if is_pointer(vector) && (FIRST_THREAD_LOCAL..=PAGE).contains(&read_user(slot, vector + 16).wrapping_sub(end)) {
            return end;
        }
    }
    0
}

/// The thread's control block if its C library is glibc, and otherwise most often 0.
#[inline(always)]
fn glibc_block(task: u64) -> u64 {
    let offset = setting!(task_robust_list);
    let head: u64 = if offset == 0 { 0 } else { read(task + u64::from(offset)) };
    head.saturating_sub(GLIBC_ROBUST_HEAD)
}

/// What `pthread_self` would return, if the thread has a C library.
#[inline(always)]
pub fn pthread_self(slot: u32, task: u64) -> u64 {
    control_block(slot, task)
}

/// The C library's control block of the thread, or 0. musl's starts with its own address.
#[inline(always)]
pub fn control_block(slot: u32, task: u64) -> u64 {
    let thread_pointer: u64 = field!(task, task_thread_pointer);
    let block = thread_pointer.saturating_sub(MUSL_BLOCK_SIZE);
    if block != 0 && read_user(slot, block) == block { block } else { glibc_block(task) }
}

/// The dynamic thread vector, which glibc has at the thread pointer, and musl right below it.
#[inline(always)]
pub fn dtv(slot: u32, thread_pointer: u64, is_glibc: bool) -> u64 {
    read_user(slot, thread_pointer.wrapping_sub(if is_glibc { 0 } else { 8 }))
}

/// The register in which PHP's virtual machine keeps the running instruction, if it was built with GCC.
#[inline(always)]
pub fn opline_register(registers: &PtRegs) -> u64 {
    registers.x[28]
}
