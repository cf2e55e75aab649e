//! The Firefox Profiler's "processed" format: each thread with its samples in time order, and tables of its own.
//!
//! This is version 47. The profiler upgrades
//! a file on loading. In its repository, `src/types/profile.ts` describes the fields, and
//! `docs-developer/CHANGELOG-formats.md` what each version changed.

use std::cmp::Reverse;
use std::hash::Hash;
use std::io::{self, Write};

use foldhash::HashMap;
use serde::Serialize;
use serde_json::{Number, Value, json};

use profiler_model::{FrameKind, Location, Profile, StackId, TimedSample};

const PROCESSED_VERSION: u32 = 47;
const GECKO_VERSION: u32 = 27;
/// Names and colours, in the order of [`category`]. The first grey one is the default.
const CATEGORIES: [(&str, &str); 6] = [
    ("Other", "grey"),
    ("Native", "yellow"),
    ("Kernel", "orange"),
    ("Interpreter", "brown"),
    ("Script", "blue"),
    ("JIT", "green"),
];
/// The resource type of something that has only a name.
const UNKNOWN_RESOURCE: u32 = 0;

fn category(kind: FrameKind) -> usize {
    match kind {
        FrameKind::Marker => 0,
        FrameKind::Native => 1,
        FrameKind::Kernel => 2,
        FrameKind::Interpreter => 3,
        FrameKind::Python | FrameKind::Ruby | FrameKind::Php | FrameKind::Perl => 4,
        FrameKind::Java | FrameKind::JavaScript | FrameKind::DotNet => 4,
        FrameKind::Jit => 5,
    }
}

pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    if profile.timed().is_empty() && profile.total().samples > 0 {
        return Err(io::Error::other("this profile lacks the times of its samples, which the format firefox needs"));
    }
    // Its times are milliseconds since `startTime`, which as a double is exact only if it is whole.
    let start = profile.start.as_millisecond();
    let millis = |nanos: i128| ((nanos - i128::from(start) * 1_000_000) / 1_000) as f64 / 1e3;
    let meta = json!({
        "version": GECKO_VERSION,
        "preprocessedProfileVersion": PROCESSED_VERSION,
        "product": "profilerd",
        "processType": 0,
        "startTime": start,
        "profilingStartTime": millis(profile.start.as_nanosecond()),
        "profilingEndTime": millis(profile.end.as_nanosecond()),
        "interval": (profile.period * profile.profile_type.usual_sample()) as f64 / 1e6,
        "sampleUnits": { "time": "ms", "eventDelay": "ms", "threadCPUDelta": "ns" },
        "stackwalk": 1,
        "symbolicated": true,
        "sourceCodeIsNotOnSearchfox": true,
        "categories": CATEGORIES.map(|(name, color)| json!({ "name": name, "color": color, "subcategories": ["Other"] })),
        "markerSchema": [],
    });
    write!(out, r#"{{"meta":{meta},"libs":[],"threads":["#)?;
    let thread_of = |sample: &TimedSample| (profile.series.get(sample.series).0.process, sample.at.tid);
    let (mut samples, pids): (Vec<_>, _) = (profile.timed().iter().collect(), unique_pids(profile));
    samples.sort_unstable_by_key(|sample| (thread_of(sample), sample.at.nanos));
    for (number, samples) in samples.chunk_by(|a, b| thread_of(a) == thread_of(b)).enumerate() {
        out.write_all(if number == 0 { b"" } else { b"," })?;
        let pid = &pids[thread_of(samples[0]).0 as usize];
        serde_json::to_writer(&mut *out, &Thread::new(profile, pid, samples, |nanos| millis(nanos.into())))?;
    }
    writeln!(out, "]}}")
}

