//! The pprof format (`perftools.profiles.Profile`). Its repeated fields are written one item at a time, so that a
//! large profile is never held twice.

use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::HashMap;
use prost::Message;

use crate::model::{Entry, FrameKind, Module, Profile};

/// The messages, with the fields that we set.
pub mod proto {
    use prost::Message;

    #[derive(Message)]
    pub struct Profile {
        #[prost(message, repeated, tag = "1")]
        pub sample_type: Vec<ValueType>,
        #[prost(message, repeated, tag = "2")]
        pub sample: Vec<Sample>,
        #[prost(message, repeated, tag = "3")]
        pub mapping: Vec<Mapping>,
        #[prost(message, repeated, tag = "4")]
        pub location: Vec<Location>,
        #[prost(message, repeated, tag = "5")]
        pub function: Vec<Function>,
        #[prost(string, repeated, tag = "6")]
        pub string_table: Vec<String>,
        #[prost(int64, tag = "9")]
        pub time_nanos: i64,
        #[prost(int64, tag = "10")]
        pub duration_nanos: i64,
        #[prost(message, optional, tag = "11")]
        pub period_type: Option<ValueType>,
        #[prost(uint64, tag = "12")]
        pub period: u64,
    }

    #[derive(Clone, Message)]
    pub struct ValueType {
        #[prost(uint64, tag = "1")]
        pub kind: u64,
        #[prost(uint64, tag = "2")]
        pub unit: u64,
    }

    #[derive(Message)]
    pub struct Sample {
        #[prost(uint64, repeated, tag = "1")]
        pub location_id: Vec<u64>,
        #[prost(uint64, repeated, tag = "2")]
        pub value: Vec<u64>,
        #[prost(message, repeated, tag = "3")]
        pub label: Vec<Label>,
    }

    #[derive(Message)]
    pub struct Label {
        #[prost(uint64, tag = "1")]
        pub key: u64,
        #[prost(uint64, tag = "2")]
        pub text: u64,
        #[prost(uint64, tag = "3")]
        pub number: u64,
    }

    #[derive(Message)]
    pub struct Mapping {
        #[prost(uint64, tag = "1")]
        pub id: u64,
        #[prost(uint64, tag = "3")]
        pub memory_limit: u64,
        #[prost(uint64, tag = "5")]
        pub filename: u64,
        #[prost(uint64, tag = "6")]
        pub build_id: u64,
        #[prost(bool, tag = "7")]
        pub has_functions: bool,
        #[prost(bool, tag = "8")]
        pub has_filenames: bool,
        #[prost(bool, tag = "9")]
        pub has_line_numbers: bool,
        #[prost(bool, tag = "10")]
        pub has_inline_frames: bool,
    }

    #[derive(Message)]
    pub struct Location {
        #[prost(uint64, tag = "1")]
        pub id: u64,
        #[prost(uint64, tag = "2")]
        pub mapping_id: u64,
        #[prost(uint64, tag = "3")]
        pub address: u64,
        #[prost(message, repeated, tag = "4")]
        pub line: Vec<Line>,
    }

    #[derive(Message)]
    pub struct Line {
        #[prost(uint64, tag = "1")]
        pub function_id: u64,
        #[prost(uint64, tag = "2")]
        pub line: u64,
    }

    /// `system_name` stays empty, which tells pprof not to shorten the name.
    #[derive(Message)]
    pub struct Function {
        #[prost(uint64, tag = "1")]
        pub id: u64,
        #[prost(uint64, tag = "2")]
        pub name: u64,
        #[prost(uint64, tag = "4")]
        pub filename: u64,
    }
}

pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    let mut gzip = BufWriter::with_capacity(64 << 10, GzEncoder::new(out, Compression::fast()));
    let mut writer = Writer { out: &mut gzip, part: proto::Profile::default(), strings: HashMap::default() };
    writer.header(profile);
    writer.locations(profile)?;
    let mut entries: Vec<Entry<'_>> = profile.entries().collect();
    entries.sort_unstable_by_key(|entry| (entry.process.id, entry.stack, entry.outcome));
    for entry in entries {
        writer.sample(profile, entry)?;
    }
    writer.emit()?;
    gzip.into_inner().map_err(io::IntoInnerError::into_error)?.finish().map(drop)
}

/// Protobuf messages that follow one another are one message, with their repeated fields joined.
struct Writer<'a, W> {
    out: W,
    part: proto::Profile,
    strings: HashMap<&'a str, u64>,
}

