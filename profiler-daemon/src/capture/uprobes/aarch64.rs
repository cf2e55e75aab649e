//! Where a thread would be without uprobes, on arm64.
//!
//! A breakpoint leaves the program counter where it is, and the trampoline is a lone breakpoint. A uretprobe changes the
//! link register, which the function may then sign, and save anywhere in its frame.

use profiler_common::aarch64::address_mask;
use profiler_common::uprobes::{Head, Return};
use profiler_model::Sample;

const INSTRUCTION: u64 = 4;

/// The program counter and the stack pointer that the thread would have, if they differ from its own.
pub fn true_place(head: Head, returns: &[Return], sample: &Sample) -> Option<(u64, u64)> {
    let (pc, sp) = (sample.head.registers.pc, sample.head.registers.sp);
    if pc == head.trampoline {
        returns.iter().find(|entry| entry.stack == sp).map(|entry| (entry.address, sp))
    } else {
        let offset = pc.wrapping_sub(head.slot);
        (head.slot != 0 && offset <= INSTRUCTION).then(|| (head.probed.wrapping_add(offset), sp))
    }
}

/// Puts the true return addresses in place of `trampoline`.
pub fn restore_returns(trampoline: u64, returns: &[Return], sample: &mut Sample) {
    let (mask, registers) = (address_mask(sample.head.task.start_stack), &mut sample.head.registers);
    // A word belongs to the innermost function that was entered above it. `longjmp` leaves entries behind, which lie
    // below the stack pointer, or come after a newer one.
    let owner = |lowest: u64| returns.iter().find(|entry| entry.stack >= lowest).map(|entry| entry.address);
    // The kernel puts the trampoline at the very top, which may be above what it gives a process unasked.
    let is_trampoline = |word: u64| (word ^ trampoline) & mask == 0;
    if is_trampoline(registers.x[30]) {
        registers.x[30] = owner(registers.sp).unwrap_or(trampoline);
    }
    let mut saved = Vec::new();
    for (start, bytes) in sample.stack.segments().filter(|_| !returns.is_empty()) {
        let words = bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
        saved.extend((start..).step_by(8).zip(words).filter(|(_, word)| is_trampoline(*word)));
    }
    for (place, word) in saved {
        sample.stack.replace(place, word, owner(place + 8).unwrap_or(word));
    }
}

#[cfg(test)]
mod tests {
    use super::super::Uprobes;
    use super::*;

    const TRAMPOLINE: u64 = 1 << 51 | 0x7000;
    const SIGNED: u64 = TRAMPOLINE | 0x5 << 52;
    const HEAD: Head = Head { trampoline: TRAMPOLINE, slot: 0x7080, probed: 0x500, follows_breakpoint: 0 };

    /// A sample at `pc` whose stack has `words` from 0x100 on, once the uprobes have been undone.
    fn undone(returns: &[(u64, u64)], pc: u64, words: &[u64]) -> Sample {
        let mut sample = Sample::default();
        let registers = &mut sample.head.registers;
        (registers.pc, registers.sp, registers.x[30]) = (pc, 0x100, TRAMPOLINE);
        sample.stack.push(0x100, bytemuck::cast_slice(words));
        let returns = returns.iter().map(|&(stack, address)| Return { stack, address }).collect();
        Uprobes { head: HEAD, returns }.undo(&mut sample);
        sample
    }

    #[test]
    fn each_frame_and_the_link_register_get_their_own_return_address() {
        let returns = [(0xf0, 0xdead), (0x100, 0xa), (0x110, 0xb), (0x130, 0xc)];
        let sample = undone(&returns, 0x400, &[1, SIGNED, 2, TRAMPOLINE, 3, 4]);
        assert_eq!([0x108, 0x110, 0x118].map(|address| sample.stack.word(address).unwrap()), [0xb, 2, 0xc]);
        assert_eq!(sample.head.registers.x[30], 0xa);
    }

    #[test]
    fn a_thread_in_the_trampoline_or_in_its_slot_is_back_in_its_code() {
        let places = [TRAMPOLINE, 0x7080, 0x7084, 0x400].map(|pc| undone(&[(0x100, 0xa)], pc, &[]).head.registers.pc);
        assert_eq!(places, [0xa, 0x500, 0x504, 0x400]);
    }
}
