//! The pprof format (`perftools.profiles.Profile`). Its repeated fields are written one item at a time, so that a
//! large profile is never held twice.

use std::io::{self, BufReader, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::HashMap;
use prost::Message;

use crate::footprint;
use crate::model::{Count, Counted, FrameKind, Module, Profile};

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

/// What comes before each of a profile's samples: field 2, with a length.
const SAMPLE_KEY: u8 = 2 << 3 | 2;
/// What a pipe holds.
const PIPE_BYTES: usize = 64 << 10;
/// Locations that are encoded at one time.
const LOCATIONS_AT_ONCE: usize = 256;

/// Encoding and compressing take about as long as each other, so they run side by side.
pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    let (plain, sink) = io::pipe()?;
    let encode = || {
        let out = BufWriter::with_capacity(PIPE_BYTES, sink);
        let mut writer = Writer { out, part: proto::Profile::default(), strings: HashMap::default() };
        writer.header(profile);
        writer.locations(profile)?;
        writer.samples(profile)?;
        writer.out.flush()
    };
    let mut gzip = GzEncoder::new(out, Compression::fast());
    let compress = || io::copy(&mut BufReader::with_capacity(PIPE_BYTES, plain), &mut gzip);
    let (encoded, compressed) = footprint::side_by_side(encode, compress)?;
    compressed.and(encoded)?;
    gzip.finish().map(drop)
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
        let mut programs = HashMap::<&str, Count>::default();
        for (series, counts) in profile.counts.by_series() {
            *programs.entry(&profile.series.get(series).1.exe).or_default() += counts.iter().sum();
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
            let samples = programs.get(&*module.path).map(|count| count.samples);
            (std::cmp::Reverse(samples), is_kernel, &module.path, &module.build_id)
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
            if self.part.location.len() == LOCATIONS_AT_ONCE {
                self.emit()?;
            }
        }
        Ok(())
    }

    /// A sample is joined from three parts, of which the stack and the labels are each encoded once.
    fn samples(&mut self, profile: &'a Profile) -> io::Result<()> {
        let labels: Vec<_> =
            (0..profile.series.all().len() as u32).map(|series| self.labels(profile, series)).collect();
        self.emit()?;
        let mut counts: Vec<&Counted> = profile.counts.all().iter().collect();
        counts.sort_by_key(|counted| counted.stack);
        let (mut frames, mut values) = (proto::Sample::default(), proto::Sample::default());
        let (mut head, mut body) = (vec![SAMPLE_KEY], Vec::new());
        for of_stack in counts.chunk_by(|a, b| a.stack == b.stack) {
            frames.location_id.clear();
            frames.location_id.extend(profile.stacks.walk(of_stack[0].stack).map(|location| u64::from(location) + 1));
            body.clear();
            frames.encode(&mut body)?;
            let stack_length = body.len();
            for &&Counted { series, count, .. } in of_stack {
                values.value.clear();
                values.value.extend([count.samples, count.cpu_nanos]);
                body.truncate(stack_length);
                values.encode(&mut body)?;
                body.extend(&labels[series as usize]);
                head.truncate(1);
                prost::encode_length_delimiter(body.len(), &mut head)?;
                self.out.write_all(&head)?;
                self.out.write_all(&body)?;
            }
        }
        Ok(())
    }

    fn labels(&mut self, profile: &'a Profile, series: u32) -> Vec<u8> {
        let (series, process) = profile.series.get(series);
        let own = [("comm", &*process.comm), ("exe", &process.exe), ("thread", &series.thread)];
        let texts = own.into_iter().chain(process.labels.iter().map(|(&key, value)| (key, value.as_str())));
        let mut label: Vec<proto::Label> = texts
            .filter(|(_, text)| !text.is_empty())
            .map(|(key, text)| proto::Label { key: self.string(key), text: self.string(text), number: 0 })
            .collect();
        if process.pid != 0 {
            label.push(proto::Label { key: self.string("pid"), text: 0, number: process.pid.into() });
        }
        proto::Sample { label, ..proto::Sample::default() }.encode_to_vec()
    }
}
