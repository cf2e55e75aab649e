//! The memory in which a sample is put together, and its way into a ring.

use aya_ebpf::bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use profiler_common::slot::{self, CRASHING};
use profiler_common::wait::Wait;
use profiler_common::{CHUNK, MAX_SNAPSHOT, Part, SampleHead, SnapshotHint, StackSwitch, StackSwitches, flag, part};

use crate::kernel::{PF_KTHREAD, TypedTask, cpu, describe, field, now};
use crate::maps::{CRASHES, SAMPLES, entry, load, setting};
use crate::memory::{read_user_into, set_address_space};

/// The running stack, and those that its callers are on.
pub const MAX_RANGES: usize = 32;

/// However full the ring is, a snapshot may try for this much, which is enough for most stacks.
pub const MIN_BUDGET: u64 = 16 * 1024;

/// Addresses to copy.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Range {
    pub start: u64,
    pub end: u64,
    /// 1 if `end` is a guess.
    pub is_guessed: u32,
    /// 1 if an absent page is taken for the real end.
    pub open_ended: u32,
}

/// How far the copying has come.
#[repr(C)]
pub struct Progress {
    pub ranges: [Range; MAX_RANGES],
    pub planned: u64,
    pub done: u64,
    /// Stack pointers on further stacks. The first `queued` are in use, and the first `dequeued` are planned.
    pub queue: [u64; MAX_RANGES],
    pub queued: u64,
    pub dequeued: u64,
    /// The ranges that have been scanned for stack switches, and where the scan of the next goes on.
    pub scanned: u64,
    pub next_to_scan: u64,
    /// The stacks that have been queued for [`Work::switch`].
    pub candidates: u32,
    /// Bytes that may still be tried.
    pub budget: u64,
    /// Of those, the bytes that are kept for the outermost frames.
    pub reserve: u64,
    /// The flag to set when the budget runs out.
    pub cut: u32,
    /// 1 after a failed read, until a single page has been read.
    pub by_page: u32,
}

/// Everything that the steps of one sample share.
#[repr(C)]
pub struct Work {
    pub slot: u32,
    /// 1 if the daemon should look at the sample at once.
    pub urgent: u32,
    /// The `task_struct` that is sampled.
    pub task: u64,
    /// Its wait, if it is not running.
    pub wait: Wait,
    pub progress: Progress,
    pub hint: SnapshotHint,
    /// Those of the process. If it has none, their `highest` is 0.
    pub switches: StackSwitches,
    /// The one that is being followed.
    pub switch: StackSwitch,
    /// In Go, the address of the goroutine that the thread works for, and otherwise 0.
    pub goroutine: u64,
    /// The header of the sample's last record. `sample` is its payload, and must follow it directly.
    last: Part,
    pub sample: SampleHead,
    /// The header of each earlier record. `payload` must follow it directly.
    part: Part,
    pub payload: [u8; CHUNK],
}

#[repr(C)]
struct ChunkRecord {
    part: Part,
    payload: [u8; CHUNK],
}

#[map]
static WORK: PerCpuArray<Work> = PerCpuArray::with_max_entries(slot::COUNT, 0);

/// A function of its own, since the programs' frames must leave most of the 512-byte stack to a snapshot.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn begin_work(slot: u32, pid: u32) -> u32 {
    let Some(work) = Work::get(slot) else { return 0 };
    work.begin_record(slot);
    work.describe_task(pid);
    1
}

