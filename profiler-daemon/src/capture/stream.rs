//! Merges samples, crashes and side-band records by their time.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use aya::Ebpf;
use aya::maps::{MapData, PerCpuArray};
use aya_log::EbpfLogger;
use profiler_common::Counters;
use profiler_common::interpreter::{Attachment, Scope};
use profiler_common::wait::source;
use profiler_support::clock::monotonic_nanos;
use profiler_support::{footprint, metrics};
use prometheus::IntCounter;
use rustix::event::{PollFd, PollFlags, Timespec};

use super::backlog::Backlog;
use super::consumer::{Consumer, UserFrames};
use super::control::Control;
use super::counters::Activity;
use super::cpus::Cpus;
use super::event::Change;
use super::load::{self, Plain, take_map};
use super::ring::{Item, Ring};
use super::selection::{CgroupFilter, Selection};
use super::settings::Rings;
use super::stack_ids::StackIds;
use super::stall::Stalls;
use super::waits::{WaitMaps, WaitPrograms};
use super::walkers::Walkers;
use super::{counters, direct_map};

/// A round ends after this long even if samples keep coming, so that the thread's other duties get their turn.
const ROUND_NANOS: u64 = 20_000_000;

static SNAPSHOT_BYTES: LazyLock<IntCounter> =
    LazyLock::new(|| metrics::counter("snapshot_bytes_total", "Bytes of stack that samples have copied."));

/// The programs, attached and sampling. When this is dropped, or the daemon dies, nothing stays in the kernel.
pub struct Capture {
    backlog: Backlog,
    samples: Ring,
    stack_ids: StackIds,
    control: Control,
    counters: PerCpuArray<MapData, Plain<Counters>>,
    activity: Activity,
    waits: WaitMaps,
    walkers: Walkers,
    logger: EbpfLogger<&'static dyn log::Log>,
    ebpf: Ebpf,
    stalls: Stalls,
    read_until: u64,
    last_sample: u64,
}

impl Capture {
    /// Loads the programs and follows the processes, but takes no samples until [`Self::start_sampling`].
    pub fn open(frequency: u32, selection: &Selection, filter: &CgroupFilter, rings: Rings) -> Result<Self> {
        let mut ebpf = load::create_maps(selection, rings)?;
        let mut control = Control::new(&mut ebpf, selection, filter)?;
        let period = 1_000_000_000 / u64::from(frequency.max(1));
        control.set_period(period)?;
        direct_map::find(&mut ebpf);
        load::load_programs(&mut ebpf, selection, rings)?;
        if selection.children {
            control.select_descendants(&selection.pids)?;
        }
        let crash_ring = Ring::new(take_map(&mut ebpf, "CRASHES")?);
        let cpus = Cpus::open(period)?;
        LazyLock::force(&SNAPSHOT_BYTES);
        counters::totals();
        Ok(Self {
            backlog: Backlog::new(cpus, crash_ring, selection),
            samples: Ring::new(take_map(&mut ebpf, "SAMPLES")?),
            stack_ids: StackIds::new(&mut ebpf)?,
            control,
            counters: take_map(&mut ebpf, "COUNTERS")?,
            activity: Activity::default(),
            waits: WaitMaps::new(&mut ebpf)?,
            walkers: Walkers::new(&mut ebpf)?,
            logger: EbpfLogger::init(&mut ebpf)?,
            ebpf,
            stalls: Stalls::default(),
            read_until: monotonic_nanos(),
            last_sample: 0,
        })
    }

    /// Starts the timers.
    pub fn start_sampling(&mut self) -> Result<()> {
        self.backlog.cpus.start_sampling(load::sampler(&mut self.ebpf)?)
    }

    /// Writes the BPF maps that steer the programs: filters and snapshot hints.
    pub fn control(&mut self) -> &mut Control {
        &mut self.control
    }

    /// Has the samples of some processes carry an interpreter's frames. The first of each runtime loads its walkers.
    pub fn attach(&mut self, scope: Scope, attachment: Attachment) {
        self.control.attach(scope, attachment);
        if let Err(error) = self.load_walkers(attachment.runtime) {
            tracing::warn!("some stacks will lack their interpreted frames: {error:#}");
        }
    }

    /// Loads an interpreter's walkers, unless that has been tried. It takes some tens of milliseconds.
    pub fn load_walkers(&mut self, runtime: u32) -> Result<()> {
        self.walkers.want(&mut self.ebpf, runtime)
    }

