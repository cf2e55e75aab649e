//! The methods that samples have met, as frames.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use profiler_model::{FrameKind, Line, Location};

use super::method::{MethodLayout, RawMethod};
use super::names;
use super::source_map::SourceMap;
use crate::jit::account::{Account, Charge};
use crate::jit::memory::Memory;
use crate::jit::proof::Seen;

/// About what a method takes besides its names and lines, with the few frames that are made of it.
const METHOD_BYTES: usize = 600;

pub struct JavaMethod {
    pub raw: RawMethod,
    pub seen: Seen,
    /// Its frame where the bytecode is not known.
    pub entry: Arc<Location>,
    lines: Box<[LineEntry]>,
    _charge: Charge,
}

struct LineEntry {
    first_bytecode: u16,
    line: u32,
    frame: OnceLock<Arc<Location>>,
}

fn frame(line: Line) -> Arc<Location> {
    Arc::new(Location { kind: FrameKind::Java, module: None, offset: 0, lines: vec![line] })
}

impl JavaMethod {
    pub fn read(layout: &MethodLayout, memory: Memory<'_>, raw: RawMethod, seen: Seen, account: &Account) -> Self {
        let file = layout.source_file(memory, &raw).unwrap_or_default();
        let map = file.ends_with(".kt").then(|| layout.source_map(memory, &raw)).flatten();
        let map = SourceMap::parse(&map.unwrap_or_default());
        let entry = |(first_bytecode, line): (u16, u16)| LineEntry {
            first_bytecode,
            line: map.line(line.into()),
            frame: OnceLock::new(),
        };
        let lines: Box<[_]> = layout.lines(memory, &raw).into_iter().map(entry).collect();
        let start_line = lines.first().map_or(0, |first| first.line);
        let function = names::function(&raw.class, &raw.name, &file);
        let _charge = account.charge(METHOD_BYTES + 3 * function.len() + size_of_val(&*lines));
        let file = (!file.is_empty()).then(|| names::source_path(&raw.class, &file).into());
        let entry = frame(Line { file, line: start_line, start_line, ..Line::bare(function) });
        Self { raw, seen, entry, lines, _charge }
    }

    /// Its frame at the bytecode that has this index.
    pub fn frame_at(&self, bci: u16) -> &Arc<Location> {
        match self.lines[..self.lines.partition_point(|entry| entry.first_bytecode <= bci)].last() {
            Some(LineEntry { line, frame: cell, .. }) if *line != self.entry.lines[0].line => {
                cell.get_or_init(|| frame(Line { line: *line, ..self.entry.lines[0].clone() }))
            }
            _ => &self.entry,
        }
    }

    /// Its frame where the interpreter has this pointer to a bytecode, if that can be. A native method has no bytecodes.
    pub fn frame_at_pointer(&self, bcp: u64) -> Option<&Arc<Location>> {
        let Range { start, end } = self.raw.bytecodes;
        let is_native = start == end && (bcp == 0 || bcp == start);
        (is_native || (start..end).contains(&bcp)).then(|| self.frame_at(bcp.saturating_sub(start) as u16))
    }
}
