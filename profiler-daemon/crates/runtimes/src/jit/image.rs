//! A process that is a few kilobytes of memory from address 0, with one thread. Tests and fuzzers fill it.

use std::ops::Range;
use std::sync::LazyLock;

use profiler_binary::ReadAt;
use profiler_common::{Task, flag};
use profiler_model::{FileOffset, Sample};
use profiler_unwind::{CodeFile, FileMapping, JitUnwinder, Obstacle, Origin, Source, Target, Text, Trace, UnwindCache};

use crate::plugin::{OpenFile, ProcessReader, ProcessState};

/// The thread's program counter, stack pointer and frame pointer.
pub const REGISTERS: u64 = 0xa0;
pub const STACK: Range<u64> = 0x100..0x200;
/// The one address of native code.
pub const NATIVE: u64 = 1 << 32;
/// Generated code.
pub const CODE: Range<u64> = 0x200..0x800;

pub struct Image {
    pub bytes: Vec<u8>,
    /// What the clock shows.
    pub now: u64,
}

impl Default for Image {
    fn default() -> Self {
        Self { bytes: vec![0; CODE.end as usize], now: 0 }
    }
}

impl Image {
    /// Appends bytes, and returns their address.
    pub fn add(&mut self, bytes: &[u8]) -> u64 {
        let address = self.bytes.len();
        self.bytes.extend(bytes);
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
        address as u64
    }

    pub fn put(&mut self, address: u64, words: &[u64]) {
        self.put_bytes(address, bytemuck::cast_slice(words));
    }

    pub fn put_bytes(&mut self, address: u64, bytes: &[u8]) {
        self.bytes[address as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    /// Its thread, as it was at `time`.
    pub fn sample(&self, time: u64) -> Sample {
        let (mut sample, mut registers) = (Sample { time, ..Sample::default() }, [0; 3]);
        let _ = self.bytes.read_at(FileOffset(REGISTERS), bytemuck::cast_slice_mut(&mut registers));
        let own = &mut sample.head.registers;
        #[cfg(target_arch = "aarch64")]
        let fp = &mut own.x[29];
        #[cfg(target_arch = "x86_64")]
        let fp = &mut own.bp;
        [own.pc, own.sp, *fp] = registers;
        sample.head.flags = flag::USER;
        sample.stack.push(STACK.start, self.bytes.get(STACK.start as usize..STACK.end as usize).unwrap_or_default());
        sample
    }

    pub fn unwind(&self, runtime: &dyn ProcessState, sample: &Sample) -> Trace {
        let mut trace = Trace::default();
        let _ = profiler_unwind::unwind(sample, &UnwindCache::default(), OnlyJit(runtime.unwinder(self)), &mut trace);
        trace
    }

    /// The function and the line of each named frame of a sample, innermost first.
    #[cfg(test)]
    pub fn frames(&self, runtime: &dyn ProcessState, sample: &Sample) -> Vec<String> {
        let trace = self.unwind(runtime, sample);
        let lines = trace.frames.iter().filter_map(|frame| Some(&trace.name_of(frame)?.lines[0]));
        lines.map(|line| format!("{}:{}", line.function, line.line)).collect()
    }

    /// Copies of it in which a few runs of bytes are overwritten.
    #[cfg(test)]
    pub fn damaged(self) -> impl proptest::strategy::Strategy<Value = Vec<u8>> {
        use proptest::prelude::*;
        let run = (0..self.bytes.len() - 8, prop_oneof![Just(0xff), any::<u8>()], 1..9usize);
        prop::collection::vec(run, 1..12).prop_map(move |runs| {
            let mut bytes = self.bytes.clone();
            runs.into_iter().for_each(|(start, byte, length)| bytes[start..start + length].fill(byte));
            bytes
        })
    }
}

impl ProcessReader for Image {
    fn task(&self) -> &Task {
        static TASK: LazyLock<Task> = LazyLock::new(Task::default);
        &TASK
    }

    fn now(&self) -> u64 {
        self.now
    }

    fn clock_offset(&self) -> Option<i64> {
        None
    }

    fn open(&self, _: &str) -> Option<OpenFile<'_>> {
        None
    }

    fn open_mapped(&self, _: fn(&[u8]) -> bool) -> Option<OpenFile<'_>> {
        None
    }

    fn is_code(&self, address: u64) -> bool {
        address == NATIVE || self.is_generated(address)
    }

    fn is_generated(&self, address: u64) -> bool {
        CODE.contains(&address)
    }

    /// As .NET has it. The other runtimes do not ask.
    fn mapped_name(&self, address: u64) -> Option<&[u8]> {
        self.is_generated(address).then_some(b"memfd:doublemapper")
    }

    fn memory(&self) -> Option<&dyn ReadAt> {
        Some(&self.bytes)
    }
}

/// A process that has no other code.
struct OnlyJit<'a>(Option<Box<dyn JitUnwinder + 'a>>);

impl Target for OnlyJit<'_> {
    fn source(&mut self, address: u64) -> Result<Source, Obstacle> {
        self.jit(address).map(|_| Source::Memory(Origin::Generated)).ok_or(Obstacle::Unmapped)
    }

    fn known_file(&self, _: u64) -> Option<FileMapping> {
        None
    }

    fn read_file<T>(&mut self, _: u64, _: impl FnOnce(&CodeFile<'_>) -> T) -> Result<Option<T>, Obstacle> {
        Ok(None)
    }

    fn memory(&self) -> Result<Option<&dyn Text>, Obstacle> {
        Ok(None)
    }

    fn jit(&self, address: u64) -> Option<&dyn JitUnwinder> {
        self.0.as_deref().filter(|jit| CODE.contains(&address) && jit.owns(address))
    }
}
