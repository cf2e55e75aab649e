//! The sampling thread's path, with a sample of this test's own thread and no kernel side.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use profiler_common::flag;
use profiler_model::Sample;

use profiler_model::{CrashReport, Slice};
use profiler_symbolize as symbolize;

use super::*;
use crate::capture::Selection;
use crate::capture::{Consumer, UserFrames};

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: it passes every call on to the system's allocator. Growing a block calls `alloc`.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are those that this call needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Nowhere;

impl Sink for Nowhere {
    fn slice(&mut self, _: Slice) {}
    fn crash(&mut self, _: CrashReport) {}
}

#[cfg(target_arch = "aarch64")]
mod aarch64 {
    /// Reads the registers that unwinding the caller needs.
    #[inline(always)]
    pub fn read_registers(registers: &mut profiler_common::aarch64::PtRegs) {
        // SAFETY: it only reads registers.
        unsafe {
            std::arch::asm!("adr {}, .", "mov {}, sp", "mov {}, x29",
                out(reg) registers.pc, out(reg) registers.sp, out(reg) registers.x[29]);
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod x86_64 {
    /// Reads the registers that unwinding the caller needs.
    #[inline(always)]
    pub fn read_registers(registers: &mut profiler_common::x86_64::PtRegs) {
        // SAFETY: it only reads registers.
        unsafe {
            std::arch::asm!("lea {}, [rip]", "mov {}, rsp", "mov {}, rbp",
                out(reg) registers.pc, out(reg) registers.sp, out(reg) registers.bp);
        }
    }
}

#[inline(never)]
fn sample_this_thread() -> Sample {
    let mut sample = Sample::default();
    let (head, top) = (&mut sample.head, {
        // SAFETY: it has no preconditions.
        unsafe { libc::pthread_self() }
    });
    #[cfg(target_arch = "aarch64")]
    aarch64::read_registers(&mut head.registers);
    #[cfg(target_arch = "x86_64")]
    x86_64::read_registers(&mut head.registers);
    (head.flags, head.stack_top, head.task.root) = (flag::USER, top, 1);
    (head.task.pid, head.task.tid) = (std::process::id(), std::process::id());
    let (mut bytes, sp) = (vec![0; (top - head.registers.sp) as usize], head.registers.sp);
    std::os::unix::fs::FileExt::read_exact_at(&std::fs::File::open("/proc/self/mem").unwrap(), &mut bytes, sp).unwrap();
    sample.stack.push(sp, &bytes);
    sample.kernel_frames = vec![u64::MAX - 100, u64::MAX - 200];
    sample
}

/// Stacks that go nowhere, once they are named.
pub(super) fn stacks(files: Arc<Files>, unwind_cache: Arc<UnwindCache>) -> Stacks {
    let (queue, _) =
        symbolization::start(symbolize::Options::default(), Arc::default(), files.clone(), Nowhere, drop).unwrap();
    Stacks::new(unwind_cache, Output::new(files, queue, false, true))
}

#[test]
fn a_sample_whose_stack_is_known_allocates_nothing() {
    let (files, unwind_cache) = (Arc::<Files>::default(), Arc::new(UnwindCache::default()));
    let selection = Selection { pids: vec![std::process::id()], ..Selection::default() };
    let mut scheduler =
        Scheduler::new(selection, stacks(files.clone(), unwind_cache.clone()), Box::new(monotonic_nanos));
    let mut sample = sample_this_thread();
    for _ in 0..3 {
        sample.time = scheduler.stacks.output.due() - 1;
        scheduler.sample(&mut sample, UserFrames::default());
        while let Some(job) = scheduler.next_jobs().pop() {
            scheduler.finish(job.run(&files, &unwind_cache), |_| Vec::new());
        }
    }

    let before = ALLOCATIONS.get();
    (0..1000).for_each(|_| scheduler.sample(&mut sample, UserFrames::default()));
    assert_eq!(ALLOCATIONS.get() - before, 0);
    let counts: Vec<_> =
        scheduler.stacks.output.batch().counts().map(|(it, stack)| (it.samples, it.outcome, stack.len() > 6)).collect();
    assert_eq!(counts, [(1003, profiler_model::Outcome::Complete, true)]);
}
