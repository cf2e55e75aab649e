//! Puts the records of a BPF ring together into samples.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::LazyLock;

use aya::maps::{MapData, RingBuf};
use bytemuck::try_pod_read_unaligned as read;
use profiler_common::wait::Wait;
use profiler_common::{MAX_SNAPSHOT, Part, Task, part};
use profiler_model::{Definition, Sample};

use super::uprobes::Uprobes;

/// The memory that the CPUs' unfinished samples may keep between uses, all together.
const KEPT_BYTES: usize = 2 * MAX_SNAPSHOT as usize;
const MIN_KEPT_PER_CPU: usize = 64 * 1024;

static KEPT_PER_CPU: LazyLock<usize> =
    LazyLock::new(|| (KEPT_BYTES / aya::util::online_cpus().map_or(1, |cpus| cpus.len().max(1))).max(MIN_KEPT_PER_CPU));

/// A selected process has started a program.
pub struct Exec {
    /// On the samples' clock.
    pub time: u64,
    /// The process, with its new program.
    pub task: Task,
    /// Whether its files may soon be out of reach, and should be opened at once.
    pub is_urgent: bool,
}

/// What a ring gives.
pub enum Item<'a> {
    Sample(&'a mut Sample),
    Exec(Exec),
    FurtherPiece(Wait),
}

/// A ring, with each writer's unfinished sample.
pub struct Ring {
    ring: RingBuf<MapData>,
    unfinished: Vec<(Sample, Option<Uprobes>)>,
    /// Definitions of interpreted code. They go with the next complete sample of any CPU, since the sample that sent
    /// them may be lost, or end after another that needs them.
    definitions: Vec<Definition>,
}

impl Ring {
    pub fn new(ring: RingBuf<MapData>) -> Self {
        Self { ring, unfinished: Vec::new(), definitions: Vec::new() }
    }

    /// The next item that is whole.
    pub fn next(&mut self) -> Option<Item<'_>> {
        let writer = loop {
            let record = self.ring.next()?;
            let (head, payload) = record.split_at_checked(size_of::<Part>())?;
            let head: Part = read(head).ok()?;
            if head.kind == part::EXEC {
                return Some(Item::Exec(Exec {
                    time: head.time,
                    task: read(payload).ok()?,
                    is_urgent: head.address != 0,
                }));
            }
            if head.kind == part::WAIT_GOES_ON {
                return read(payload).ok().map(Item::FurtherPiece);
            }
            let writer = head.writer as usize;
            if self.unfinished.len() <= writer {
                self.unfinished.resize_with(writer + 1, Default::default);
            }
            let (sample, uprobes) = &mut self.unfinished[writer];
            if sample.time != head.time {
                sample.restart(head.time, *KEPT_PER_CPU);
                *uprobes = None;
            }
            let words = || payload.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
            match head.kind {
                part::STACK => sample.stack.push(head.address, payload),
                part::KERNEL_FRAMES => sample.kernel_frames.extend(words()),
                part::USER_FRAMES => sample.user_frames.extend(words()),
                part::FAULTS => sample.faults = read(payload).ok()?,
                part::WAIT => sample.wait = read(payload).ok(),
                part::OOM_KILL => sample.kill = read(payload).ok().map(Box::new),
                part::UPROBES => *uprobes = Uprobes::parse(payload),
                part::INTERPRETER_FRAMES => sample.interpreted.add_frames(head.address, payload),
                part::DEFINITION => {
                    self.definitions.push(Definition { runtime: head.address as u32, bytes: payload.into() })
                }
                _ => {
                    sample.head = read(payload).ok()?;
                    if let Some(uprobes) = uprobes.take() {
                        uprobes.undo(sample);
                    }
                    if sample.head.kernel_pc != 0 {
                        sample.kernel_frames.insert(0, sample.head.kernel_pc);
                    }
                    if !sample.user_frames.is_empty() {
                        sample.user_frames.insert(0, sample.head.registers.pc);
                    }
                    sample.interpreted.definitions = std::mem::take(&mut self.definitions);
                    break writer;
                }
            }
        };
        self.unfinished.get_mut(writer).map(|(sample, _)| Item::Sample(sample))
    }

    /// Whether every record has been read. One that is still being written holds back those behind it.
    pub fn is_empty(&self) -> bool {
        let mut ring = [rustix::event::PollFd::new(self, rustix::event::PollFlags::IN)];
        rustix::event::poll(&mut ring, Some(&rustix::event::Timespec::default())) == Ok(0)
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.ring.as_fd()
    }
}
