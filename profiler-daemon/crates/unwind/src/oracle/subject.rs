//! Takes a sample of a stopped program as the eBPF program would, and unwinds it as a loader thread would.

use std::ops::Range;

use profiler_common::arch::RED_ZONE;
use profiler_common::flag;
use profiler_model::Sample;

use super::platform::Debuggee;
use super::stepper::Stepper;
use super::target::Process;
use crate::trace::Trace;
use crate::unwind_cache::UnwindCache;

/// All other stacks lie far beyond this.
const MAIN_STACK: u64 = 8 << 20;
/// What is copied above the outermost frame on any of those. No frame is larger.
const GUESS: u64 = 48 << 10;

/// One process's mappings and files, and the caches.
pub struct Subject {
    process: Process,
    cache: UnwindCache,
    sample: Sample,
}

impl Subject {
    /// The program must load no more code.
    pub fn new(stepper: &Stepper<impl Debuggee>) -> Self {
        let (mut sample, pid) = (Sample::default(), stepper.debuggee.memory().pid);
        let task = &mut sample.head.task;
        (task.pid, task.tid, task.start_stack) = (pid, pid, stepper.stack_top);
        Self { process: Process::open(pid), cache: UnwindCache::default(), sample }
    }

    /// The stack at the instruction where the program stands.
    pub fn unwind(&mut self, stepper: &Stepper<impl Debuggee>) -> Trace {
        self.take_sample(stepper);
        let mut trace = Trace::default();
        self.process.signal_return = stepper.signal_return;
        crate::unwind_thread(&stepper.debuggee.thread(&self.sample), &self.cache, &self.process, &mut trace).unwrap();
        trace
    }

    /// An address as `objdump` shows it.
    pub fn describe(&self, pc: u64) -> String {
        self.process.describe(pc)
    }

    fn take_sample(&mut self, stepper: &Stepper<impl Debuggee>) {
        let (debuggee, head) = (&stepper.debuggee, &mut self.sample.head);
        (head.registers.pc, head.registers.sp) = (debuggee.pc(), debuggee.sp());
        let (from, memory) = (head.registers, debuggee.memory());
        let code = memory.bytes(from.pc, head.code.len());
        head.code[..code.len()].copy_from_slice(&code);
        head.code_length = code.len() as u64;

        // This is what the kernel copies once it knows the switches: each stack that has a frame, and what follows it.
        let is_on_main = |sp: u64| stepper.stack_top.wrapping_sub(sp) < MAIN_STACK;
        let mut stacks: Vec<Range<u64>> = Vec::new();
        for sp in [from.sp].into_iter().chain(stepper.callers.iter().rev().map(|caller| caller.sp)) {
            let end = if is_on_main(sp) { stepper.stack_top } else { sp + GUESS };
            match stacks.last_mut().filter(|stack| stack.contains(&sp)) {
                Some(stack) => stack.end = end,
                None => stacks.push(sp - RED_ZONE..end),
            }
        }
        head.flags = flag::USER | if is_on_main(from.sp) { 0 } else { flag::GUESSED_TOP };
        head.stack_top = stacks[0].end;
        self.sample.stack.clear(usize::MAX);
        for stack in stacks {
            self.sample.stack.push(stack.start, &memory.bytes(stack.start, (stack.end - stack.start) as usize));
        }
    }
}