impl<'a, W: Write> Writer<'a, W> {
    fn emit(&mut self) -> io::Result<()> {
        self.out.write_all(&std::mem::take(&mut self.part).encode_to_vec())
    }

    fn string(&mut self, text: &'a str) -> u64 {
        let next = self.strings.len() as u64;
        *self.strings.entry(text).or_insert_with(|| {
            self.part.string_table.push(text.to_owned());
            next
        })
    }

    fn header(&mut self, profile: &Profile) {
        self.string("");
        let samples = proto::ValueType { kind: self.string("samples"), unit: self.string("count") };
        let cpu = proto::ValueType { kind: self.string("cpu"), unit: self.string("nanoseconds") };
        self.part.sample_type = vec![samples, cpu.clone()];
        self.part.period_type = Some(cpu);
        self.part.period = profile.period_nanos;
        self.part.time_nanos = profile.start.as_nanosecond().try_into().unwrap_or(0);
        self.part.duration_nanos = profile.end.duration_since(profile.start).as_nanos().try_into().unwrap_or(i64::MAX);
    }

    /// pprof takes the first mapping for the program, so executables come first, the busiest before the others.
    fn mappings(&mut self, profile: &'a Profile) -> HashMap<&'a Module, u64> {
        let mut programs = HashMap::<&str, u64>::default();
        for entry in profile.entries() {
            let samples = programs.entry(&entry.process.exe).or_default();
            *samples = samples.saturating_add(entry.count.samples);
        }
        let mut limits = HashMap::<&Module, (bool, u64)>::default();
        for location in profile.stacks.locations() {
            if let Some(module) = &location.module {
                let (_, limit) = limits.entry(module).or_insert((location.kind == FrameKind::Kernel, 0));
                *limit = location.offset.saturating_add(1).max(*limit);
            }
        }
        let mut modules: Vec<_> = limits.into_iter().collect();
        modules.sort_unstable_by_key(|&(module, (is_kernel, _))| {
            (std::cmp::Reverse(programs.get(&*module.path)), is_kernel, &module.path, &module.build_id)
        });
        let numbered = modules.into_iter().zip(1..).map(|((module, (_, memory_limit)), id)| {
            let mapping = proto::Mapping {
                id,
                memory_limit,
                filename: self.string(&module.path),
                build_id: self.string(&module.build_id),
                has_functions: true,
                has_filenames: true,
                has_line_numbers: true,
                has_inline_frames: true,
            };
            self.part.mapping.push(mapping);
            (module, id)
        });
        numbered.collect()
    }

    fn locations(&mut self, profile: &'a Profile) -> io::Result<()> {
        let mappings = self.mappings(profile);
        let mut functions = HashMap::default();
        for (location, id) in profile.stacks.locations().iter().zip(1..) {
            let lines = location.lines.iter().rev().map(|line| {
                let (name, filename) = (self.string(&line.function), self.string(line.file.as_deref().unwrap_or("")));
                let id = functions.len() as u64 + 1;
                let function_id = *functions.entry((name, filename)).or_insert_with(|| {
                    self.part.function.push(proto::Function { id, name, filename });
                    id
                });
                proto::Line { function_id, line: line.line.into() }
            });
            let line = lines.collect();
            let mapping_id = location.module.as_deref().and_then(|module| mappings.get(module)).copied().unwrap_or(0);
            self.part.location.push(proto::Location { id, mapping_id, address: location.offset, line });
            self.emit()?;
        }
        Ok(())
    }

    fn sample(&mut self, profile: &Profile, entry: Entry<'a>) -> io::Result<()> {
        let process = entry.process;
        let own = [("comm", &*process.comm), ("exe", &process.exe), ("thread", entry.thread)];
        let texts = own.into_iter().chain(process.labels.iter().map(|(&key, value)| (key, value.as_str())));
        let mut label: Vec<proto::Label> = texts
            .filter(|(_, text)| !text.is_empty())
            .map(|(key, text)| proto::Label { key: self.string(key), text: self.string(text), number: 0 })
            .collect();
        if process.pid != 0 {
            label.push(proto::Label { key: self.string("pid"), text: 0, number: process.pid.into() });
        }
        self.part.sample.push(proto::Sample {
            location_id: profile.stacks.walk(entry.stack).map(|location| u64::from(location) + 1).collect(),
            value: vec![entry.count.samples, entry.count.cpu_nanos],
            label,
        });
        self.emit()
    }
}
