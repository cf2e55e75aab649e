//! Runs a program under QEMU's user-mode emulator, which has pointer authentication and SVE whatever the host has.
//! The program's addresses are those of the emulator's own process, so its memory is read from there.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::Duration;

use profiler_common::aarch64::{PtRegs, signal_frame};
use profiler_model::Sample;

use super::assembly::{ASSEMBLY, SAVED_BY_SWITCH};
use super::remote::Remote;
use crate::oracle::memory::{ProcessMemory, entry_point};
use crate::oracle::platform::{Assembly, Caller, Debuggee, Event, Toolchain};
use crate::oracle::random::Random;
use crate::thread::Thread;

const CLANG: &str = "clang --target=aarch64-linux-gnu";
const SVC: u32 = 0xd400_0001;
const RT_SIGACTION: u64 = 134;
const RT_SIGRETURN: u64 = 139;
/// A pointer authentication code lies above these bits.
const ADDRESS: u64 = (1 << 48) - 1;

pub struct Emulated {
    emulator: Child,
    remote: Remote,
    memory: ProcessMemory,
    registers: PtRegs,
    /// By signal.
    handlers: HashMap<i32, u64>,
}

impl Debuggee for Emulated {
    const TOOLCHAIN: Toolchain = Toolchain {
        // A cross gcc does not find lld or mold.
        compilers: [("aarch64-linux-gnu-gcc", CLANG), (CLANG, CLANG)],
        objcopy: "aarch64-linux-gnu-objcopy",
        flags: &[
            "-fomit-frame-pointer",
            "-mno-omit-leaf-frame-pointer",
            "-fstack-protector-strong",
            "-fstack-clash-protection",
            "-mbranch-protection=standard",
            "-mbranch-protection=pac-ret+leaf+b-key",
            "-march=armv8.4-a+sve",
            "-fno-plt",
        ],
    };
    const ASSEMBLY: Assembly = ASSEMBLY;

    fn start(program: &Path, random: &mut Random) -> Self {
        // The longest vectors overflow the signal frame into an extra context.
        let vector_bytes = random.pick(&[16, 32, 64, 256]);
        let directory = tempfile::tempdir().unwrap();
        let socket = directory.path().join("socket");
        let mut emulator = Command::new("/usr/bin/qemu-aarch64-static")
            .args(["-L", "/usr/aarch64-linux-gnu", "-seed", "1", "-0", "program", "-cpu"])
            .arg(format!("max,pauth-impdef=on,sve-default-vector-length={vector_bytes}"))
            .arg("-g")
            .args([&socket, program])
            .env_clear()
            .spawn()
            .expect("qemu-user-static is installed");
        let stream = loop {
            assert_eq!(emulator.try_wait().unwrap(), None);
            match UnixStream::connect(&socket) {
                Ok(stream) => break stream,
                Err(_) => sleep(Duration::from_millis(5)),
            }
        };
        let mut emulated = Self {
            memory: ProcessMemory::open(emulator.id()),
            emulator,
            remote: Remote::new(stream),
            registers: PtRegs { syscall: -1, vector_bytes, ..PtRegs::default() },
            handlers: HashMap::new(),
        };
        emulated.resume("?");
        emulated.run_to(entry_point(&emulated.memory, emulated.sp()), "c");
        emulated
    }

    fn memory(&self) -> &ProcessMemory {
        &self.memory
    }

    fn pc(&self) -> u64 {
        self.registers.pc
    }

    fn sp(&self) -> u64 {
        self.registers.sp
    }

    fn thread<'a>(&self, sample: &'a Sample) -> Thread<'a> {
        crate::aarch64::thread(sample, &self.registers)
    }

    /// It tells calls and returns by their bits, so as not to rely on the decoder that is being judged.
    fn step(&mut self) -> Event {
        let PtRegs { x, sp, pc, .. } = self.registers;
        let bits = self.instruction();
        if bits == SVC {
            return self.make_system_call(x[8], [x[0], x[1]]);
        }
        // A store-exclusive fails if the program has stopped since its load. Only leaves of libgcc have such pairs.
        if bits & 0x3fe0_0000 == 0x0840_0000 {
            self.run_to(x[30], "c");
            return Event::Return;
        }
        self.resume("s");
        match bits >> 16 {
            0x9400..0x9800 | 0xd63f => Event::Call(Caller { pc: pc + 4, sp }),
            0xd65f => Event::Return,
            _ => Event::Other,
        }
    }

    /// A breakpoint at the system call that ends a handler would stop the inner handler before it has made that.
    fn can_resume_here(&self) -> bool {
        self.registers.x[8] != RT_SIGRETURN || self.instruction() != SVC
    }

    fn interrupt(&mut self, signal: i32) -> Caller {
        // GDB has numbers of its own.
        let number = if signal == libc::SIGUSR1 { 30 } else { 31 };
        self.run_to(self.handlers[&signal], &format!("C{number:02x}"));
        Caller { pc: self.registers.x[30], sp: self.sp() }
    }

    fn caller_of_switch(&self, sp: u64) -> Caller {
        Caller { pc: self.memory.word(sp + SAVED_BY_SWITCH - 8) & ADDRESS, sp: sp + SAVED_BY_SWITCH }
    }

    fn caller_of_fiber(&self) -> Caller {
        Caller { pc: self.registers.x[19], sp: self.sp() }
    }
}

impl Emulated {
    fn instruction(&self) -> u32 {
        u32::from_le_bytes(self.memory.bytes(self.pc(), 4).try_into().unwrap())
    }

    /// A single step would run the next instruction too.
    fn make_system_call(&mut self, number: u64, [signal, action]: [u64; 2]) -> Event {
        let saved_pc = self.sp() + signal_frame::STACK_POINTER + 8;
        self.run_to(if number == RT_SIGRETURN { self.memory.word(saved_pc) } else { self.pc() + 4 }, "c");
        match number {
            RT_SIGRETURN => Event::SignalReturn,
            RT_SIGACTION => {
                self.handlers.insert(signal as i32, self.memory.word(action));
                Event::SetsHandler(signal as i32)
            }
            _ => Event::Other,
        }
    }

    fn run_to(&mut self, address: u64, request: &str) {
        assert_eq!(self.remote.ask(&format!("Z0,{address:x},4")), "OK");
        self.resume(request);
        assert_eq!(self.remote.ask(&format!("z0,{address:x},4")), "OK");
    }

    fn resume(&mut self, request: &str) {
        let stop = self.remote.ask(request);
        assert!(stop.starts_with("T05") || stop == "S05", "{stop} after {:x}", self.pc());
        let words = self.remote.registers();
        self.registers.x.copy_from_slice(&words[..31]);
        (self.registers.sp, self.registers.pc) = (words[31], words[32]);
    }
}

impl Drop for Emulated {
    fn drop(&mut self) {
        let _ = self.emulator.kill();
        let _ = self.emulator.wait();
    }
}
