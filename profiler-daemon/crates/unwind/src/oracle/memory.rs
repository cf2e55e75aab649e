//! The memory of a child process.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use crate::instructions::Text;

pub struct ProcessMemory {
    pub pid: u32,
    file: File,
}

impl ProcessMemory {
    pub fn open(pid: u32) -> Self {
        Self { pid, file: File::options().read(true).write(true).open(format!("/proc/{pid}/mem")).unwrap() }
    }

    /// Reads up to the end of a mapping.
    pub fn bytes(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let length = self.file.read_at(&mut bytes, address).unwrap();
        bytes.truncate(length);
        bytes
    }

    pub fn word(&self, address: u64) -> u64 {
        u64::from_le_bytes(self.bytes(address, 8).try_into().unwrap())
    }

    pub fn maps(&self) -> String {
        fs::read_to_string(format!("/proc/{}/maps", self.pid)).unwrap()
    }

    #[cfg(target_arch = "x86_64")]
    pub fn write(&self, address: u64, bytes: &[u8]) {
        self.file.write_all_at(bytes, address).unwrap();
    }
}

impl Text for ProcessMemory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.file.read_at(buffer, address).unwrap_or(0)
    }
}

/// The program's entry point, by the auxiliary vector on its first stack. It has one argument and no environment.
pub fn entry_point(memory: &ProcessMemory, start_stack: u64) -> u64 {
    let mut keys = (start_stack + 4 * 8..).step_by(16);
    memory.word(keys.find(|&key| memory.word(key) == libc::AT_ENTRY).unwrap() + 8)
}
