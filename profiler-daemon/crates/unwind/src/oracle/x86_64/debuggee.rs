//! Runs a program on this host, under `ptrace`.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic};
use profiler_common::x86_64::PtRegs;
use profiler_model::Sample;

use super::assembly::{ASSEMBLY, SAVED_BY_SWITCH};
use crate::oracle::memory::{ProcessMemory, entry_point};
use crate::oracle::platform::{Assembly, Caller, Debuggee, Event, Toolchain};
use crate::oracle::random::Random;
use crate::thread::Thread;

pub struct Traced {
    child: Child,
    memory: ProcessMemory,
    registers: libc::user_regs_struct,
}

impl Debuggee for Traced {
    const TOOLCHAIN: Toolchain = Toolchain {
        compilers: [("gcc", "gcc"), ("clang", "clang")],
        objcopy: "objcopy",
        flags: &[
            "-fno-omit-frame-pointer",
            "-fstack-protector-strong",
            "-fstack-clash-protection",
            "-fcf-protection",
            "-fno-plt",
        ],
    };
    const ASSEMBLY: Assembly = ASSEMBLY;

    fn start(program: &Path, _: &mut Random) -> Self {
        let mut command = Command::new(program);
        command.arg0("program").env_clear();
        // SAFETY: the closure makes only system calls.
        unsafe {
            command.pre_exec(|| {
                libc::personality(libc::ADDR_NO_RANDOMIZE as _);
                if libc::ptrace(libc::PTRACE_TRACEME, 0, 0, 0) == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
            });
        }
        let child = command.spawn().unwrap();
        // SAFETY: the registers are plain numbers.
        let registers = unsafe { std::mem::zeroed() };
        let mut traced = Self { memory: ProcessMemory::open(child.id()), child, registers };
        traced.wait();
        traced.request(libc::PTRACE_SETOPTIONS, libc::PTRACE_O_EXITKILL as usize);
        traced.run_to(entry_point(&traced.memory, traced.sp()));
        traced
    }

    fn memory(&self) -> &ProcessMemory {
        &self.memory
    }

    fn pc(&self) -> u64 {
        self.registers.rip
    }

    fn sp(&self) -> u64 {
        self.registers.rsp
    }

    fn thread<'a>(&self, sample: &'a Sample) -> Thread<'a> {
        let (from, mut to) = (&self.registers, PtRegs::default());
        [to.ax, to.bx, to.cx, to.dx, to.si, to.di] = [from.rax, from.rbx, from.rcx, from.rdx, from.rsi, from.rdi];
        [to.r8, to.r9, to.r10, to.r11] = [from.r8, from.r9, from.r10, from.r11];
        [to.r12, to.r13, to.r14, to.r15] = [from.r12, from.r13, from.r14, from.r15];
        [to.bp, to.sp, to.pc, to.cs, to.orig_ax] = [from.rbp, from.rsp, from.rip, from.cs, from.orig_rax];
        crate::x86_64::thread(sample, &to)
    }

    fn step(&mut self) -> Event {
        let before = self.registers;
        let code = self.memory.bytes(before.rip, 15);
        let instruction = Decoder::with_ip(64, &code, before.rip, DecoderOptions::NONE).decode();
        self.request(libc::PTRACE_SINGLESTEP, 0);
        self.wait();
        let system_call = (instruction.mnemonic() == Mnemonic::Syscall).then_some(before.rax.cast_signed());
        match (system_call, instruction.flow_control()) {
            (Some(libc::SYS_rt_sigaction), _) => Event::SetsHandler(before.rdi as i32),
            (Some(libc::SYS_rt_sigreturn), _) => Event::SignalReturn,
            (None, FlowControl::Return) => Event::Return,
            (None, FlowControl::Call | FlowControl::IndirectCall) => {
                Event::Call(Caller { pc: instruction.next_ip(), sp: before.rsp })
            }
            _ => Event::Other,
        }
    }

    fn interrupt(&mut self, signal: i32) -> Caller {
        self.request(libc::PTRACE_SINGLESTEP, signal as usize);
        self.wait();
        self.caller_at(self.sp())
    }

    fn caller_of_switch(&self, sp: u64) -> Caller {
        self.caller_at(sp + SAVED_BY_SWITCH)
    }

    fn caller_of_fiber(&self) -> Caller {
        self.caller_at(self.sp())
    }
}

impl Traced {
    /// The frame whose address lies at `slot`, whoever has put it there.
    fn caller_at(&self, slot: u64) -> Caller {
        Caller { pc: self.memory.word(slot), sp: slot + 8 }
    }

    fn run_to(&mut self, address: u64) {
        const BREAKPOINT: u8 = 0xcc;
        let original = self.memory.bytes(address, 1);
        self.memory.write(address, &[BREAKPOINT]);
        self.request(libc::PTRACE_CONT, 0);
        self.wait();
        self.memory.write(address, &original);
        self.registers.rip = address;
        self.request(libc::PTRACE_SETREGS, (&raw const self.registers).expose_provenance());
    }

    fn wait(&mut self) {
        let mut status = 0;
        // SAFETY: it writes only to `status`.
        unsafe { libc::waitpid(self.child.id() as i32, &mut status, 0) };
        assert!(libc::WIFSTOPPED(status) && libc::WSTOPSIG(status) == libc::SIGTRAP, "its status is {status:#x}");
        let registers = (&raw mut self.registers).expose_provenance();
        self.request(libc::PTRACE_GETREGS, registers);
    }

    fn request(&self, request: libc::c_uint, data: usize) {
        // SAFETY: where `data` is an address, it is that of our registers.
        let result = unsafe { libc::syscall(libc::SYS_ptrace, request, self.child.id(), 0_usize, data) };
        assert_eq!(result, 0, "ptrace: {}", io::Error::last_os_error());
    }
}

impl Drop for Traced {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
