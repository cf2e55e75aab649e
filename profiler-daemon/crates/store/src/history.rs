//! The stores of all profile types. Each has its own file and size limit, so one can't push out another.

use profiler_model::{CrashReport, Profile, ProfileType, Slice};

use crate::error::{Error, Result};
use crate::{Cancel, Selector, Snapshot, Status, Store, Tap};

/// A handle on them.
#[derive(Clone)]
pub struct History {
    /// It has the crash reports too, so it is there even if CPU time is not collected.
    cpu: Store,
    collects_cpu: bool,
    off_cpu: Option<Store>,
}

/// Collects the samples of one profile type as they arrive, for as long as it lives.
pub struct Taps {
    profile_type: ProfileType,
    taps: Vec<(Store, Tap)>,
}

impl History {
    /// `off_cpu` is given if that type is collected.
    pub fn new(cpu: Store, collects_cpu: bool, off_cpu: Option<Store>) -> Self {
        Self { cpu, collects_cpu, off_cpu }
    }

    /// The store of a type that is collected. Wall time has none of its own.
    pub fn store(&self, profile_type: ProfileType) -> Option<&Store> {
        match profile_type {
            ProfileType::CPU => Some(&self.cpu).filter(|_| self.collects_cpu),
            ProfileType::OFF_CPU => self.off_cpu.as_ref(),
            _ => None,
        }
    }

    /// Every store that is open, that of CPU time first.
    pub fn stores(&self) -> impl Iterator<Item = &Store> {
        std::iter::once(&self.cpu).chain(&self.off_cpu)
    }

    /// The types that can be asked for.
    pub fn types(&self) -> Vec<ProfileType> {
        ProfileType::made_of(|part| self.store(part).is_some())
    }

    /// Adds samples, if their type is collected. It never waits.
    pub fn add_slice(&self, slice: Slice) {
        if let Some(store) = self.store(slice.profile_type) {
            store.add_slice(slice);
        }
    }

    /// Adds a report. It never waits.
    pub fn add_crash(&self, report: CrashReport) {
        self.cpu.offer_crash(report, !self.collects_cpu);
    }

    /// Runs `query` on a snapshot of one type, as [`Store::read_until`] does.
    pub fn read<T>(
        &self,
        profile_type: ProfileType,
        cancel: &Cancel,
        query: impl Fn(&Snapshot) -> Result<T>,
    ) -> Result<T> {
        let Some(off_cpu) = self.off_cpu.as_ref().filter(|_| profile_type != ProfileType::CPU) else {
            return self.cpu.read_until(cancel, query);
        };
        let joined = || query(&self.cpu.snapshot(cancel)?.joined(off_cpu.snapshot(cancel)?, profile_type));
        match joined() {
            Err(error) if error.is_corruption() => {
                // Only a query of one file shows which is to be salvaged.
                self.stores().try_for_each(|store| store.read_until(cancel, &query).map(drop))?;
                joined()
            }
            answer => answer,
        }
    }

    /// Says where history is kept. A fault of either store is told. It blocks.
    pub fn status(&self) -> Result<Status> {
        let (cpu, off_cpu) = (self.cpu.status()?, self.off_cpu.as_ref().map(Store::status).transpose()?);
        Ok(Status { fault: cpu.fault.clone().or(off_cpu.and_then(|status| status.fault)), ..cpu })
    }

    /// Collects the selected samples of every slice that is added from now on.
    pub fn tap(&self, profile_type: ProfileType, selector: &Selector, with_times: bool) -> Result<Taps> {
        let stores = profile_type.parts().filter_map(|part| self.store(part));
        let taps = stores.map(|store| Ok((store.clone(), store.tap(selector.clone(), with_times)?)));
        Ok(Taps { profile_type, taps: taps.collect::<Result<_>>()? })
    }
}

impl Taps {
    /// Waits for the slices that were added before, and returns what has been collected. It blocks.
    pub fn take(self) -> Result<Profile> {
        let mut parts = self.taps.into_iter().map(|(store, tap)| store.take(tap));
        let first = parts.next().ok_or(Error::Unavailable)??;
        if first.profile_type == self.profile_type {
            return Ok(first);
        }
        let sum = Profile::new(self.profile_type, first.period);
        let mut sum = if first.keeps_times() { sum.with_times() } else { sum };
        for part in [Ok(first)].into_iter().chain(parts) {
            sum.merge(&part?, |_| true);
        }
        Ok(sum)
    }
}
