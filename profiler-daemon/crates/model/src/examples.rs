//! Short ways for tests to write processes, stacks and slices.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::*;

/// The period of every example: 100 Hz.
pub const PERIOD: u64 = 10_000_000;

/// A profile type that has nothing in common with [`ProfileType::CPU`].
pub const HEAP: ProfileType = ProfileType {
    name: "inuse_space",
    title: "Heap",
    when_empty: "nothing is allocated",
    unit: Unit::Bytes,
    aggregation: super::profile_type::Aggregation::Level,
    counts_micros: false,
};

/// A time, in seconds after a full hour in 2026.
pub fn at(seconds: i64) -> Timestamp {
    Timestamp::constant(1_780_002_000, 0) + SignedDuration::from_secs(seconds)
}

/// A process whose id is its PID.
pub fn process(pid: u32, comm: &str) -> Arc<ProcessInfo> {
    Arc::new(ProcessInfo {
        id: ProcessId(pid.into()),
        pid,
        comm: comm.to_owned(),
        exe: format!("/usr/bin/{comm}"),
        labels: Labels::from([(label::UNIT, format!("{comm}.service"))]),
        hint: None,
    })
}

/// A frame. `k:`, `j:`, `py:` or `vm:` gives its kind, and `outer+inner` inlines a function.
///
/// `load@a.c:12` gives a function's source, and an address that grows with the line.
pub fn frame(text: &str) -> Arc<Location> {
    let kinds = [
        ("k:", FrameKind::Kernel),
        ("j:", FrameKind::Jit),
        ("py:", FrameKind::Python),
        ("vm:", FrameKind::Interpreter),
    ];
    if text.starts_with('[') {
        return Arc::new(Location::named(FrameKind::Marker, text));
    }
    let prefixed = kinds.into_iter().find_map(|(prefix, kind)| Some((text.strip_prefix(prefix)?, kind)));
    let (names, kind) = prefixed.unwrap_or((text, FrameKind::Native));
    let line = |text: &str| {
        let (name, source) = text.split_once('@').unwrap_or((text, "app.c:7"));
        let (file, line) = source.rsplit_once(':').unwrap_or((source, "7"));
        Line { file: Some(file.into()), line: line.parse().unwrap_or(0), ..Line::bare(name) }
    };
    let lines: Vec<Line> = names.split('+').map(line).collect();
    Arc::new(Location {
        kind,
        module: Some(Arc::new(Module { path: "/usr/lib/libapp.so".into(), build_id: "abc123".into() })),
        offset: if text.contains('@') { 0x1_0000 + u64::from(lines[0].line) } else { 0x1000 + text.len() as u64 },
        lines,
    })
}

/// A frame without a name, in a build of the program `comm`.
pub fn unnamed(comm: &str, build_id: &str, offset: u64) -> Arc<Location> {
    let module = Some(Arc::new(Module { path: format!("/usr/bin/{comm}"), build_id: build_id.into() }));
    Arc::new(Location { module, offset, ..Location::named(FrameKind::Native, format!("{comm}+{offset:#x}")) })
}

/// Samples of a process's main thread, with frames from the root, separated by `;`.
pub fn seen(process: &Arc<ProcessInfo>, stack: &str, samples: u64) -> StackCount {
    StackCount {
        process: process.clone(),
        thread: process.comm.as_str().into(),
        stack: stack.split(';').map(frame).collect(),
        outcome: if stack.starts_with("[truncated") { Outcome::Truncated } else { Outcome::Complete },
        samples,
        value: samples * PERIOD,
        times: Vec::new(),
    }
}

/// Samples of the thread `tid`, at these milliseconds after `at(0)`.
pub fn timed(process: &Arc<ProcessInfo>, stack: &str, tid: u32, millis: impl IntoIterator<Item = i64>) -> StackCount {
    let time = |millis| SampleTime { nanos: (at(0).as_millisecond() + millis) * 1_000_000, tid, value: PERIOD };
    let times: Vec<_> = millis.into_iter().map(time).collect();
    let count = seen(process, stack, times.len() as u64);
    StackCount { times, ..count }
}

/// One piece of a wait of the thread `tid`, over these milliseconds after `at(0)`.
pub fn waiting(process: &Arc<ProcessInfo>, stack: &str, tid: u32, millis: std::ops::Range<i64>) -> StackCount {
    let mut count = timed(process, stack, tid, [millis.start]);
    count.value = (millis.end - millis.start).cast_unsigned() * 1_000_000;
    count.times[0].value = count.value;
    count
}

/// One second, from `at(start)`.
pub fn slice(start: i64, stacks: Vec<StackCount>) -> Slice {
    Slice { profile_type: ProfileType::CPU, start: at(start), end: at(start + 1), stacks }
}

/// A profile of one second.
pub fn profile(stacks: Vec<StackCount>) -> Profile {
    let mut profile = Profile::new(ProfileType::CPU, PERIOD);
    profile.add(&slice(0, stacks));
    profile
}

/// A segmentation fault, with frames from the innermost, separated by `;`.
pub fn crash(process: &Arc<ProcessInfo>, seconds: i64, frames: &str) -> CrashReport {
    CrashReport {
        time: at(seconds),
        signal: "SIGSEGV".into(),
        code: "SEGV_MAPERR".into(),
        fault_address: Some("0x0".into()),
        process: process.clone(),
        tid: process.pid,
        thread: process.comm.clone(),
        outcome: Outcome::Complete,
        frames: frames.split(';').map(frame).map(CrashFrame::At).collect(),
        oom: None,
    }
}