/// A `pid` for each of the profile's processes. The profiler groups threads by that text, so where programs have shared a
/// PID, by exec or by reuse, the last one is `7` and those before it are `7.1`, `7.2` and so on.
fn unique_pids(profile: &Profile) -> Vec<String> {
    let processes = profile.series.processes();
    let mut last_times = vec![i64::MIN; processes.len()];
    for sample in profile.timed() {
        let last = &mut last_times[profile.series.get(sample.series).0.process as usize];
        *last = sample.at.nanos.max(*last);
    }
    let mut order: Vec<_> = (0..processes.len()).collect();
    order.sort_by_key(|&index| (processes[index].pid, Reverse(last_times[index])));
    let mut pids: Vec<_> = processes.iter().map(|process| process.pid.to_string()).collect();
    for sharing in order.chunk_by(|&a, &b| processes[a].pid == processes[b].pid) {
        sharing.iter().enumerate().skip(1).for_each(|(age, &index)| pids[index] += &format!(".{age}"));
    }
    pids
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Thread<'a> {
    #[serde(flatten)]
    description: Value,
    samples: Samples,
    stack_table: StackColumns,
    string_array: Vec<&'a str>,
}

/// The two large tables are typed, since a [`Value`] takes 32 bytes a number.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Samples {
    length: usize,
    stack: Vec<Option<usize>>,
    time: Vec<f64>,
    /// Over 1 for a sample that was taken at a lowered rate. Where there are waits, it is milliseconds.
    weight: Vec<Number>,
    weight_type: &'static str,
    /// The graph's height is this over the time since the sample before, so a thread that slept is drawn as idle.
    #[serde(rename = "threadCPUDelta")]
    thread_cpu_delta: Vec<u64>,
}

#[derive(Serialize)]
struct StackColumns {
    length: usize,
    prefix: Vec<Option<usize>>,
    frame: Vec<usize>,
    category: Vec<usize>,
    subcategory: Vec<u8>,
}

