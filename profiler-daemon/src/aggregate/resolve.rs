//! Resolves all that depends on a sample's time: which file each address was in, and which generated body.

use std::sync::{Arc, LazyLock};

use profiler_model::{ElfAddress, FileOffset, FrameKind, Line, Location, Module, Outcome, Sample, Truncation};
use profiler_runtimes::{InterpretedStack, MixedFrame, ProcessRuntimes, unnamed_jit_frame};
use profiler_support::cache::Cache;
use profiler_support::metrics;
use profiler_unwind::{Frame, Position, Trace};
use prometheus::IntCounterVec;

use super::batch::{Batch, FrameId};
use crate::process::{AddressSpace, Content, Files, MappedFile, Mapping};

static TRUNCATIONS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let reasons = Truncation::ALL.map(Truncation::as_str);
    metrics::counters("truncations_total", "Stacks that stop short of their root.", "reason", &reasons)
});

/// A sample with all that was found out about it.
#[derive(Clone, Copy)]
pub struct Unwound<'a> {
    /// The sample. Its snapshot may have been dropped.
    pub sample: &'a Sample,
    /// The user's frames, innermost first: those of its trace, or the outer ones of those.
    pub frames: &'a [Frame],
    /// Its trace.
    pub trace: &'a Trace,
    /// Its process's code at its time.
    pub space: &'a AddressSpace,
    /// Its process's runtimes, if it has generated code.
    pub runtimes: Option<&'a Arc<ProcessRuntimes>>,
    /// The frames of its interpreter.
    pub interpreted: &'a InterpretedStack,
}

impl Unwound<'_> {
    /// The verdict on its whole stack.
    pub fn outcome(&self) -> Outcome {
        self.interpreted.outcome(self.trace)
    }

    /// Why its stack is cut, if it is.
    pub fn truncation(&self) -> Option<Truncation> {
        self.interpreted.truncation(self.trace)
    }

    /// Whether it has generated code for which there is no name so far.
    pub fn lacks_names(&self) -> bool {
        self.runtimes.is_some_and(|it| it.lacks_names(self.space, self.frames, self.interpreted, self.sample.time))
    }
}

/// Turns traces into stacks of a batch's frames.
pub struct Resolver {
    files: Arc<Files>,
    truncated: [Arc<Location>; Truncation::ALL.len()],
    gap: Arc<Location>,
    unknown: Arc<Location>,
    /// Frames in files that could not be read.
    unreadable: Cache<(Arc<std::path::Path>, FileOffset), Arc<Location>>,
    stack: Vec<FrameId>,
}

impl Resolver {
    /// `files` are asked to keep open the files that frames are in.
    pub fn new(files: Arc<Files>) -> Self {
        LazyLock::force(&TRUNCATIONS);
        Self {
            files,
            truncated: Truncation::ALL.map(|reason| Arc::new(Location::of_truncation(reason))),
            gap: Arc::new(Location::named(FrameKind::Marker, "[gap]")),
            unknown: Arc::new(Location::named(FrameKind::Native, "[unknown]")),
            unreadable: Cache::new("unreadable-frames", 4096),
            stack: Vec::new(),
        }
    }

    /// The stack from the root to the leaf, with the kernel's frames after the user's.
    pub fn resolve(&mut self, batch: &mut Batch, unwound: Unwound<'_>) -> &[FrameId] {
        self.stack.clear();
        let mut last: Option<(&Mapping, Content<'_>)> = None;
        unwound.interpreted.splice(unwound.sample, unwound.space, unwound.trace, unwound.frames, |frame| {
            let frame = match frame {
                MixedFrame::Native(frame) => frame,
                MixedFrame::Interpreted(location) => return self.stack.push(batch.named_frame(location)),
            };
            if let Some(location) = unwound.trace.name_of(frame) {
                return self.stack.push(batch.named_frame(location));
            }
            let address = frame.address();
            last = last.filter(|(mapping, _)| (mapping.start..mapping.end).contains(&address));
            last = last.or_else(|| unwound.space.find(address).map(|mapping| (mapping, mapping.content())));
            let id = match (last, unwound.runtimes) {
                _ if frame.position == Position::Gap => batch.named_frame(&self.gap),
                (Some((mapping, Content::Elf(loaded, bias))), _) => {
                    let locator = (&unwound.sample.head.task).into();
                    batch.file_frame(mapping, loaded, ElfAddress(address.wrapping_sub(bias)), locator, &self.files)
                }
                (Some((mapping, Content::Unopened(file) | Content::Unusable(file))), _) => {
                    batch.named_frame(&self.unreadable_frame(file, mapping.offset_of(address)))
                }
                (Some((_, Content::Generated)), Some(runtimes)) => match runtimes.name(address, unwound.sample.time) {
                    Some(location) => batch.named_frame(&location),
                    None => batch.generated_frame(runtimes, address),
                },
                (Some((_, Content::Generated)), None) => batch.named_frame(unnamed_jit_frame()),
                (None, _) => batch.named_frame(&self.unknown),
            };
            self.stack.push(id);
        });
        if let Some(reason) = unwound.truncation() {
            TRUNCATIONS.with_label_values(&[reason.as_str()]).inc_by(unwound.sample.wait.is_none().into());
            self.stack.push(batch.named_frame(&self.truncated[reason as usize]));
        }
        self.stack.reverse();
        for (depth, address) in unwound.sample.kernel_frames.iter().enumerate().rev() {
            let is_return_address = depth > 0 || unwound.sample.head.kernel_pc == 0;
            self.stack.push(batch.kernel_frame(address.wrapping_sub(is_return_address.into())));
        }
        if self.stack.is_empty() {
            self.stack.push(batch.named_frame(&self.unknown));
        }
        &self.stack
    }

    fn unreadable_frame(&mut self, file: &MappedFile, offset: FileOffset) -> Arc<Location> {
        let key = (file.path().into(), offset);
        self.unreadable.get(&key).unwrap_or_else(|| {
            let module = Module { path: file.path().to_string_lossy().into_owned(), build_id: String::new() };
            let lines = vec![Line::bare(format!("{}+{:#x}", module.file_name(), offset.0))];
            let location =
                Arc::new(Location { kind: FrameKind::Native, module: Some(Arc::new(module)), offset: offset.0, lines });
            self.unreadable.insert(key, location.clone());
            location
        })
    }
}