    /// The programs for waiting threads.
    pub fn waits(&mut self) -> WaitPrograms<'_> {
        WaitPrograms { ebpf: &mut self.ebpf, maps: &mut self.waits, walkers: &mut self.walkers }
    }

    /// Sleeps until there is something to hand over, `also` is readable, or the time is up. It returns whether `also`
    /// is readable.
    ///
    /// Meanwhile it empties the side-band rings as they fill. Any process can fill them, and a lower rate would not
    /// help, so that work is not held against the CPU budget.
    pub fn wait(&mut self, also: BorrowedFd<'_>, timeout: Duration) -> bool {
        let deadline = monotonic_nanos() + timeout.as_nanos() as u64;
        let mut exempt = None;
        loop {
            let urgent = [also, self.samples.as_fd(), self.backlog.crash_ring.as_fd()];
            let rings = urgent.into_iter().chain(self.backlog.cpus.descriptors());
            let mut rings: Vec<_> = rings.map(|ring| PollFd::from_borrowed_fd(ring, PollFlags::IN)).collect();
            let left = Duration::from_nanos(deadline.saturating_sub(monotonic_nanos()));
            let _ = rustix::event::poll(&mut rings, Timespec::try_from(left).ok().as_ref());
            let (urgent, sideband) = rings.split_at(urgent.len());
            let is_ready = |ring: &PollFd<'_>| !ring.revents().is_empty();
            let (is_woken, is_urgent) = (is_ready(&urgent[0]), urgent.iter().any(is_ready));
            if !sideband.iter().any(|ring| ring.revents().contains(PollFlags::IN)) {
                return is_woken;
            }
            exempt.get_or_insert_with(footprint::Exempt::begin);
            if self.backlog.refill() >= deadline || is_urgent || self.backlog.is_pressing() {
                return is_woken;
            }
        }
    }

    /// Passes the rings' samples and events to `consumer` in time order, until the samples' ring is empty or
    /// [`ROUND_NANOS`] have passed. It returns the time up to which it has passed on everything.
    pub fn drain(&mut self, consumer: &mut impl Consumer) -> u64 {
        let began = self.backlog.refill();
        let read_lost = || self.counters.get(&0, 0).map_or(0, |cpus| cpus.iter().map(|cpu| cpu.0.lost).sum());
        self.stalls.begin_round(began, self.activity.kernel.lost, read_lost);
        let mut count = 0u32;
        while let Some(item) = self.samples.next() {
            match item {
                Item::Exec(exec) => {
                    self.backlog.advance(exec.time, consumer);
                    consumer.exec(&exec);
                }
                Item::FurtherPiece(wait) => {
                    self.activity.further_pieces += 1;
                    consumer.further_piece(wait);
                }
                Item::Sample(sample) => {
                    self.backlog.advance(sample.time, consumer);
                    if let Some(gap) = self.stalls.gap(self.read_until, sample.time) {
                        consumer.gap(gap.start, gap.end);
                    }
                    self.read_until = self.read_until.max(sample.time);
                    self.last_sample = sample.time;
                    let head = &sample.head;
                    self.stack_ids.note(head.stack_epoch, head.user_stack_id);
                    self.stack_ids.note(head.stack_epoch, head.kernel_stack_id);
                    sample
                        .kernel_frames
                        .extend(self.stack_ids.frames(head.stack_epoch, head.kernel_stack_id).unwrap_or_default());
                    match sample.wait {
                        Some(wait) => self.activity.wait_samples += u64::from(wait.source != source::DUMP),
                        None => SNAPSHOT_BYTES.inc_by(sample.stack.size() as u64),
                    }
                    consumer.sample(sample, UserFrames(Some(&mut self.stack_ids)));
                }
            }
            count += 1;
            if count.is_multiple_of(16) && monotonic_nanos() > began + ROUND_NANOS {
                break;
            }
        }
        if self.samples.is_empty() {
            self.backlog.advance(began, consumer);
            if let Some(gap) = self.stalls.gap(self.read_until, began) {
                consumer.gap(gap.start, gap.end);
            }
            self.read_until = self.read_until.max(began);
        }
        self.stack_ids.swap_if_due(&mut self.control, self.read_until, monotonic_nanos());
        self.read_until
    }

    /// The time of the last sample that was read.
    pub fn last_sample(&self) -> u64 {
        self.last_sample
    }

    /// The changes to a process that have happened but have not been handed over yet.
    pub fn upcoming(&mut self, pid: u32) -> impl Iterator<Item = &Change> {
        self.backlog.refill();
        self.backlog.changes_of(pid)
    }

    /// Brings the kernel's counts into the metrics, and its messages into the log.
    pub fn read_counters(&mut self) {
        self.logger.flush();
        let Ok(cpus) = self.counters.get(&0, 0) else { return };
        let mut sums = Counters::default();
        for Plain(cpu) in cpus.iter() {
            let counts = bytemuck::cast_slice::<_, u64>(bytemuck::bytes_of(cpu));
            let totals = bytemuck::cast_slice_mut::<_, u64>(bytemuck::bytes_of_mut(&mut sums));
            totals.iter_mut().zip(counts).for_each(|(total, count)| *total = total.wrapping_add(*count));
        }
        counters::count_kernel(std::mem::replace(&mut self.activity.kernel, sums), sums);
    }

    /// What sampling has done. The kernel's part is as of the last [`Self::read_counters`].
    pub fn activity(&self) -> Activity {
        self.activity
    }

    /// The number of CPUs that are sampled.
    pub fn cpus(&self) -> usize {
        self.backlog.cpus.descriptors().count()
    }

    /// The cause and the cure, if the side-band rings are smaller than they should be.
    pub fn shortage(&self) -> Option<String> {
        self.backlog.cpus.shortage()
    }

    /// Changes the rate. Each sample carries the time that it stands for.
    pub fn set_rate(&mut self, hertz: f64) -> Result<()> {
        let period = (1e9 / hertz) as u64;
        self.control.set_period(period)?;
        self.backlog.cpus.set_period(load::sampler(&mut self.ebpf)?, period)
    }

    /// Starts to sample on CPUs that have come online.
    pub fn follow_hotplug(&mut self) {
        if let Ok(sampler) = load::sampler(&mut self.ebpf) {
            self.backlog.cpus.follow_hotplug(sampler, monotonic_nanos(), &mut self.backlog.throttle);
            self.backlog.refill();
        }
    }

    /// Takes no more samples. Those in the ring can still be read.
    pub fn stop_sampling(&mut self) {
        self.backlog.cpus.stop_sampling();
    }
}
