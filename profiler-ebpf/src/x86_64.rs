//! All that the programs assume of x86-64: its registers, its signal frames, and where runtimes keep their threads' state.

use aya_ebpf::helpers::generated as helpers;
use aya_ebpf::programs::PerfEventContext;
use profiler_common::x86_64::{PAGE, PtRegs, signal_frame};

use crate::kernel::{TypedTask, copy, field};
use crate::memory::read_user;

/// The memory of a thread's stack ends within this distance above its control block.
pub const ABOVE_CONTROL_BLOCK: u64 = 16 * 1024;
/// Where glibc's control block has `specific`, and musl's `tsd`.
pub const GLIBC_SPECIFIC: u64 = 0x510;
pub const MUSL_TSD: u64 = 0x80;
/// How many registers a callee saves, and how many of them it may save above its return address.
pub const CALLEE_SAVED: usize = 6;
pub const SAVED_ABOVE_RETURN: u64 = 0;
/// `int3`, which a uprobe puts in place of an instruction's first byte.
const BREAKPOINT: u8 = 0xcc;

/// Reads the registers with which the task last entered the kernel.
#[inline(always)]
pub fn read_registers(registers: &mut PtRegs, task: TypedTask) {
    // SAFETY: the verifier knows the pointer for a task.
    copy(registers, unsafe { helpers::bpf_task_pt_regs(task.0 as *mut _) } as *const PtRegs);
}

/// The program counter, if the CPU was in kernel mode when the sample interrupted it.
#[inline(always)]
pub fn interrupted_kernel(ctx: &PerfEventContext) -> Option<u64> {
    let registers = ctx.ctx.cast::<PtRegs>();
    // SAFETY: the context starts with the interrupted registers. The verifier allows only whole words of them.
    let (segment, pc) =
        unsafe { ((&raw const (*registers).cs).read_volatile(), (&raw const (*registers).pc).read_volatile()) };
    (segment & 3 == 0).then_some(pc)
}

/// The register that starts a chain of frames, in code that keeps one.
#[inline(always)]
pub fn frame_pointer(registers: &PtRegs) -> u64 {
    registers.bp
}

/// The register in which a call leaves its return address. There is none.
#[inline(always)]
pub fn link_register(_: &PtRegs) -> Option<u64> {
    None
}

/// Whether the program counter is past a uprobe's breakpoint, as a trap leaves it.
#[inline(always)]
pub fn follows_breakpoint(slot: u32, registers: &PtRegs) -> bool {
    read_user(slot, registers.pc - 1) as u8 == BREAKPOINT
}

/// The stack pointer in the first signal frame on the alternate stack that ends at `top`, or 0.
///
/// That frame lies below the saved vector registers, whose size depends on the CPU, and points at them.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn interrupted_stack(slot: u32, top: u64) -> u64 {
    let mut vectors = top & !(signal_frame::VECTOR_ALIGNMENT - 1);
    for _ in 0..signal_frame::VECTOR_MAX_SIZE / signal_frame::VECTOR_ALIGNMENT {
        vectors = vectors.wrapping_sub(signal_frame::VECTOR_ALIGNMENT);
        let frame = vectors.wrapping_sub(signal_frame::VECTOR_DISTANCE);
        if read_user(slot, frame + signal_frame::VECTOR_POINTER) == vectors {
            return read_user(slot, frame + signal_frame::STACK_POINTER);
        }
    }
    0
}

/// A failed read costs a page fault, so words that are plainly no pointers are not followed.
#[inline(always)]
pub fn is_pointer(word: u64) -> bool {
    word > 16 * PAGE && word < 1 << 47 && word.is_multiple_of(8)
}

/// The callee-saved register of this index, which is below [`CALLEE_SAVED`].
#[inline(always)]
pub fn callee_saved(registers: &PtRegs, index: usize) -> u64 {
    let PtRegs { bp, bx, r12, r13, r14, r15, .. } = registers;
    [bp, bx, r12, r13, r14, r15].get(index).map_or(0, |value| **value)
}

/// Whether the bytes before `address` could be a call: `e8` and a displacement, or `ff /2` in one of its lengths.
#[inline(always)]
pub fn follows_call(slot: u32, address: u64) -> bool {
    let bytes = if is_pointer(address & !7) { read_user(slot, address - 8) } else { 0 };
    let starts = |length: u32| bytes >> (64 - 8 * length);
    let is_indirect = |length: u32| starts(length) & 0x38ff == 0x10ff;
    starts(5) & 0xff == 0xe8 || is_indirect(2) || is_indirect(3) || is_indirect(4) || is_indirect(6) || is_indirect(7)
}

/// The running `g`, if the program is in Go: it is the last thread-local word.
#[inline(always)]
pub fn running_g(slot: u32, task: u64, _: &PtRegs) -> u64 {
    let thread_pointer: u64 = field!(task, task_thread_pointer);
    if thread_pointer == 0 { 0 } else { read_user(slot, thread_pointer - 8) }
}

/// The register in which Go code has the running `g`.
#[inline(always)]
pub fn g_register(registers: &PtRegs) -> u64 {
    registers.r14
}

/// The address from which the thread's local variables are found.
#[inline(always)]
pub fn thread_pointer(_: u32, task: u64) -> u64 {
    field!(task, task_thread_pointer)
}

/// What `pthread_self` would return, if the thread has a C library.
#[inline(always)]
pub fn pthread_self(slot: u32, task: u64) -> u64 {
    thread_pointer(slot, task)
}

/// The thread pointer if it points at a C library's control block, which starts with its own address, and otherwise 0.
#[inline(always)]
pub fn control_block(slot: u32, task: u64) -> u64 {
    let thread_pointer: u64 = field!(task, task_thread_pointer);
    if thread_pointer != 0 && read_user(slot, thread_pointer) == thread_pointer { thread_pointer } else { 0 }
}

/// The dynamic thread vector, which is the second word of the control block in glibc and in musl.
#[inline(always)]
pub fn dtv(slot: u32, thread_pointer: u64, _is_glibc: bool) -> u64 {
    read_user(slot, thread_pointer.wrapping_add(8))
}

/// The register in which PHP's virtual machine keeps the running instruction, if it was built with GCC.
#[inline(always)]
pub fn opline_register(registers: &PtRegs) -> u64 {
    registers.r15
}
