//! The memory in which an interpreter's frames are collected, and their way into the ring.

use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use profiler_common::definition::Piece;
use profiler_common::interpreter::{Attachment, InterpreterFrame, MAX_DEPTH, PART_STEPS, kind, verdict};
use profiler_common::{part, slot};

use super::digest::mix;
use super::object::Object;
use super::window::{WINDOWS, Window};
use crate::kernel::read_kernel_into;
use crate::maps::{entry, load};
use crate::work::Work;

/// A long loop is two short ones of this length, which verify faster.
pub const ROUND: u32 = MAX_DEPTH.isqrt();
/// The most steps that one frame adds.
const FRAME_STEPS: usize = 4;
/// The most bytes of definitions that one sample sends. Code that misses out is defined by a later one.
const MAX_DEFINITIONS: u64 = 256 * 1024;
/// Code is defined again every 2^34 ns, or 17 s, so that the daemon may forget what is not in use.
const EPOCH_BITS: u32 = 34;

/// Space for the largest state of any runtime's walker.
type AnyState = [u64; 256];
/// A walk whose runtime does not matter.
pub type AnyWalk = Walk<AnyState>;

#[map]
static WALKS: PerCpuArray<AnyWalk> = PerCpuArray::with_max_entries(slot::COUNT, 0);

/// What the steps of one walk share.
#[repr(C)]
pub struct Walk<State> {
    pub attachment: Attachment,
    /// One of [`verdict`].
    pub verdict: u32,
    /// How many of `steps` are in use.
    count: u32,
    /// Bytes of definitions that may still be sent.
    pub allowance: u64,
    /// What sets this process's ids apart. A fork has the same addresses and serial numbers as its parent.
    pub process: u64,
    /// What makes an id into a mark.
    pub epoch: u64,
    /// The head of the definition that is being sent.
    pub piece: Piece,
    /// For whatever is read and used at once, such as the head of a string.
    pub scratch: Object,
    pub windows: [Window; WINDOWS],
    steps: [InterpreterFrame; PART_STEPS],
    /// The walker's own. It must be plain integers, since it starts as whatever the last walker left.
    pub state: State,
}

impl<State> Walk<State> {
    /// The walk that goes with [`Work::get`].
    #[inline(always)]
    pub fn get(slot: u32) -> Option<&'static mut Self> {
        const { assert!(size_of::<State>() <= size_of::<AnyState>()) };
        entry(WALKS.get_ptr_mut(slot).map(<*mut _>::cast))
    }

    /// A word of the interpreter's stack at an aligned address, by way of the window `index`. It is 0 if it can't be read.
    #[inline(always)]
    pub fn stack_word(&self, slot: u32, index: usize, address: u64) -> u64 {
        let window = &self.windows[index];
        if !window.holds(address) {
            move_window(slot, index as u32, address);
        }
        window.word(address)
    }

    /// Adds a step of one of the [`kind`]s. Only a call has a position.
    #[inline(always)]
    pub fn push(&mut self, kind: u32, subject: u64, position: i32) {
        if let Some(free) = self.steps.get_mut(load(&self.count) as usize) {
            (*free, self.count) = (InterpreterFrame { subject, position, kind }, self.count + 1);
        }
    }

    /// Says that the native frame which holds `address` runs the calls since the last entry.
    #[inline(always)]
    pub fn push_entry(&mut self, address: u64) {
        self.push(kind::ENTRY, address, 0);
    }

    /// Says that the next evaluation loop runs them.
    #[inline(always)]
    pub fn push_loop(&mut self) {
        self.push(kind::LOOP, 0, 0);
    }

    /// Ends the walk with a verdict. It returns 0, as a step does that ends it.
    #[inline(always)]
    pub fn end(&mut self, verdict: u32) -> u32 {
        self.verdict = verdict;
        0
    }

    /// Sends the steps so far if one more frame's might not fit. It returns false if the ring is full.
    #[inline(always)]
    pub fn make_room(&mut self, slot: u32) -> bool {
        if self.count as usize + FRAME_STEPS <= PART_STEPS {
            return true;
        }
        // That is the truth if no further part arrives.
        let before = core::mem::replace(&mut self.verdict, verdict::TOO_DEEP);
        let is_sent = Work::get(slot).is_some_and(|work| !work.is_ring_over(3)) && send_steps(slot) != 0;
        if is_sent {
            (self.verdict, self.count) = (before, 0);
        }
        is_sent
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn move_window(slot: u32, index: u32, address: u64) -> u32 {
    let window = AnyWalk::get(slot).and_then(|walk| walk.windows.get_mut(load(&index) as usize));
    window.is_some_and(|window| window.read(slot, address)).into()
}

/// Defines `$walk`, which calls `$step(slot)` for each frame until that returns 0, or the walk is too deep.
macro_rules! frame_loop {
    ($walk:ident, $round:ident, $step:ident) => {
        #[inline(always)]
        fn $walk(slot: u32) {
            if (0..$crate::runtimes::walk::ROUND).all(|_| $round(slot) != 0)
                && let Some(walk) = Walk::get(slot)
            {
                walk.end(profiler_common::interpreter::verdict::TOO_DEEP);
            }
        }

        #[unsafe(no_mangle)]
        #[inline(never)]
        extern "C" fn $round(slot: u32) -> u32 {
            (0..$crate::runtimes::walk::ROUND).all(|_| $step(slot) != 0).into()
        }
    };
}
pub(super) use frame_loop;

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn begin_walk(slot: u32) -> u32 {
    let (Some(walk), Some(work)) = (AnyWalk::get(slot), Work::get(slot)) else { return 0 };
    let task = &work.sample.task;
    (walk.verdict, walk.count, walk.allowance) = (verdict::COMPLETE, 0, work.first_budget().min(MAX_DEFINITIONS));
    walk.windows.iter_mut().for_each(Window::close);
    walk.process = mix(mix(task.start_time, task.exec_id << 32), task.pid.into());
    // Crashes travel in another ring, so they can neither count on the samples' definitions nor stand in for them.
    walk.epoch = if slot == slot::CRASHING { work.time() } else { work.time() >> EPOCH_BITS };
    0
}

/// Sends the steps with the verdict. It returns 0 if the ring is full.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn send_steps(slot: u32) -> u32 {
    let (Some(walk), Some(work)) = (AnyWalk::get(slot), Work::get(slot)) else { return 0 };
    let length = load(&(walk.count as usize * size_of::<InterpreterFrame>()));
    let Some(payload) = work.payload.get_mut(..length) else { return 0 };
    read_kernel_into(payload, walk.steps.as_ptr() as u64);
    work.send(part::INTERPRETER_FRAMES, u64::from(walk.verdict) << 32 | u64::from(walk.attachment.runtime), length)
        .into()
}