impl Work {
    /// This CPU's work of the kind `slot`.
    #[inline(always)]
    pub fn get(slot: u32) -> Option<&'static mut Self> {
        entry(WORK.get_ptr_mut(slot))
    }

    /// Starts a run of records.
    #[inline(always)]
    pub fn begin_record(&mut self, slot: u32) {
        self.last = Part { kind: part::SAMPLE, writer: cpu() * slot::COUNT + slot, time: now(), address: 0 };
        self.part = self.last;
        (self.slot, self.urgent) = (slot, 0);
    }

    /// Starts a sample of a task, which has no user stack until [`Self::read_registers`].
    #[inline(always)]
    pub fn begin(&mut self, slot: u32, task: u64, pid: u32) {
        self.task = task;
        begin_work(slot, pid);
    }

    #[inline(always)]
    fn describe_task(&mut self, pid: u32) {
        let task = self.task;
        let sample = &mut self.sample;
        describe(&mut sample.task, task, pid);
        let leader: u64 = field!(task, task_leader);
        sample.thread_name = field!(task, task_comm);
        sample.process_name = field!(leader, task_comm);
        (sample.kernel_pc, sample.kernel_stack_id, sample.user_stack_id) = (0, -1, -1);
        (sample.stack_top, sample.code_length) = (0, 0);
        (sample.parked_pc, sample.parked_sp, sample.parked_link) = (0, 0, 0);

        let task_flags: u32 = field!(task, task_flags);
        sample.flags = if task_flags & PF_KTHREAD != 0 { flag::KERNEL_THREAD } else { 0 };
    }

    /// Reads the user's registers, if the task has any, and opens its memory for reading.
    #[inline(always)]
    pub fn read_registers(&mut self, task: TypedTask) {
        let (sample, mm): (_, u64) = (&mut self.sample, field!(load(&self.task), task_mm));
        if sample.flags == 0 && mm != 0 {
            crate::arch::read_registers(&mut sample.registers, task);
            set_address_space(self.slot, mm);
            // In the middle of exec the registers belong to a program that has gone. io_uring's threads have none.
            let end_code: u64 = field!(mm, mm_end_code);
            if end_code != 0 && sample.registers.sp != 0 {
                sample.flags = flag::USER;
            }
        }
    }

    /// When the sample was begun.
    #[inline(always)]
    pub fn time(&self) -> u64 {
        self.last.time
    }

    /// A word of the payload, or 0 beyond its end.
    #[inline(always)]
    pub fn payload_word(&self, index: usize) -> u64 {
        // SAFETY: the payload follows a `Part`, so its words are aligned. A safe read would go byte by byte.
        self.payload.as_chunks::<8>().0.get(index).map_or(0, |word| unsafe { word.as_ptr().cast::<u64>().read() })
    }

    /// The ring's size, and the bytes in it that wait for the daemon.
    #[inline(always)]
    fn ring_fill(&self) -> (u64, u64) {
        if load(&self.slot) != CRASHING {
            (setting!(sample_ring).into(), SAMPLES.query(BPF_RB_AVAIL_DATA.into()))
        } else {
            (setting!(crash_ring).into(), CRASHES.query(BPF_RB_AVAIL_DATA.into()))
        }
    }

    /// Whether more than so many eighths of the ring are in use.
    #[inline(always)]
    pub fn is_ring_over(&self, eighths: u64) -> bool {
        let (size, used) = self.ring_fill();
        used > size / 8 * eighths
    }

    /// Lets the snapshot take half of what is free, apart from a quarter of the ring that is left to small ones.
    #[inline(always)]
    pub fn set_budget(&mut self, most: u64) {
        let (size, used) = self.ring_fill();
        let budget = ((size - size / 4).saturating_sub(used) / 2).min(most).max(MIN_BUDGET);
        self.progress.budget = budget;
        self.progress.reserve = budget / 8;
        self.progress.cut = if budget < MAX_SNAPSHOT { flag::BUDGET } else { flag::OVERSIZE };
    }

    /// The budget that the snapshot started with.
    #[inline(always)]
    pub fn first_budget(&self) -> u64 {
        self.progress.reserve * 8
    }

    #[inline(always)]
    fn output(&self, record: *const Part, payload: usize, flags: u32) -> bool {
        // SAFETY: both parts are followed in `Work` by their payloads, and the callers stay within those.
        let bytes = unsafe { core::slice::from_raw_parts(record.cast::<u8>(), size_of::<Part>() + payload) };
        if load(&self.slot) != CRASHING {
            SAMPLES.output::<[u8]>(bytes, flags.into()).is_ok()
        } else {
            CRASHES.output::<[u8]>(bytes, flags.into()).is_ok()
        }
    }

    /// Sends the first `length` bytes of the payload as a part of the sample.
    #[inline(always)]
    pub fn send(&mut self, kind: u32, address: u64, length: usize) -> bool {
        (self.part.kind, self.part.address) = (kind, address);
        let length = load(&length);
        length <= CHUNK && self.output(&raw const self.part, length, BPF_RB_NO_WAKEUP)
    }

    /// Sends [`Self::wait`] as a part of this kind.
    #[inline(always)]
    pub fn send_wait(&mut self, kind: u32) -> bool {
        // SAFETY: the payload is longer than a wait, and follows words, so it is aligned.
        unsafe { self.payload.as_mut_ptr().cast::<Wait>().write(self.wait) };
        self.send(kind, 0, size_of::<Wait>())
    }

    /// Reads a whole chunk of stack straight into the ring, which saves a large snapshot half its time. It returns
    /// whether every page was present, or `None` if the ring is full.
    #[inline(always)]
    pub fn send_chunk(&mut self, address: u64) -> Option<bool> {
        let ring = if load(&self.slot) != CRASHING { &SAMPLES } else { &CRASHES };
        let mut entry = ring.reserve::<ChunkRecord>(0)?;
        // SAFETY: the record is plain integers, and is submitted only once all of it has been written.
        let record = unsafe { entry.assume_init_mut() };
        record.part = Part { kind: part::STACK, address, ..self.part };
        let present = read_user_into(self.slot, &mut record.payload, address);
        if present {
            entry.submit(BPF_RB_NO_WAKEUP.into())
        } else {
            entry.discard(BPF_RB_NO_WAKEUP.into())
        }
        Some(present)
    }

    /// Sends the sample's last record to the daemon's `capture/ring.rs`, and returns false if the ring is full. The
    /// daemon polls on a timer, so it is woken only if the sample is urgent or the ring is a sixteenth full.
    #[inline(always)]
    pub fn finish(&mut self) -> bool {
        let (size, used) = self.ring_fill();
        let wake = if self.urgent != 0 || used >= size / 16 { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP };
        self.output(&raw const self.last, size_of::<SampleHead>(), wake)
    }
}
