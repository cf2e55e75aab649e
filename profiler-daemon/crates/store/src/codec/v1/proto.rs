//! The protobuf messages of format version 1. A field's number and meaning never change.

use prost::Message;

pub use crate::codec::proto::{KINDS, OUTCOMES, Process, Series, code};

/// What one window adds to its segment's processes and series.
#[derive(Message)]
pub struct Owners {
    #[prost(message, repeated, tag = "1")]
    pub processes: Vec<Process>,
    #[prost(message, repeated, tag = "2")]
    pub series: Vec<Series>,
}

/// What one window adds to its segment's strings, locations and stacks. Strings and stacks count from 1.
/// The bytes are packed columns of varints.
#[derive(Message)]
pub struct Frames {
    #[prost(string, repeated, tag = "1")]
    pub strings: Vec<String>,
    /// For each location: kind, module's path, build ID, offset and number of lines; then function, file and line for
    /// each of those. String 0 means none.
    #[prost(bytes = "vec", tag = "2")]
    pub locations: Vec<u8>,
    /// For each stack: its own number less its parent's.
    #[prost(bytes = "vec", tag = "3")]
    pub parents: Vec<u8>,
    /// For each stack: the location of its leaf.
    #[prost(bytes = "vec", tag = "4")]
    pub leaves: Vec<u8>,
    /// For each line that has a start line or a symbol, in order: its location's number, its position in that, the start
    /// line and the symbol.
    #[prost(bytes = "vec", tag = "5")]
    pub declarations: Vec<u8>,
}

/// A window's counts by series and stack.
#[derive(Message)]
pub struct Stacks {
    #[prost(uint64, tag = "1")]
    pub period: u64,
    #[prost(message, repeated, tag = "2")]
    pub tracks: Vec<Track>,
}

/// The counts of one series, as packed columns of varints.
#[derive(Message)]
pub struct Track {
    #[prost(uint32, tag = "1")]
    pub series: u32,
    /// Each stack's number less that of the one before it.
    #[prost(bytes = "vec", tag = "2")]
    pub steps: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    pub samples: Vec<u8>,
    /// Each value less `samples * period`, as `sint64`. It is empty when all are 0.
    #[prost(bytes = "vec", tag = "4")]
    pub extra_values: Vec<u8>,
}

/// A profile that needs no segment: the blobs of a segment with one window.
#[derive(Message)]
pub struct WholeProfile {
    #[prost(int64, tag = "1")]
    pub start_nanos: i64,
    #[prost(int64, tag = "2")]
    pub end_nanos: i64,
    #[prost(bytes = "vec", tag = "3")]
    pub owners: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    pub frames: Vec<u8>,
    #[prost(bytes = "vec", tag = "5")]
    pub stacks: Vec<u8>,
}

#[derive(Message)]
pub struct Report {
    #[prost(int64, tag = "1")]
    pub time_nanos: i64,
    #[prost(string, tag = "2")]
    pub signal: String,
    #[prost(string, tag = "3")]
    pub code: String,
    #[prost(string, optional, tag = "4")]
    pub fault_address: Option<String>,
    #[prost(message, optional, tag = "5")]
    pub process: Option<Process>,
    #[prost(uint32, tag = "6")]
    pub tid: u32,
    #[prost(string, tag = "7")]
    pub thread: String,
    #[prost(uint32, tag = "8")]
    pub outcome: u32,
    /// A blob of [`Frames`].
    #[prost(bytes = "vec", tag = "9")]
    pub frames: Vec<u8>,
    /// Pairs, innermost first: 0 and a location, or the length of a cycle and its further turns.
    #[prost(uint32, repeated, tag = "10")]
    pub steps: Vec<u32>,
    /// Only format 2 has it.
    #[prost(message, optional, tag = "11")]
    pub oom: Option<OomKill>,
}

#[derive(Message)]
pub struct OomKill {
    #[prost(uint64, tag = "1")]
    pub anonymous_bytes: u64,
    #[prost(uint64, tag = "2")]
    pub file_bytes: u64,
    #[prost(uint64, tag = "3")]
    pub shared_bytes: u64,
    #[prost(string, tag = "4")]
    pub cgroup: String,
    #[prost(string, optional, tag = "5")]
    pub limit_cgroup: Option<String>,
    #[prost(uint64, tag = "6")]
    pub limit_bytes: u64,
    #[prost(message, optional, tag = "7")]
    pub allocation: Option<Allocation>,
}

#[derive(Message)]
pub struct Allocation {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(string, tag = "2")]
    pub comm: String,
    #[prost(uint32, tag = "3")]
    pub tid: u32,
    #[prost(string, tag = "4")]
    pub thread: String,
    /// As in [`Report::steps`], with the same locations.
    #[prost(uint32, repeated, tag = "5")]
    pub steps: Vec<u32>,
}
