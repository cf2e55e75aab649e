//! Loads an interpreter's walkers once its runtime has been seen, so that a host without it pays nothing for them.

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::{MapData, ProgramArray};
use profiler_common::interpreter::runtime;

use super::load::{self, take_map};

/// For each kind of sample: the end of its walkers' names, their table, and a program that calls them.
const SLOTS: [(&str, &str, &str); 4] = [
    ("sampling", "SAMPLING_WALKERS", "on_tick"),
    ("crashing", "CRASHING_WALKERS", "on_signal"),
    ("waking", "WAKING_WALKERS", "on_switch"),
    ("sweeping", "SWEEPING_WALKERS", "on_task"),
];

/// The tables through which programs call walkers. The kernel empties a table when its last descriptor is closed.
pub struct Walkers {
    tables: Vec<ProgramArray<MapData>>,
    /// The runtimes that have been seen.
    wanted: Vec<u32>,
}

impl Walkers {
    pub fn new(ebpf: &mut Ebpf) -> Result<Self> {
        let tables = SLOTS.iter().map(|(_, table, _)| take_map(ebpf, table)).collect::<Result<_>>()?;
        Ok(Self { tables, wanted: Vec::new() })
    }

    /// Loads a runtime's walkers, unless that has been tried.
    pub fn want(&mut self, ebpf: &mut Ebpf, runtime: u32) -> Result<()> {
        if self.wanted.contains(&runtime) {
            return Ok(());
        }
        self.wanted.push(runtime);
        self.load_missing(ebpf, &[runtime])
    }

    /// Loads the walkers for a program that has just been loaded itself.
    pub fn catch_up(&mut self, ebpf: &mut Ebpf) -> Result<()> {
        self.load_missing(ebpf, &self.wanted.clone())
    }

    fn load_missing(&mut self, ebpf: &mut Ebpf, runtimes: &[u32]) -> Result<()> {
        let is_loaded = |name: &str| ebpf.program(name).is_some_and(|program| program.fd().is_ok());
        let mut missing = Vec::new();
        for (slot, (ending, ..)) in SLOTS.iter().enumerate().filter(|(_, (.., caller))| is_loaded(caller)) {
            let walkers = runtimes.iter().map(|&it| (format!("{}_{ending}", runtime::NAMES[it as usize]), slot, it));
            missing.extend(walkers.filter(|(name, ..)| !is_loaded(name)));
        }
        load::load_each(ebpf, |name| missing.iter().any(|(wanted, ..)| wanted == name))?;
        missing.iter().try_for_each(|(name, slot, runtime)| {
            let program = ebpf.program(name).with_context(|| format!("the eBPF object has no program {name}"))?;
            Ok(self.tables[*slot].set(*runtime, program.fd()?, 0)?)
        })
    }
}
