//! Learns where each process changes stacks, so that the kernel can copy all of a fiber's and no more.

use bytemuck::Zeroable;
use profiler_common::arch::address_mask;
use profiler_common::{StackSwitch, StackSwitches, Task, switch_base};
use profiler_model::Sample;

use crate::recency::{Backoff, put_first};
use crate::registers::Registers;
use crate::rule::Rule;
use crate::thread::Thread;
use crate::trace::{Position, Trace};

/// By then the samples that were taken before the kernel heard of a switch have all been seen.
const SETTLING_NANOS: u64 = 2_000_000_000;

/// The switch of a frame, if its size is not fixed and the kernel can compute its CFA.
///
/// The kernel takes every return address for the last word of a frame. So the offsets lead from the word above the one
/// that holds the frame's address, to the word above its return address.
pub fn of_rule(thread: &Thread<'_>, frame: &Registers, position: Position, rule: &Rule) -> Option<StackSwitch> {
    let (arch, pc) = (thread.arch, frame.pc());
    let cfa = rule.cfa_chain().filter(|_| !rule.has_fixed_size(arch.sp))?;
    let mut cfa = cfa.plus(rule.slot_of(arch.pc).filter(|_| arch.link.is_some()).map_or(0, |slot| slot + 8))?;
    if let Some(slot) = thread.return_slot(frame).filter(|_| cfa.base == arch.sp && position == Position::Return) {
        cfa.offsets[0] = cfa.offsets[0].checked_add(frame.sp().wrapping_sub(slot + 8).try_into().ok()?)?;
    }
    let base = match cfa.base {
        register if register == arch.sp => switch_base::STACK_POINTER,
        register if arch.callee_saved.contains(&register) => switch_base::SAVED_REGISTER,
        _ => return None,
    };
    let [first, second, third] = cfa.offsets.map(|offset| i16::try_from(offset).ok());
    Some(StackSwitch { pc, offsets: [first?, second?, third?], loads: cfa.loads, base })
}

/// The switch of the trace's root, if that is known by a return address.
pub fn of_root(trace: &Trace) -> Option<StackSwitch> {
    let root = trace.frames.last().filter(|root| root.position != Position::Interrupted)?;
    let offsets = [trace.root_size.try_into().ok()?, 0, 0];
    Some(StackSwitch { pc: root.pc, offsets, loads: 0, base: switch_base::NONE })
}

/// What one process has been found to need.
#[derive(Clone)]
pub struct ProcessSwitches {
    pub known: StackSwitches,
    /// The time of the last sample that added one.
    changed: u64,
    /// Holds off [`StackSwitches::ends_stacks`] after it has cut a stack.
    backoff: Backoff,
}

impl ProcessSwitches {
    pub fn new(task: &Task) -> Self {
        let known = StackSwitches { start_time: task.start_time, exec_id: task.exec_id, ..Zeroable::zeroed() };
        Self { known, changed: 0, backoff: Backoff::default() }
    }

    pub fn is_for(&self, task: &Task) -> bool {
        (self.known.start_time, self.known.exec_id) == (task.start_time, task.exec_id)
    }

    /// Adds a switch that the sample at `time` lacked. It returns whether that is likely to be enough.
    pub fn add(&mut self, switch: StackSwitch, time: u64) -> bool {
        let known = &mut self.known;
        let has_room = known.switches.contains(&StackSwitch::default());
        // Offsets that depend on the callee have no one value that serves every sample.
        let varies = known.switches.iter().any(|old| old.pc == switch.pc && *old != switch);
        if !known.switches.contains(&switch) {
            put_first(&mut known.switches, switch, |old| old.pc == switch.pc);
            let addresses = || known.switches.iter().map(|switch| switch.pc).filter(|&pc| pc != 0);
            (known.lowest, known.highest) = (addresses().min().unwrap_or(0), addresses().max().unwrap_or(0));
            self.changed = time;
        }
        known.ends_stacks = self.backoff.has_passed(time).into();
        has_room && !varies && time < self.changed + SETTLING_NANOS
    }

    /// If a switch has ended the copy of the stack that `sp` is on, which went on, stops that for a while.
    pub fn undo_false_end(&mut self, sample: &Sample, sp: u64) -> bool {
        let Some(extent) = sample.stack.extent_at(sp.wrapping_sub(1)) else { return false };
        let is_last = |switch: &StackSwitch| {
            let word = sample.stack.word(extent.end.wrapping_sub(switch.extent() + 8));
            switch.pc != 0 && word.is_some_and(|word| word & address_mask(sample.head.task.start_stack) == switch.pc)
        };
        let is_false_end = self.known.switches.iter().any(is_last);
        if is_false_end && self.known.ends_stacks != 0 {
            self.known.ends_stacks = 0;
            self.backoff.start(sample.time);
        }
        is_false_end
    }
}
