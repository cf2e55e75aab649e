//! The methods that samples have met, as frames.

use std::ops::Range;
use std::sync::Arc;

use profiler_model::{FrameKind, Line, Location};

use super::method::{MethodLayout, RawMethod};
use super::names;
use crate::jit::account::{Account, Charge};
use crate::jit::lines::{LineFrames, frame};
use crate::jit::memory::Memory;
use crate::jit::proof::Seen;

pub struct JavaMethod {
    pub raw: RawMethod,
    pub seen: Seen,
    /// By the indexes of bytecodes.
    pub frames: LineFrames,
    _charge: Charge,
}

impl JavaMethod {
    pub fn read(layout: &MethodLayout, memory: Memory<'_>, raw: RawMethod, seen: Seen, account: &Account) -> Self {
        let file = layout.source_file(memory, &raw).unwrap_or_default();
        let lines = layout.lines(memory, &raw).into_iter().map(|(bci, line)| (bci.into(), line.into()));
        let start_line = lines.clone().next().map_or(0, |(_, line)| line);
        let function = names::function(&raw.class, &raw.name, &file);
        let file = (!file.is_empty()).then(|| names::source_path(&raw.class, &file).into());
        let entry = frame(FrameKind::Java, Line { file, line: start_line, start_line, ..Line::bare(function) });
        let frames = LineFrames::new(entry, lines);
        let _charge = account.charge(size_of::<Self>() + raw.class.len() + frames.size());
        Self { raw, seen, frames, _charge }
    }

    /// Its frame where the interpreter has this pointer to a bytecode, if that can be. A native method has no bytecodes.
    pub fn frame_at_pointer(&self, bcp: u64) -> Option<&Arc<Location>> {
        let Range { start, end } = self.raw.bytecodes;
        let is_native = start == end && (bcp == 0 || bcp == start);
        (is_native || (start..end).contains(&bcp)).then(|| self.frames.at(bcp.saturating_sub(start) as u32))
    }
}
