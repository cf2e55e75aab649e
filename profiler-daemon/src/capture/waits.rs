//! Steers the programs for waiting threads: the hook on context switches, and the iterator over tasks.

use std::fs::File;
use std::io::{ErrorKind, Read};

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::{Array, HashMap, MapData};
use aya::programs::tp_btf::BtfTracePointLink;
use aya::programs::{BtfTracePoint, Iter};
use profiler_common::wait::{Retake, WaitControl, Waiter};

use super::load::{self, Plain, take_map};
use super::walkers::Walkers;

/// Their maps, and the hook while it is attached.
pub(super) struct WaitMaps {
    control: WaitControl,
    control_map: Array<MapData, Plain<WaitControl>>,
    waiters: HashMap<MapData, u64, Plain<Waiter>>,
    retakes: HashMap<MapData, Plain<Retake>, u32>,
    hook: Option<BtfTracePointLink>,
}

impl WaitMaps {
    pub fn new(ebpf: &mut Ebpf) -> Result<Self> {
        Ok(Self {
            control: WaitControl::default(),
            control_map: take_map(ebpf, "WAIT_CONTROL")?,
            waiters: take_map(ebpf, "WAITERS")?,
            retakes: take_map(ebpf, "RETAKES")?,
            hook: None,
        })
    }
}

/// What a pass over all tasks is for.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// To account for the waits that are going on, up to this time.
    Sweep(u64),
    /// To send the threads of a process.
    Dump {
        /// The process.
        pid: u32,
        /// Whether to send only those that [`WaitPrograms::retake`] has named.
        only_retakes: bool,
    },
}

/// A pass over all tasks that has been begun.
pub struct Pass {
    iterator: File,
    purpose: Purpose,
}

/// The programs with their maps.
pub struct WaitPrograms<'a> {
    pub(super) ebpf: &'a mut Ebpf,
    pub(super) maps: &'a mut WaitMaps,
    pub(super) walkers: &'a mut Walkers,
}

impl WaitPrograms<'_> {
    /// Attaches the hook. No time before `earliest` will be accounted for.
    pub fn attach(&mut self, earliest: u64) -> Result<()> {
        self.set_earliest(earliest)?;
        let hook: &mut BtfTracePoint = load::program(self.ebpf, "on_switch")?;
        let link = hook.attach().context("cannot attach to sched_switch")?;
        self.maps.hook = Some(hook.take_link(link)?);
        Ok(())
    }

    /// Detaches the hook, and forgets the threads, whose exits it will not see.
    pub fn detach(&mut self) {
        self.maps.hook = None;
        let threads: Vec<_> = self.maps.waiters.keys().flatten().collect();
        threads.iter().for_each(|thread| _ = self.maps.waiters.remove(thread));
    }

    /// No time before this will be accounted for.
    pub fn set_earliest(&mut self, time: u64) -> Result<()> {
        self.publish(WaitControl { earliest: time, ..self.maps.control })
    }

    /// Sets the length from which every wait is sampled.
    pub fn set_period(&mut self, period: u64) -> Result<()> {
        self.publish(WaitControl { period, ..self.maps.control })
    }

    /// Has the next pass of the kind `source` send a thread's stack again.
    pub fn retake(&mut self, tid: u32, source: u16) {
        if let Err(error) = self.maps.retakes.insert(Plain(Retake { tid, source: source.into() }), 1, 0) {
            tracing::debug!("cannot ask for the stack of thread {tid}: {error}");
        }
    }

    /// Begins a pass. Unless waits are sampled, the first one loads the iterator.
    pub fn begin_pass(&mut self, purpose: Purpose) -> Result<Pass> {
        if load::load_iterator(self.ebpf)? {
            self.walkers.catch_up(self.ebpf)?;
        }
        let program: &mut Iter = load::program(self.ebpf, "on_task")?;
        let link = program.attach().context("cannot attach the task iterator")?;
        Ok(Pass { iterator: program.take_link(link)?.into_file()?, purpose })
    }

    /// Goes on until the samples' ring should be drained. It returns true once every task has been visited.
    pub fn continue_pass(&mut self, pass: &mut Pass) -> Result<bool> {
        let (sweep_until, dump_pid, only_retakes) = match pass.purpose {
            Purpose::Sweep(until) => (until, 0, 0),
            Purpose::Dump { pid, only_retakes } => (0, pid, only_retakes.into()),
        };
        self.publish(WaitControl { sweep_until, dump_pid, only_retakes, ..self.maps.control })?;
        match pass.iterator.read(&mut [0]) {
            // The kernel gives up a read after a million tasks.
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            length => Ok(length.context("cannot iterate over tasks")? == 0),
        }
    }

    fn publish(&mut self, control: WaitControl) -> Result<()> {
        self.maps.control = control;
        Ok(self.maps.control_map.set(0, Plain(control), 0)?)
    }
}
