//! The definitions that one language's walker has sent, and the frames that are made of them.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use profiler_common::definition::{MAX_TABLE, Piece, role};
use profiler_common::interpreter::{NO_POSITION, runtime};
use profiler_model::{Line, Location};
use profiler_support::cache::Cache;
use profiler_support::metrics;
use prometheus::{IntCounter, IntCounterVec};

use super::failure::Failure;
use crate::plugin::{Definition, Language};

const MAX_CODES: usize = 32 * 1024;
/// The most frames that are kept of one code. A target can be at any number of positions.
const MAX_FRAMES: usize = 2048;
/// The cache ages when it has taken in this much, so it holds about twice that.
const GENERATION_BYTES: usize = 4 << 20;
/// It also ages after this many seconds, in which the walker has sent again all code that is in use.
const GENERATION_TICKS: u32 = 30;
/// The bytes that a definition and a frame take besides their text.
const CODE_BYTES: usize = 256;
const FRAME_BYTES: usize = 160;
/// The names in metrics, by runtime.
const CACHES: [&str; runtime::NAMES.len()] = ["python-code", "ruby-code", "php-code", "perl-code"];

/// The stacks and the failures of each runtime.
static COUNTERS: LazyLock<[(IntCounter, IntCounterVec); runtime::NAMES.len()]> = LazyLock::new(|| {
    runtime::NAMES.map(|name| {
        let help = format!("Stacks in a {name} process that lack their {name} frames, or a name in those.");
        let failures = metrics::counters(&format!("{name}_failures_total"), &help, "reason", &Failure::NAMES);
        (metrics::counter(&format!("{name}_stacks_total"), &format!("Stacks that got their {name} frames.")), failures)
    })
});

/// The frame of one interpreted call.
pub enum Call {
    Named(Arc<Location>),
    /// The code's definition has not arrived. This is a placeholder.
    Unnamed(Arc<Location>),
    /// The language's own backtrace shows no frame for it.
    Hidden,
}

#[derive(Default)]
struct Code {
    definition: Definition,
    /// The frames that have been looked up, each with its range of positions, sorted by that range.
    frames: Vec<(Range<i32>, Arc<Location>)>,
}

/// The code of all processes, by its ids. They share one bound.
pub struct Codes {
    pub language: &'static dyn Language,
    codes: Cache<u64, Code>,
    unnamed: Arc<Location>,
    /// Since the cache last aged.
    bytes: usize,
    ticks: u32,
}

impl Codes {
    pub fn new(language: &'static dyn Language) -> Self {
        LazyLock::force(&COUNTERS);
        let index = language.runtime() as usize;
        let unnamed = Arc::new(Location::named(language.kind(), format!("[{}]", runtime::NAMES[index])));
        Self { language, codes: Cache::new(CACHES[index], MAX_CODES), unnamed, bytes: 0, ticks: 0 }
    }

    fn age(&mut self) {
        self.codes.age();
        (self.bytes, self.ticks) = (0, 0);
    }

    /// Takes in a piece. The walker sends each again from time to time, and one that is known already is ignored.
    pub fn define(&mut self, definition: &[u8]) {
        let Some((head, bytes)) = definition.split_at_checked(size_of::<Piece>()) else { return };
        let piece: Piece = bytemuck::pod_read_unaligned(head);
        if self.bytes > GENERATION_BYTES {
            self.age();
        }
        if piece.role == role::NAME && self.codes.get_mut(&piece.code).is_none() {
            let definition = Definition { first_line: piece.first_line, detail: piece.detail, ..Definition::default() };
            self.codes.insert(piece.code, Code { definition, frames: Vec::new() });
            self.bytes += CODE_BYTES;
        }
        let Some(Code { definition, frames }) = self.codes.get_mut(&piece.code).filter(|_| !bytes.is_empty()) else {
            return;
        };
        let text =
            || Some(self.language.text(bytes, piece.role, piece.format)).filter(|it| !it.is_empty()).map(Arc::from);
        let goes_on = |table: &[u8]| piece.offset as usize == table.len() && table.len() < MAX_TABLE;
        match piece.role {
            role::NAME if definition.name.is_none() => definition.name = text(),
            role::FILE if definition.file.is_none() => definition.file = text(),
            role::SCOPE if definition.scope.is_none() => {
                (definition.scope, definition.scope_format) = (text(), piece.format)
            }
            role::LINE_INDEX if goes_on(&definition.line_index) => definition.line_index.extend(bytes),
            role::LINES if goes_on(&definition.lines) => {
                definition.lines.extend(bytes);
                definition.lines_format = piece.format;
            }
            _ => return,
        }
        frames.clear();
        self.bytes += bytes.len();
    }

    /// The frame at `position` in the code that has this id.
    pub fn call(&mut self, code: u64, position: i32) -> Call {
        let Some(Code { definition, frames }) = self.codes.get_mut(&code) else {
            return Call::Unnamed(self.unnamed.clone());
        };
        if self.language.is_hidden(definition, position) {
            return Call::Hidden;
        }
        // No range can hold the greatest position, so an unknown one is kept under the least.
        let key = if position == NO_POSITION { i32::MIN } else { position };
        let index = frames.partition_point(|(positions, _)| positions.end <= key);
        if let Some((_, frame)) = frames.get(index).filter(|(positions, _)| positions.start <= key) {
            return Call::Named(frame.clone());
        }
        let known = frames.first().map(|(_, frame)| frame.lines[0].function.clone());
        let Some(name) = known.or_else(|| self.language.name(definition)) else {
            return Call::Unnamed(self.unnamed.clone());
        };
        let (positions, line) = if key == i32::MIN { (key..key + 1, 0) } else { self.language.place(definition, key) };
        let lines = vec![Line { file: definition.file.clone(), line, ..Line::bare(name) }];
        let frame = Arc::new(Location { kind: self.language.kind(), module: None, offset: 0, lines });
        if positions.contains(&key) && frames.len() < MAX_FRAMES {
            frames.insert(index, (positions, frame.clone()));
            self.bytes += FRAME_BYTES;
        }
        Call::Named(frame)
    }

    /// Counts a sample in the language's metrics.
    pub fn count(&self, result: Result<(), Failure>) {
        let (stacks, failures) = &COUNTERS[self.language.runtime() as usize];
        match result {
            Ok(()) => stacks.inc(),
            Err(failure) => failures.with_label_values(&[Failure::NAMES[failure as usize]]).inc(),
        }
    }

    /// Called about once a second, to forget what is not in use.
    pub fn tick(&mut self) {
        self.ticks += 1;
        if self.ticks >= GENERATION_TICKS || self.bytes > GENERATION_BYTES {
            self.age();
        }
    }
}
