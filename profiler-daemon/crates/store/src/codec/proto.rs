//! The protobuf messages of format version 2. A field's number and meaning never change.

use std::collections::BTreeMap;

use profiler_model::{FrameKind, Outcome};
use prost::Message;

/// A stored kind is a position in this list.
pub const KINDS: [FrameKind; 12] = [
    FrameKind::Native,
    FrameKind::Interpreter,
    FrameKind::Kernel,
    FrameKind::Python,
    FrameKind::Jit,
    FrameKind::Marker,
    FrameKind::Java,
    FrameKind::JavaScript,
    FrameKind::DotNet,
    FrameKind::Ruby,
    FrameKind::Php,
    FrameKind::Perl,
];
/// A stored outcome is a position in this list.
pub const OUTCOMES: [Outcome; 3] = [Outcome::Complete, Outcome::Inferred, Outcome::Truncated];

/// A stored profile type is a position in this list of names.
pub const TYPES: [&str; 2] = ["cpu", "off-cpu"];

/// The position of `item` in one of the lists above.
pub fn code<T: PartialEq>(list: &[T], item: T) -> u32 {
    list.iter().position(|listed| *listed == item).unwrap_or_default() as u32
}

#[derive(Message)]
pub struct Process {
    /// In format 1: the next unused number, or an earlier one whose description this replaces.
    #[prost(uint32, tag = "1")]
    pub number: u32,
    #[prost(fixed64, tag = "2")]
    pub id: u64,
    #[prost(uint32, tag = "3")]
    pub pid: u32,
    #[prost(string, tag = "4")]
    pub comm: String,
    #[prost(string, tag = "5")]
    pub exe: String,
    #[prost(btree_map = "string, string", tag = "6")]
    pub labels: BTreeMap<String, String>,
    #[prost(string, optional, tag = "7")]
    pub hint: Option<String>,
}

#[derive(Message)]
pub struct Series {
    #[prost(uint32, tag = "1")]
    pub process: u32,
    #[prost(string, tag = "2")]
    pub thread: String,
    #[prost(uint32, tag = "3")]
    pub outcome: u32,
    /// Release 0.1 did not write it.
    #[prost(message, optional, tag = "4")]
    pub gaps: Option<Gaps>,
}

#[derive(Message)]
pub struct Gaps {
    /// As in `[truncated: reason]`, or empty.
    #[prost(string, tag = "1")]
    pub truncation: String,
    #[prost(message, repeated, tag = "2")]
    pub unnamed: Vec<Unnamed>,
}

/// Where frames without names are.
#[derive(Message)]
pub struct Unnamed {
    /// 1 for a file, 2 for generated code, 3 for the kernel, and any other number for anywhere else.
    #[prost(uint32, tag = "1")]
    pub kind: u32,
    #[prost(string, tag = "2")]
    pub path: String,
    #[prost(string, tag = "3")]
    pub build_id: String,
}

/// A window's samples, earliest first, as packed columns of varints.
#[derive(Message)]
pub struct TimedSamples {
    #[prost(uint64, tag = "1")]
    pub period: u64,
    /// Each one's time in microseconds since 1970, less that of the one before it.
    #[prost(bytes = "vec", tag = "2")]
    pub steps: Vec<u8>,
    /// Two numbers for each: its thread's id and its row. They mostly come together, and so compress as one.
    #[prost(bytes = "vec", tag = "3")]
    pub threads: Vec<u8>,
    /// Each one's stack, as its program's [`Block::steps`] count them.
    #[prost(bytes = "vec", tag = "4")]
    pub stacks: Vec<u8>,
    /// Each value less `period`, as `sint64`.
    #[prost(bytes = "vec", tag = "5")]
    pub extra_values: Vec<u8>,
}

/// What the samples of a row share, apart from their process's id and PID, which are 0 here.
#[derive(Message)]
pub struct Class {
    #[prost(message, required, tag = "1")]
    pub process: Process,
    #[prost(message, required, tag = "2")]
    pub series: Series,
}

