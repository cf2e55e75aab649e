//! The runtimes in one process.

use std::sync::{Arc, LazyLock, OnceLock};

use foldhash::HashSet;
use profiler_model::{FrameKind, Location};
use profiler_unwind::{Frame, JitUnwinder};

use crate::interpreter::InterpretedStack;
use crate::mappings::{Mappings, Region};
use crate::plugin::{ProcessReader, ProcessState};
use crate::registry::RUNTIMES;
use crate::{jit, perf};

/// The frame of generated code that has no name. The first call also declares the metrics of such names.
pub fn unnamed_jit_frame() -> &'static Arc<Location> {
    static UNNAMED: LazyLock<Arc<Location>> = LazyLock::new(|| {
        perf::declare_metrics();
        jit::declare_metrics();
        Arc::new(Location::named(FrameKind::Jit, "[jit]"))
    });
    &UNNAMED
}

/// One program's state in each runtime that it has. It stays empty until the program is seen in generated code.
#[derive(Default)]
pub struct ProcessRuntimes([OnceLock<Box<dyn ProcessState>>; RUNTIMES.len()]);

impl ProcessRuntimes {
    fn states(&self) -> impl Iterator<Item = &dyn ProcessState> {
        self.0.iter().filter_map(|state| Some(&**state.get()?))
    }

    /// Reads all that is needed to name `frames`, which were sampled before this call. It can block.
    pub fn load<'a>(
        &self,
        process: &dyn ProcessReader,
        mappings: &impl Mappings,
        frames: impl Iterator<Item = &'a Frame>,
    ) {
        self.attach(mappings);
        self.states().for_each(|state| state.load(process));
        if self.states().any(ProcessState::checks_names) {
            let is_generated = |address: &u64| matches!(mappings.region(*address), Some((_, Region::Generated)));
            let addresses: HashSet<_> = frames.map(Frame::address).collect();
            addresses.into_iter().filter(is_generated).for_each(|address| self.forget_if_stale(process, address));
        }
    }

    /// The unwinders for samples that were all taken before this call. It can block, and so can they.
    pub fn unwinders<'a>(
        &'a self,
        process: &'a dyn ProcessReader,
        mappings: &impl Mappings,
    ) -> Vec<Box<dyn JitUnwinder + 'a>> {
        self.attach(mappings);
        self.states().filter_map(|state| state.unwinder(process)).collect()
    }

    /// Makes the states that are missing. A runtime's library may be mapped, or opened, at any time.
    fn attach(&self, mappings: &impl Mappings) {
        let fill = |index: usize, attach: &dyn Fn() -> Option<Box<dyn ProcessState>>| {
            if self.0[index].get().is_none()
                && let Some(state) = attach()
            {
                let _ = self.0[index].set(state);
            }
        };
        for (index, runtime) in RUNTIMES.iter().enumerate() {
            fill(index, &|| runtime.attach_to_any());
        }
        for mapped in mappings.binaries() {
            mapped.runtimes.states().for_each(|(index, state)| fill(index, &|| state.attach(mapped.bias)));
        }
    }

    fn forget_if_stale(&self, process: &dyn ProcessReader, address: u64) {
        for source in self.states() {
            if let Some(location) = source.name(address, u64::MAX)
                && self.states().any(|state| state.contradicts(process, address, &location.lines[0].function))
            {
                source.forget(address);
            }
        }
    }

    /// Whether a loader has ever looked at its generated code.
    pub fn is_attached(&self) -> bool {
        self.states().next().is_some()
    }

    /// The generated function that was at `address` at `time`.
    pub fn name(&self, address: u64, time: u64) -> Option<Arc<Location>> {
        self.states().find_map(|state| state.name(address, time))
    }

    /// Whether the process has named any of its generated code.
    pub fn has_names(&self) -> bool {
        self.states().any(ProcessState::has_names)
    }

    /// Whether a stack of `time` has generated code for which there is no name so far.
    ///
    /// Code that an interpreter calls directly is left out: it is that interpreter's own JIT, and the interpreted frames
    /// name it already.
    pub fn lacks_names(
        &self,
        mappings: &impl Mappings,
        native: &[Frame],
        interpreted: &InterpretedStack,
        time: u64,
    ) -> bool {
        let is_interpreting = interpreted.is_in_interpreter();
        let mut caller_is_interpreter = is_interpreting;
        native.iter().rev().any(|frame| match mappings.region(frame.address()) {
            None => false,
            Some(_) if frame.name.is_some() => false,
            Some((_, Region::Generated)) => !caller_is_interpreter && self.name(frame.address(), time).is_none(),
            Some((_, region)) => {
                caller_is_interpreter = is_interpreting && region.interpreter().is_some();
                false
            }
        })
    }
}
