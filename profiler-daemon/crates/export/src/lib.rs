//! Writes profiles and crash reports in the formats that people and other tools read, and reads profiles back.

mod amount;
mod change;
mod crash;
mod firefox;
mod flame;
mod folded;
mod functions;
pub mod import;
mod lines;
mod missing;
pub mod pprof;
mod speedscope;
mod subject;
mod svg;
#[cfg(test)]
mod tests;
mod text;
mod threads;
mod tree;

use std::fmt;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::str::FromStr;

pub use amount::Amount;
pub use change::Changes;
pub use crash::crash_text;
pub use flame::{Hottest, flame_json, hottest_stacks};
pub use lines::HotLines;
pub use missing::MissingRange;
pub use subject::{NOT_SAMPLING, Subject};
pub use text::{printable, summary};
pub use threads::threads_text;
pub use tree::{CallTree, Focus, Style};

use profiler_model::Profile;

/// A way to write a profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Gzipped protobuf, for `go tool pprof`, Parca and Pyroscope.
    Pprof,
    /// A line per stack.
    Folded,
    /// An interactive flame graph.
    Svg,
    /// JSON for speedscope.
    Speedscope,
    /// JSON for the Firefox Profiler, with each sample's time and thread.
    Firefox,
    /// A table of the hottest functions.
    Text,
}

/// The name given is not that of a [`Format`].
#[derive(Debug, thiserror::Error)]
#[error("use pprof, folded, svg, speedscope, firefox or text")]
pub struct UnknownFormat;

impl Format {
    /// Every format.
    pub const ALL: [Self; 6] = [Self::Pprof, Self::Folded, Self::Svg, Self::Speedscope, Self::Firefox, Self::Text];

    /// The name in flags and parameters.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pprof => "pprof",
            Self::Folded => "folded",
            Self::Svg => "svg",
            Self::Speedscope => "speedscope",
            Self::Firefox => "firefox",
            Self::Text => "text",
        }
    }

    /// The format that a file's name suggests.
    pub fn from_extension(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "pprof" | "pb" | "prof" | "gz" => Some(Self::Pprof),
            "folded" | "collapsed" => Some(Self::Folded),
            "svg" => Some(Self::Svg),
            "json" if Path::new(path.file_stem()?).extension().is_some_and(|it| it == "firefox") => Some(Self::Firefox),
            "json" | "speedscope" => Some(Self::Speedscope),
            "txt" | "text" => Some(Self::Text),
            _ => None,
        }
    }

    /// The usual end of a file's name.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Pprof => "pb.gz",
            Self::Folded => "folded",
            Self::Svg => "svg",
            Self::Speedscope => "speedscope.json",
            Self::Firefox => "firefox.json",
            Self::Text => "txt",
        }
    }

    /// Whether it is written from [`Profile::timed`].
    pub fn needs_times(self) -> bool {
        self == Self::Firefox
    }

    /// The `Content-Type`.
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Pprof => "application/octet-stream",
            Self::Folded | Self::Text => "text/plain; charset=utf-8",
            Self::Svg => "image/svg+xml",
            Self::Speedscope | Self::Firefox => "application/json",
        }
    }
}

impl FromStr for Format {
    type Err = UnknownFormat;

    fn from_str(name: &str) -> Result<Self, UnknownFormat> {
        Self::ALL.into_iter().find(|format| format.as_str() == name).ok_or(UnknownFormat)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Writes a profile, and flushes `out`.
pub fn write(profile: &Profile, format: Format, out: &mut dyn Write) -> io::Result<()> {
    write_view(profile.into(), &Focus::default(), format, text::MAX_ROWS, out)
}

/// Writes the part of a profile that is in focus, and flushes `out`. A table has at most `rows` rows.
pub fn write_view(
    subject: Subject<'_>,
    focus: &Focus,
    format: Format,
    rows: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, out);
    let tree = || CallTree::showing(subject, focus);
    match format {
        Format::Pprof => {
            let (profile, comment) = focus.apply(subject);
            pprof::write(&profile, &Vec::from_iter(comment.into_iter().chain(profile.warnings())), &mut out)
        }
        Format::Folded => folded::write(&tree(), &mut out),
        Format::Svg => svg::write(&tree(), &mut out),
        Format::Speedscope => speedscope::write(&tree(), &mut out),
        Format::Firefox => firefox::write(&focus.apply(subject).0, &mut out),
        Format::Text => {
            let tree = tree();
            if focus.is_zoomed() {
                writeln!(out, "{}", printable(&tree.title))?;
            }
            text::table(&tree, subject.profile, rows, &mut out)
        }
    }?;
    out.flush()
}

/// A way to write the difference between two profiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiffFormat {
    /// A table of functions, as JSON.
    Json,
    /// A line per stack, with two counts.
    Folded,
    /// A differential flame graph.
    Svg,
    /// A table of functions.
    Text,
}

/// Writes a tree that [`CallTree::difference`] made. The tables have at most `rows` rows.
pub fn write_difference(tree: &CallTree, format: DiffFormat, rows: usize, out: &mut dyn Write) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, out);
    match format {
        DiffFormat::Json => flame::difference_json(tree, rows, &mut out),
        DiffFormat::Folded => folded::write(tree, &mut out),
        DiffFormat::Svg => svg::write(tree, &mut out),
        DiffFormat::Text => text::difference(tree, rows, &mut out),
    }?;
    out.flush()
}

/// A profile as folded stacks, which tests compare.
pub fn folded_text(profile: &Profile) -> String {
    let mut text = Vec::new();
    write(profile, Format::Folded, &mut text).expect("memory takes every byte");
    String::from_utf8(text).expect("folded stacks are text")
}
