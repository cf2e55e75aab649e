//! All that the programs assume of x86-64: its registers, its signal frames, and where runtimes keep their threads' state.

use aya_ebpf::helpers::generated as helpers;
use aya_ebpf::programs::PerfEventContext;
use profiler_common::x86_64::{PAGE, PtRegs, signal_frame};

use crate::kernel::{TypedTask, copy, field};
use crate::memory::read_user;

/// No frame pointer lies further above the stack pointer.
const MAX_FRAME: u64 = 256 << 20;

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

/// Whether `rbp` could start a chain of frames. If not, the kernel's walk would cost a page fault and find nothing new.
#[inline(always)]
pub fn may_have_frame_pointer(slot: u32, registers: &PtRegs) -> bool {
    registers.bp.wrapping_sub(registers.sp) < MAX_FRAME && is_pointer(read_user(slot, registers.bp))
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

/// The callee-saved register of this index, from 0 to 5.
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
pub fn running_g(slot: u32, task: u64) -> u64 {
    let thread_pointer: u64 = field!(task, task_thread_pointer);
    if thread_pointer == 0 { 0 } else { read_user(slot, thread_pointer - 8) }
}

/// The register in which Go code has the running `g`.
#[inline(always)]
pub fn g_register(registers: &PtRegs) -> u64 {
    registers.r14
}

/// The thread pointer if it points at a C library's control block, which starts with its own address, and otherwise 0.
#[inline(always)]
pub fn control_block(slot: u32, task: u64) -> u64 {
    let thread_pointer: u64 = field!(task, task_thread_pointer);
    if thread_pointer != 0 && read_user(slot, thread_pointer) == thread_pointer { thread_pointer } else { 0 }
}

/// The dynamic thread vector, which is the second word of the control block in glibc and in musl.
#[inline(always)]
pub fn dtv(slot: u32, thread_pointer: u64) -> u64 {
    read_user(slot, thread_pointer.wrapping_add(8))
}

/// What glibc's `pthread_getspecific` would return. `pthread.specific` points at blocks of 32 sequence numbers and values.
#[inline(always)]
pub fn glibc_specific(slot: u32, thread_pointer: u64, key: u32) -> u64 {
    const SPECIFIC: u64 = 0x510;
    let block = read_user(slot, thread_pointer.wrapping_add(SPECIFIC + 8 * u64::from(key / 32)));
    if is_pointer(block) { read_user(slot, block + 16 * u64::from(key % 32) + 8) } else { 0 }
}

/// What musl's would. `pthread.tsd` points at the values.
#[inline(always)]
pub fn musl_specific(slot: u32, thread_pointer: u64, key: u32) -> u64 {
    const TSD: u64 = 0x80;
    let values = read_user(slot, thread_pointer.wrapping_add(TSD));
    if is_pointer(values) { read_user(slot, values + 8 * u64::from(key)) } else { 0 }
}

/// The register in which PHP's virtual machine keeps the running instruction, if it was built with GCC.
#[inline(always)]
pub fn opline_register(registers: &PtRegs) -> u64 {
    registers.r15
}