/// A set's totals, and which of its blocks has whose stacks. The bytes are packed columns of varints, and a
/// difference is a `sint64`.
#[derive(Message)]
pub struct Index {
    /// The set's row in the catalog, from which that can be made again.
    #[prost(sint64, repeated, tag = "1")]
    pub header: Vec<i64>,
    #[prost(uint64, tag = "2")]
    pub period: u64,
    /// How many locations and strings its dictionary had by then.
    #[prost(uint32, tag = "3")]
    pub locations: u32,
    #[prost(uint32, tag = "4")]
    pub strings: u32,
    /// Each is a [`Class`], left encoded so that a reader decodes it once for all windows.
    #[prost(bytes = "vec", repeated, tag = "5")]
    pub classes: Vec<Vec<u8>>,
    /// For each program: its number of rows, the size of its block, and its level of detail.
    #[prost(bytes = "vec", tag = "6")]
    pub programs: Vec<u8>,
    /// For each process: the differences of its id without its PID, and of its PID, from those of the one before.
    #[prost(bytes = "vec", tag = "7")]
    pub ids: Vec<u8>,
    #[prost(bytes = "vec", tag = "8")]
    pub pids: Vec<u8>,
    /// For each row: twice its role, plus 1 if it has the next class; and the difference of its process's number.
    #[prost(bytes = "vec", tag = "9")]
    pub rows: Vec<u8>,
    #[prost(bytes = "vec", tag = "10")]
    pub samples: Vec<u8>,
    /// Each row's value less `samples * period`, as `sint64`.
    #[prost(bytes = "vec", tag = "11")]
    pub extra_values: Vec<u8>,
}

/// One program's stacks as a tree, and its counts. The bytes are packed columns of varints, each compressed on its own.
#[derive(Message)]
pub struct Block {
    /// The dictionary's number of each of its locations, ascending, less the one before. A marker is listed once for each
    /// of its callers.
    #[prost(bytes = "vec", tag = "1")]
    pub locations: Vec<u8>,
    /// For the root and then for each location: how many locations it calls anywhere in the tree.
    #[prost(bytes = "vec", tag = "2")]
    pub fanouts: Vec<u8>,
    /// Those locations, ascending. The first is a difference from the caller as `sint64`, and the others from the one before.
    #[prost(bytes = "vec", tag = "3")]
    pub callees: Vec<u8>,
    /// The nodes in preorder, as `shape.rs` codes them. This column is neither varints nor compressed again.
    #[prost(bytes = "vec", tag = "4")]
    pub shapes: Vec<u8>,
    /// For each row that has stacks: how many counts it has.
    #[prost(bytes = "vec", tag = "6")]
    pub lengths: Vec<u8>,
    /// For each count: its node's number among those that have samples, less that of the row's count before.
    #[prost(bytes = "vec", tag = "7")]
    pub steps: Vec<u8>,
    #[prost(bytes = "vec", tag = "8")]
    pub samples: Vec<u8>,
    /// Each value less `samples * period`, as `sint64`. It is empty when all are 0.
    #[prost(bytes = "vec", tag = "9")]
    pub extra_values: Vec<u8>,
}

impl Block {
    /// Those that are compressed.
    pub fn columns(&mut self) -> [&mut Vec<u8>; 7] {
        let Self { locations, fanouts, callees, shapes: _, lengths, steps, samples, extra_values } = self;
        [locations, fanouts, callees, lengths, steps, samples, extra_values]
    }
}

/// 256 of a dictionary's strings or locations, or its last ones.
#[derive(Message)]
pub struct Chunk {
    /// Varints. A string is its length and its bytes. A location is its kind, language, module's path, build ID, offset
    /// and number of lines; then function, file, line, start line and symbol for each of those. Texts are numbers of
    /// strings, from 1.
    #[prost(bytes = "vec", tag = "1")]
    pub entries: Vec<u8>,
}
