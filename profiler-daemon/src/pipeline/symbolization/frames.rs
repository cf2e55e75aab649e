//! Gives each new frame its name once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use profiler_binary::OpenBinary;
use profiler_model::{ElfAddress, FrameKind, Line, Location};
use profiler_runtimes::unnamed_jit_frame;
use profiler_support::cache::Cache;
use profiler_support::footprint;
use profiler_symbolize::{self as symbolize, NameCache, Symbolizer, TimeoutRunner};

use crate::aggregate::{Batch, FrameId, RawFrame, Source};
use crate::process::{Content, Files, Loaded};

/// A name takes some 250 bytes.
const MAX_KERNEL_NAMES: usize = 16 * 1024;
/// How often the memory of a burst is given back.
const TRIM_PAUSE: Duration = Duration::from_secs(15);
const REOPEN_SECONDS: u32 = 3;

/// A stack of a batch, given the names of the batch's frames.
pub fn named_stack(ids: &[FrameId], names: &[Arc<Location>]) -> Vec<Arc<Location>> {
    let mut stack: Vec<_> = ids.iter().map(|&id| names[id as usize].clone()).collect();
    stack.dedup_by(|frame, before| Arc::ptr_eq(frame, before) && Arc::ptr_eq(frame, unnamed_jit_frame()));
    stack
}

pub struct FrameNames {
    symbolizer: Symbolizer,
    /// By [`Loaded::name_id`] and address.
    names: NameCache,
    kernel_names: Cache<u64, Arc<Location>>,
    trimmed_at: Instant,
    files: Arc<Files>,
    runner: TimeoutRunner,
}

impl FrameNames {
    pub fn new(options: symbolize::Options, files: Arc<Files>) -> Self {
        Self {
            symbolizer: Symbolizer::new(options),
            names: NameCache::default(),
            kernel_names: Cache::new("kernel-names", MAX_KERNEL_NAMES),
            trimmed_at: Instant::now(),
            files,
            runner: TimeoutRunner::default(),
        }
    }

    /// Gives back what memory it can.
    pub fn evict(&mut self) {
        self.names.clear();
        self.kernel_names.clear();
        self.symbolizer.evict();
        footprint::trim_heap();
    }

    /// To be called after each slice.
    pub fn maintain(&mut self) {
        if self.symbolizer.maintain() {
            self.names.clear();
        }
        if self.symbolizer.take_kernel_change() {
            self.kernel_names.clear();
        }
        if self.trimmed_at.elapsed() > TRIM_PAUSE {
            self.trimmed_at = Instant::now();
            footprint::trim_heap();
        }
    }

    /// The name of each of the batch's frames.
    pub fn of(&mut self, batch: &Batch) -> Vec<Arc<Location>> {
        let mut wanted = vec![(Vec::new(), Vec::new()); batch.sources.len()];
        let (mut names, now) = (Vec::with_capacity(batch.frames.len()), Instant::now());
        self.check_debug_files(batch, now);
        for frame in &batch.frames {
            let name = match frame {
                RawFrame::Named(location) => Some(location.clone()),
                RawFrame::Generated(runtimes, address) => runtimes.name(*address, u64::MAX),
                RawFrame::Kernel(address) => Some(self.kernel_names.get(address).unwrap_or_else(|| {
                    let location = self.symbolizer.name_kernel(*address, crate::capture::kernel_code_changes());
                    self.kernel_names.insert(*address, location.clone());
                    location
                })),
                RawFrame::File(source, address) => {
                    let known = loaded(&batch.sources[*source])
                        .and_then(|loaded| Some(in_module(self.names.get(loaded.name_id, *address, now)?, loaded)));
                    if known.is_none() {
                        wanted[*source].0.push(names.len());
                        wanted[*source].1.push(*address);
                    }
                    known
                }
            };
            names.push(name.unwrap_or_else(|| unnamed_jit_frame().clone()));
        }
        for (source, (indexes, addresses)) in
            batch.sources.iter().zip(wanted).filter(|(_, wanted)| !wanted.0.is_empty())
        {
            indexes
                .into_iter()
                .zip(self.name_addresses(source, &addresses))
                .for_each(|(index, name)| names[index] = name);
        }
        names
    }

    fn name_addresses(&mut self, source: &Source, addresses: &[ElfAddress]) -> Vec<Arc<Location>> {
        let Some(loaded) = loaded(source) else { return Vec::new() };
        let Some(binary) = reopen(&mut self.runner, &self.files, source) else {
            let bare = |address: &ElfAddress| {
                let lines = vec![Line::bare(format!("{}+{:#x}", loaded.module.file_name(), address.0))];
                Arc::new(Location {
                    kind: FrameKind::Native,
                    module: Some(loaded.module.clone()),
                    offset: address.0,
                    lines,
                })
            };
            return addresses.iter().map(bare).collect();
        };
        let mut names = self.symbolizer.name_file(&binary, addresses);
        names.locations = names.locations.into_iter().map(|name| loaded.binary.runtimes.classify(name)).collect();
        self.names.insert(loaded.name_id, &loaded.module, &names, Instant::now());
        names.locations
    }

    /// Finds the debug files of the batch's new copies, and drops the cached names of files for which one has been installed.
    fn check_debug_files(&mut self, batch: &Batch, now: Instant) {
        for (source, loaded) in batch.sources.iter().filter_map(|source| Some((source, loaded(source)?))) {
            let mut search = || self.symbolizer.find_debug_files(reopen(&mut self.runner, &self.files, source)?);
            if loaded.binary.sealed.is_some() {
                self.names.add_copy(loaded.name_id, &loaded.module, now, &mut search);
            }
            self.names.check_debug_files(loaded.name_id, now, search);
        }
    }
}

/// Also for a file that is still open, this finds out whether it has been rewritten since.
fn reopen(runner: &mut TimeoutRunner, files: &Arc<Files>, source: &Source) -> Option<OpenBinary> {
    let (loaded, files, source) = (loaded(source)?, files.clone(), source.clone());
    let handle = runner.run(REOPEN_SECONDS, move || files.open(&source.mapping, &source.locator))??;
    let (fingerprint, module) = (loaded.binary.fingerprint, loaded.module.clone());
    Some(OpenBinary {
        fingerprint,
        own: loaded.own,
        module,
        file: loaded.content(&handle).clone(),
        root: handle.root.clone(),
    })
}

/// A name that was found for a copy at another path gets the path of `loaded`.
fn in_module(name: Arc<Location>, loaded: &Loaded) -> Arc<Location> {
    if loaded.binary.sealed.is_none() || name.module.as_ref() == Some(&loaded.module) {
        return name;
    }
    Arc::new(Location { module: Some(loaded.module.clone()), ..Location::clone(&name) })
}

fn loaded(source: &Source) -> Option<&Loaded> {
    if let Content::Elf(loaded, _) = source.mapping.content() { Some(loaded) } else { None }
}