impl<'a> Thread<'a> {
    /// `samples` are one thread's, earliest first, and never none.
    fn new(profile: &'a Profile, pid: &str, samples: &[&TimedSample], millis: impl Fn(i64) -> f64) -> Self {
        let (mut tables, last) = (Tables::default(), samples[samples.len() - 1]);
        let (period, is_timed) = (profile.period.max(1), profile.profile_type.counts_micros);
        let weight = |value: u64| match is_timed {
            true => Number::from_f64(value as f64 / 1e6).unwrap_or(0.into()),
            false => (value.saturating_add(period / 2) / period).max(1).into(),
        };
        let cpu_time = |sample: &TimedSample| if profile.is_wait(sample.stack) { 0 } else { sample.at.value };
        let samples = Samples {
            length: samples.len(),
            stack: samples.iter().map(|sample| tables.stack(profile, sample.stack)).collect(),
            time: samples.iter().map(|sample| millis(sample.at.nanos)).collect(),
            weight: samples.iter().map(|sample| weight(sample.at.value)).collect(),
            weight_type: if is_timed { "tracing-ms" } else { "samples" },
            thread_cpu_delta: samples.iter().map(|sample| cpu_time(sample)).collect(),
        };
        let Tables { strings, modules, functions, frames, stacks, .. } = tables;
        let (series, process) = profile.series.get(last.series);
        let all = |value: Value, length: usize| vec![value; length];
        let (resources, function_count, frame_count) = (modules.rows.len(), functions.rows.len(), frames.rows.len());
        let description = json!({
            "name": series.thread,
            "tid": last.at.tid,
            "isMainThread": last.at.tid == process.pid,
            "pid": pid,
            "processName": process.comm,
            "processType": "default",
            "processStartupTime": 0,
            "processShutdownTime": null,
            "registerTime": 0,
            "unregisterTime": null,
            "pausedRanges": [],
            "markers": { "length": 0, "name": [], "category": [], "data": [], "phase": [], "startTime": [], "endTime": [] },
            "nativeSymbols": { "length": 0, "libIndex": [], "address": [], "name": [], "functionSize": [] },
            "resourceTable": {
                "length": resources,
                "name": modules.rows,
                "type": all(json!(UNKNOWN_RESOURCE), resources),
                "lib": all(Value::Null, resources),
                "host": all(Value::Null, resources),
            },
            "funcTable": {
                "length": function_count,
                "name": functions.column(|it| it.name),
                "fileName": functions.column(|it| it.file),
                "resource": functions.column(|it| it.module.map_or(-1, |module| module as i64)),
                "isJS": functions.column(|it| it.is_script),
                "relevantForJS": all(json!(false), function_count),
                "lineNumber": all(Value::Null, function_count),
                "columnNumber": all(Value::Null, function_count),
            },
            "frameTable": {
                "length": frame_count,
                "func": frames.column(|it| it.function),
                "line": frames.column(|it| Some(it.line).filter(|&line| line != 0)),
                "inlineDepth": frames.column(|it| it.inline_depth),
                "category": frames.column(|it| it.category),
                "subcategory": all(json!(0), frame_count),
                "address": all(json!(-1), frame_count),
                "nativeSymbol": all(Value::Null, frame_count),
                "innerWindowID": all(Value::Null, frame_count),
                "implementation": all(Value::Null, frame_count),
                "column": all(Value::Null, frame_count),
            },
        });
        let stack_table = StackColumns {
            length: stacks.rows.len(),
            prefix: stacks.column(|it| it.0),
            frame: stacks.column(|it| it.1),
            category: stacks.column(|it| frames.rows[it.1].category),
            subcategory: stacks.column(|_| 0),
        };
        Self { description, samples, stack_table, string_array: strings.rows }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Function {
    name: usize,
    file: Option<usize>,
    module: Option<usize>,
    is_script: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Frame {
    function: usize,
    line: u32,
    inline_depth: usize,
    category: usize,
}

/// Distinct rows, numbered in the order in which they were first seen.
struct Table<T> {
    rows: Vec<T>,
    numbers: HashMap<T, usize>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { rows: Vec::new(), numbers: HashMap::default() }
    }
}

impl<T: Copy + Eq + Hash> Table<T> {
    fn intern(&mut self, row: T) -> usize {
        *self.numbers.entry(row).or_insert_with(|| {
            self.rows.push(row);
            self.rows.len() - 1
        })
    }

    fn column<U>(&self, field: impl Fn(&T) -> U) -> Vec<U> {
        self.rows.iter().map(field).collect()
    }
}

/// One thread's tables.
#[derive(Default)]
struct Tables<'a> {
    strings: Table<&'a str>,
    modules: Table<usize>,
    functions: Table<Function>,
    frames: Table<Frame>,
    /// Each is its caller's stack and a frame.
    stacks: Table<(Option<usize>, usize)>,
    converted: HashMap<StackId, Option<usize>>,
}

impl<'a> Tables<'a> {
    fn stack(&mut self, profile: &'a Profile, mut stack: StackId) -> Option<usize> {
        let (nodes, mut path) = (profile.stacks.nodes(), Vec::new());
        while stack != StackId::EMPTY && !self.converted.contains_key(&stack) {
            path.push(stack);
            stack = nodes[stack.index()].parent;
        }
        let mut number = self.converted.get(&stack).copied().flatten();
        for stack in path.into_iter().rev() {
            number = self.push(number, &profile.stacks.locations()[nodes[stack.index()].location as usize]);
            self.converted.insert(stack, number);
        }
        number
    }

    /// Adds a location's function, and those inlined into it, below `caller`.
    fn push(&mut self, caller: Option<usize>, location: &'a Location) -> Option<usize> {
        let module =
            location.module.as_ref().map(|module| self.modules.intern(self.strings.intern(module.file_name())));
        let is_script = location.kind.is_managed();
        location.lines.iter().enumerate().fold(caller, |caller, (inline_depth, line)| {
            let name = self.strings.intern(&line.function);
            let file = line.file.as_deref().map(|file| self.strings.intern(file));
            let function = self.functions.intern(Function { name, file, module, is_script });
            let frame = Frame { function, line: line.line, inline_depth, category: category(location.kind) };
            Some(self.stacks.intern((caller, self.frames.intern(frame))))
        })
    }
}
