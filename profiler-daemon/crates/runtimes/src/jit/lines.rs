//! A function's frames, one for each line, made when they are first needed.

use std::sync::{Arc, OnceLock};

use profiler_model::{FrameKind, Line, Location};

pub struct LineFrames {
    /// The frame where the position is not known.
    pub entry: Arc<Location>,
    lines: Box<[LineEntry]>,
}

struct LineEntry {
    start: u32,
    line: u32,
    frame: OnceLock<Arc<Location>>,
}

/// The frame of one line.
pub fn frame(kind: FrameKind, line: Line) -> Arc<Location> {
    Arc::new(Location { kind, module: None, offset: 0, lines: vec![line] })
}

impl LineFrames {
    /// `lines` are the position at which each line starts, in order, and that line.
    pub fn new(entry: Arc<Location>, lines: impl Iterator<Item = (u32, u32)>) -> Self {
        let mut lines: Vec<_> = lines.map(|(start, line)| LineEntry { start, line, frame: OnceLock::new() }).collect();
        lines.dedup_by_key(|entry| entry.line);
        Self { entry, lines: lines.into() }
    }

    pub fn at(&self, position: u32) -> &Arc<Location> {
        let own = &self.entry.lines[0];
        match self.lines[..self.lines.partition_point(|entry| entry.start <= position)].last() {
            Some(LineEntry { line, frame: cell, .. }) if *line != own.line => {
                cell.get_or_init(|| frame(self.entry.kind, Line { line: *line, ..own.clone() }))
            }
            _ => &self.entry,
        }
    }

    /// About the memory that it takes, with the few frames that are made of it.
    pub fn size(&self) -> usize {
        500 + 2 * self.entry.lines[0].function.len() + size_of_val(&*self.lines)
    }
}
