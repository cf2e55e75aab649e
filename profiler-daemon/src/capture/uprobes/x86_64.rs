//! Where a thread would be without uprobes, on x86-64.

use profiler_common::uprobes::{Head, Return};
use profiler_model::Sample;

/// An instruction has at most this many bytes.
const MAX_INSTRUCTION: u64 = 15;
/// `orig_ax` outside a system call.
const NO_SYSCALL: u64 = u64::MAX;

/// Offsets in the trampoline. Before Linux 6.11 it is a lone `int3`, and since then:
///
/// ```text
///  0  push rax; push rcx; push r11; mov rax, __NR_uretprobe; syscall
/// 13  pop r11
/// 15  pop rcx
/// 16  ret        ; the kernel has put the return address in place of rax
/// ```
const AT_POP_R11: u64 = 13;
const AT_POP_RCX: u64 = 15;
const AT_RET: u64 = 16;

/// The program counter and the stack pointer that the thread would have, if they differ from its own.
pub fn true_place(head: Head, returns: &[Return], sample: &Sample) -> Option<(u64, u64)> {
    let (Head { trampoline, slot, probed, follows_breakpoint }, registers) = (head, &sample.head.registers);
    let (pc, sp) = (registers.pc, registers.sp);
    if pc.wrapping_sub(trampoline) <= AT_RET {
        after_return(returns, pc.wrapping_sub(trampoline), sample)
    } else if slot != 0 && pc.wrapping_sub(slot) <= MAX_INSTRUCTION {
        Some((probed.wrapping_add(pc.wrapping_sub(slot)), sp))
    } else {
        // A trap leaves the program counter past the breakpoint, until the kernel's handler puts it back.
        let has_trapped = follows_breakpoint != 0 && sample.head.kernel_pc != 0 && registers.orig_ax == NO_SYSCALL;
        has_trapped.then_some((pc.wrapping_sub(1), sp))
    }
}

/// Puts the true return addresses in place of `trampoline`.
pub fn restore_returns(trampoline: u64, returns: &[Return], sample: &mut Sample) {
    // `longjmp` leaves entries behind. Their words have since been overwritten, or a newer entry restores them first.
    for entry in returns {
        sample.stack.replace(entry.stack, trampoline, entry.address);
    }
}

/// Where a thread is going that has returned into the trampoline, and is `offset` bytes into it.
fn after_return(returns: &[Return], offset: u64, sample: &Sample) -> Option<(u64, u64)> {
    let sp = sample.head.registers.sp;
    // The `ret` has popped one word, and the trampoline pushes up to three.
    let is_returning = |entry: &&Return| entry.stack.wrapping_add(8).wrapping_sub(sp) <= 24;
    let pending = returns.iter().find(is_returning).filter(|_| offset <= AT_POP_R11);
    let (stack, address) = match (pending, offset) {
        (Some(entry), _) => (entry.stack, entry.address),
        (None, AT_POP_R11 | AT_POP_RCX | AT_RET) => {
            let still_pushed = [AT_POP_R11, AT_POP_RCX].iter().filter(|&&pop| offset <= pop).count() as u64;
            let stack = sp.wrapping_add(8 * still_pushed);
            (stack, sample.stack.word(stack)?)
        }
        (None, _) => return None,
    };
    Some((address, stack.wrapping_add(8)))
}

#[cfg(test)]
mod tests {
    use super::super::Uprobes;
    use super::*;

    const TRAMPOLINE: u64 = 0x7000;
    const HEAD: Head = Head { trampoline: TRAMPOLINE, slot: 0x7080, probed: 0x500, follows_breakpoint: 0 };

    /// A sample at `pc` and `sp`, whose stack has `words` from 0x100 on, once the uprobes have been undone.
    fn undone(head: Head, returns: &[(u64, u64)], (pc, sp): (u64, u64), words: &[u64]) -> Sample {
        let mut sample = Sample::default();
        let registers = &mut sample.head.registers;
        (registers.pc, registers.sp, registers.orig_ax, sample.head.kernel_pc) = (pc, sp, NO_SYSCALL, 1);
        sample.stack.push(0x100, bytemuck::cast_slice(words));
        let returns = returns.iter().map(|&(stack, address)| Return { stack, address }).collect();
        Uprobes { head, returns }.undo(&mut sample);
        sample
    }

    fn place(sample: Sample) -> (u64, u64) {
        (sample.head.registers.pc, sample.head.registers.sp)
    }

    #[test]
    fn only_live_entries_restore_return_addresses() {
        let returns = [(0x100, 0xa), (0x100, 0xdead), (0x108, 0xdead), (0x110, 0xb), (0x900, 0xc)];
        let sample = undone(HEAD, &returns, (0x400, 0x100), &[TRAMPOLINE, 7, TRAMPOLINE]);
        assert_eq!([0x100, 0x108, 0x110].map(|address| sample.stack.word(address).unwrap()), [0xa, 7, 0xb]);
        assert_eq!(place(sample), (0x400, 0x100));
    }

    #[test]
    fn a_thread_anywhere_in_the_trampoline_is_back_in_its_caller() {
        let (inner, outer) = ((0x110, 0xa), (0x120, 0xb));
        for (offset, sp) in [(0, 0x118), (1, 0x118), (1, 0x110), (2, 0x108), (4, 0x100), (13, 0x100), (13, 0x118)] {
            assert_eq!(place(undone(HEAD, &[inner, outer], (TRAMPOLINE + offset, sp), &[])), (0xa, 0x118));
        }
        for (offset, sp) in [(13, 0x100), (15, 0x108), (16, 0x110)] {
            assert_eq!(place(undone(HEAD, &[outer], (TRAMPOLINE + offset, sp), &[1, 2, 0xa])), (0xa, 0x118));
        }
    }

    #[test]
    fn a_thread_at_a_breakpoint_or_in_its_slot_is_at_the_probed_instruction() {
        assert_eq!(place(undone(Head { follows_breakpoint: 1, ..HEAD }, &[], (0x501, 8), &[])), (0x500, 8));
        assert_eq!(place(undone(HEAD, &[], (0x7080, 8), &[])), (0x500, 8));
        assert_eq!(place(undone(HEAD, &[], (0x7084, 8), &[])), (0x504, 8));
    }
}
