//! Runs a program one instruction at a time. It knows the true stack at each, because it sees every call and return.

use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::path::Path;

use object::{Object, ObjectSymbol};
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use super::platform::{Caller, Debuggee, Event};
use super::random::Random;

/// A stopped program, and its true stack.
pub struct Stepper<D> {
    pub debuggee: D,
    allowed: CpuSet,
    /// The callers in the running fiber, outermost first. That one's address may be 0.
    pub callers: Vec<Caller>,
    /// Those of the other fibers, by the frame in which they stopped.
    suspended: HashMap<Caller, Vec<Caller>>,
    /// The signals whose handlers are running.
    handling: Vec<i32>,
    /// What those return to, once one has run.
    pub signal_return: Option<u64>,
    /// The stack pointer at the program's entry.
    pub stack_top: u64,
    /// The first function of the fiber that is copied away and back.
    pub bootstrap: Range<u64>,
    /// The instruction after the one that changes from one fiber's stack to another's.
    switched: u64,
    finish: u64,
    run_fibers: u64,
    has_reached_fibers: bool,
    /// The signals that have a handler.
    handled: Vec<i32>,
    has_entered_handler: bool,
}

impl<D: Debuggee> Stepper<D> {
    /// Runs `program` up to the first instruction of `main`.
    pub fn start(program: &Path, random: &mut Random) -> Self {
        // The two take turns, which is quickest on one CPU. The program inherits this.
        let (allowed, mut here) = (sched_getaffinity(None).unwrap(), CpuSet::new());
        here.set(sched_getcpu());
        sched_setaffinity(None, &here).unwrap();
        let debuggee = D::start(program, random);

        let bytes = fs::read(program).unwrap();
        let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(&bytes[..]).unwrap();
        let bias = debuggee.pc() - file.entry();
        let [main, finish, bootstrap, switched, run_fibers] = ["main", "finish", "bootstrap", "switched", "run_fibers"]
            .map(|name| {
                let symbol = file.symbol_by_name(name).unwrap();
                bias + symbol.address()..bias + symbol.address() + symbol.size()
            });
        let mut stepper = Self {
            stack_top: debuggee.sp(),
            debuggee,
            allowed,
            callers: Vec::new(),
            suspended: HashMap::new(),
            handling: Vec::new(),
            signal_return: None,
            bootstrap,
            switched: switched.start,
            finish: finish.start,
            run_fibers: run_fibers.start,
            has_reached_fibers: false,
            handled: Vec::new(),
            has_entered_handler: false,
        };
        while stepper.debuggee.pc() != main.start {
            stepper.step();
        }
        stepper
    }

    /// Whether it has come to its function `finish`.
    pub fn has_finished(&self) -> bool {
        self.debuggee.pc() == self.finish
    }

    /// Whether the instructions alone can show this stack to be whole. They can't through an opaque jump, nor where a
    /// fiber starts.
    pub fn is_provable(&self) -> bool {
        let (memory, marker) = (self.debuggee.memory(), D::ASSEMBLY.opaque_marker);
        let is_opaque = |caller: &Caller| caller.pc != 0 && memory.bytes(caller.pc, marker.len()) == marker;
        !self.has_reached_fibers && !self.callers.iter().any(is_opaque)
    }

    /// Runs one instruction.
    pub fn step(&mut self) {
        self.has_entered_handler = false;
        self.has_reached_fibers |= self.debuggee.pc() == self.run_fibers;
        let sp = self.debuggee.sp();
        match self.debuggee.step() {
            Event::SetsHandler(signal) => self.handled.push(signal),
            Event::SignalReturn => {
                self.handling.pop();
                self.leave_frame();
            }
            Event::Return => self.leave_frame(),
            Event::Call(caller) => self.callers.push(caller),
            Event::Other if self.debuggee.pc() == self.switched => {
                let [from, to] = [sp, self.debuggee.sp()].map(|sp| self.debuggee.caller_of_switch(sp));
                // A new fiber has the address of its function where others have that of their call of the switch.
                let resumed = self.suspended.get(&to).cloned().unwrap_or_else(|| vec![to]);
                self.suspended.insert(from, std::mem::replace(&mut self.callers, resumed));
            }
            Event::Other => {}
        }
    }

    fn leave_frame(&mut self) {
        assert_eq!(self.callers.pop().map(|caller| caller.pc), Some(self.debuggee.pc()));
        if self.callers.is_empty() {
            self.callers.push(self.debuggee.caller_of_fiber());
        }
    }

    /// Whether the signal has a handler that is not running. The stop on entering a handler takes no signal.
    pub fn can_take(&self, signal: i32) -> bool {
        !self.has_entered_handler
            && self.debuggee.can_resume_here()
            && self.handled.contains(&signal)
            && !self.handling.contains(&signal)
    }

    /// Delivers a signal that it can take, and stops at its handler's first instruction.
    pub fn interrupt(&mut self, signal: i32) {
        self.callers.push(Caller { pc: self.debuggee.pc(), sp: self.debuggee.sp() });
        self.has_entered_handler = true;
        self.handling.push(signal);
        let restorer = self.debuggee.interrupt(signal);
        self.signal_return = Some(restorer.pc);
        self.callers.push(restorer);
    }
}

impl<D> Drop for Stepper<D> {
    fn drop(&mut self) {
        let _ = sched_setaffinity(None, &self.allowed);
    }
}
