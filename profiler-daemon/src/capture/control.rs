//! The one way back into the kernel: filters, hints and the places of interpreters.

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::{Array, HashMap, MapData};
use profiler_common::interpreter::{Attachment, Scope};
use profiler_common::{CgroupKey, CommPattern, SnapshotHint, StackSwitches, cgroup_role};
use profiler_unwind::Advice;

use super::cgroup;
use super::descendants::with_descendants;
use super::load::{Plain, take_map};
use super::selection::{CgroupFilter, Selection};

/// A family that forks without pause always has new members, which the programs have selected by then.
const DESCENDANT_SCANS: usize = 3;

/// Writes the maps that steer the programs.
pub struct Control {
    state: profiler_common::Control,
    state_map: Array<MapData, Plain<profiler_common::Control>>,
    hints: HashMap<MapData, u32, Plain<SnapshotHint>>,
    switches: HashMap<MapData, u32, Plain<StackSwitches>>,
    interpreters: HashMap<MapData, Plain<Scope>, Plain<Attachment>>,
    cgroups: HashMap<MapData, Plain<CgroupKey>, u32>,
    selected_cgroups: Vec<CgroupKey>,
    pids: HashMap<MapData, u32, u32>,
    /// The programs refer to it, and must find it open when they are loaded.
    _comms: Array<MapData, Plain<CommPattern>>,
}

impl Control {
    pub(super) fn new(ebpf: &mut Ebpf, selection: &Selection, filter: &CgroupFilter) -> Result<Self> {
        let mut pids: HashMap<_, u32, u32> = take_map(ebpf, "PIDS")?;
        for pid in &selection.pids {
            pids.insert(pid, 1, 0).with_context(|| format!("cannot select PID {pid}"))?;
        }
        let mut comms: Array<_, _> = take_map(ebpf, "COMMS")?;
        for (index, pattern) in (0..).zip(&selection.comms) {
            comms.set(index, Plain(CommPattern::new(pattern.as_bytes())), 0)?;
        }
        let mut control = Self {
            state: profiler_common::Control::default(),
            state_map: take_map(ebpf, "CONTROL")?,
            hints: take_map(ebpf, "SNAPSHOT_HINTS")?,
            switches: take_map(ebpf, "STACK_SWITCHES")?,
            interpreters: take_map(ebpf, "INTERPRETERS")?,
            cgroups: take_map(ebpf, "CGROUPS")?,
            selected_cgroups: selection.cgroups.iter().map(|path| cgroup::key(path)).collect::<Result<_>>()?,
            pids,
            _comms: comms,
        };
        control.set_cgroup_filter(filter)?;
        Ok(control)
    }

    /// Selects the descendants that `roots` have now. Forks must be followed already.
    pub(super) fn select_descendants(&mut self, roots: &[u32]) -> Result<()> {
        // A process that was found may have forked before it was selected, so the scan is repeated.
        for _ in 0..DESCENDANT_SCANS {
            let mut found = with_descendants(roots);
            found.retain(|pid| self.pids.get(pid, 0).is_err());
            if found.is_empty() {
                break;
            }
            for pid in found {
                self.pids.insert(pid, 1, 0).context("--children follows at most 16,384 processes; use --cgroup")?;
            }
        }
        Ok(())
    }

    /// Replaces the filter. A cgroup that does not exist has no tasks, and is passed over.
    pub fn set_cgroup_filter(&mut self, filter: &CgroupFilter) -> Result<()> {
        let mut roles = foldhash::HashMap::<CgroupKey, u32>::default();
        let included = filter.include.iter().flatten().map(|path| (path, cgroup_role::INCLUDED));
        let excluded = filter.exclude.iter().map(|path| (path, cgroup_role::EXCLUDED));
        let filtered = included.chain(excluded).filter_map(|(path, role)| Some((cgroup::key(path).ok()?, role)));
        for (key, role) in self.selected_cgroups.iter().map(|&key| (key, cgroup_role::SELECTED)).chain(filtered) {
            *roles.entry(key).or_default() |= role;
        }
        let stale: Vec<_> = self.cgroups.keys().flatten().filter(|key| !roles.contains_key(&key.0)).collect();
        for key in stale {
            self.cgroups.remove(&key)?;
        }
        for (key, role) in roles {
            self.cgroups.insert(Plain(key), role, 0).context("too many cgroups are selected or filtered")?;
        }
        self.state.cgroup_filter = if filter.include.is_some() { cgroup_role::INCLUDED } else { 0 }
            | if filter.exclude.is_empty() { 0 } else { cgroup_role::EXCLUDED };
        self.publish()
    }

    /// Advises on a thread's next snapshots. The hints that were used least lately make room.
    pub fn hint(&mut self, tid: u32, advice: &Advice) {
        let hint = advice.hint.map(|hint| self.hints.insert(tid, Plain(hint), 0));
        let switches = advice.switches.as_ref().map(|(pid, switches)| self.switches.insert(pid, Plain(**switches), 0));
        for error in hint.into_iter().chain(switches).filter_map(Result::err) {
            tracing::debug!("cannot store the hint for thread {tid}: {error}");
        }
    }

    /// Has the samples of some processes carry an interpreter's frames. Those that were used least lately make room.
    pub(super) fn attach(&mut self, scope: Scope, attachment: Attachment) {
        if let Err(error) = self.interpreters.insert(Plain(scope), Plain(attachment), 0) {
            tracing::debug!("cannot tell the kernel of an interpreter: {error}");
        }
    }

    /// Names the daemon and its symbolizer, or 0, and says whether their CPU time is sampled.
    pub fn set_own_pids(&mut self, pids: [u32; 2], are_sampled: bool) -> Result<()> {
        let before = (self.state.own_pids, self.state.skips_own);
        (self.state.own_pids, self.state.skips_own) = (pids, (!are_sampled).into());
        if before == (self.state.own_pids, self.state.skips_own) { Ok(()) } else { self.publish() }
    }

    pub(super) fn set_period(&mut self, period: u64) -> Result<()> {
        self.state.period = period;
        self.publish()
    }

    pub(super) fn set_stack_epoch(&mut self, epoch: u32) -> Result<()> {
        self.state.stack_epoch = epoch;
        self.publish()
    }

    fn publish(&mut self) -> Result<()> {
        Ok(self.state_map.set(0, Plain(self.state), 0)?)
    }
}
